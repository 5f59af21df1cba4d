// SPDX-License-Identifier: GPL-2.0-only
/* For each process id on standard input, prints the kernel's two bitmaps as one line of hex. */
#include "bitmap.skel.h"
#include "core/util.h"

#include <bpf/bpf.h>
#include <stdio.h>

static void print_bitmaps(const struct bpf_program *program, uint32_t pid)
{
    union bpf_iter_link_info only = {.task.tid = pid};
    LIBBPF_OPTS(bpf_iter_attach_opts, options, .link_info = &only, .link_info_len = sizeof(only));
    struct bpf_link *link = pid ? bpf_program__attach_iter(program, &options) : NULL;
    WEIR_CLOSE int fd = link ? bpf_iter_create(bpf_link__fd(link)) : -1;
    unsigned char bytes[128];
    ssize_t size = fd < 0 ? 0 : read(fd, bytes, sizeof(bytes));

    for (ssize_t i = 0; i < size; i++)
        printf("%02x", bytes[i]);
    putchar('\n');
    fflush(stdout);
    bpf_link__destroy(link);
}

int main(void)
{
    struct bitmap_bpf *skeleton = bitmap_bpf__open_and_load();
    char line[32];

    if (!skeleton)
        return 1;
    while (fgets(line, sizeof(line), stdin))
        print_bitmaps(skeleton->progs.dump, strtoul(line, NULL, 10));
    bitmap_bpf__destroy(skeleton);
    return 0;
}
