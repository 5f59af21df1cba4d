// SPDX-License-Identifier: GPL-2.0-only
/* blast INTERFACE FIRST-SOURCE SOURCES TARGET COUNT: sends TCP SYNs for port 22 into a veth as XDP
 * frames, and prints the nanoseconds for each. The receiver runs on the same CPU, so it is in that
 * time. */
#include "core/util.h"

#include <arpa/inet.h>
#include <bpf/bpf.h>
#include <net/if.h>

#include "blast.skel.h"

int main(int argc, char **argv)
{
    uint8_t frame[60] = {
        2, 0,    0,         0,         0,           1,           2,    0, 0,  0,           0, 2, 8,
        0, 0x45, [17] = 40, [22] = 64, IPPROTO_TCP, [34] = 0x9c, 0x40, 0, 22, [46] = 0x50, 2, 1,
    };
    struct blast_bpf *object = blast_bpf__open();
    struct in_addr first;

    if (argc != 6 || !object || inet_pton(AF_INET, argv[2], &first) != 1 ||
        inet_pton(AF_INET, argv[4], frame + 30) != 1)
        return 2;
    object->rodata->ifindex = if_nametoindex(argv[1]);
    object->rodata->first = ntohl(first.s_addr);
    object->rodata->sources = strtoul(argv[3], NULL, 10);
    if (blast_bpf__load(object) < 0)
        return 1;

    LIBBPF_OPTS(bpf_test_run_opts, run, .data_in = frame, .data_size_in = sizeof(frame),
                .repeat = (int)strtol(argv[5], NULL, 10), .flags = BPF_F_TEST_XDP_LIVE_FRAMES);
    double began = weir_monotonic_seconds();

    if (bpf_prog_test_run_opts(bpf_program__fd(object->progs.blast), &run) < 0) {
        perror("blast");
        return 1;
    }
    printf("%.1f\n", (weir_monotonic_seconds() - began) * 1e9 / run.repeat);
    return 0;
}
