// SPDX-License-Identifier: GPL-2.0-only
/* host-hooks empty|baseline COMMAND...: runs the command under that hook. */
#include <bpf/libbpf.h>
#include <stdio.h>
#include <string.h>
#include <sys/wait.h>
#include <unistd.h>

#include "host_baseline.skel.h"

int main(int argc, char **argv)
{
    struct host_baseline_bpf *object = argc > 2 ? host_baseline_bpf__open() : NULL;
    struct bpf_program *program = NULL;
    int status = 1;
    bool empty;

    if (!object)
        return 2;
    empty = !strcmp(argv[1], "empty");
    while ((program = bpf_object__next_program(object->obj, program)))
        bpf_program__set_autoload(program, (program == object->progs.empty) == empty);
    object->bss->root = getpid();
    if (host_baseline_bpf__load(object) || host_baseline_bpf__attach(object))
        return 1;
    if (!fork())
        _exit(execvp(argv[2], argv + 2));
    wait(&status);
    if (!empty && !object->bss->observed) {
        fputs("host-hooks: the baseline saw no call; it needs the first PID namespace\n", stderr);
        return 1;
    }
    return status != 0;
}
