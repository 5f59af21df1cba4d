// SPDX-License-Identifier: GPL-2.0-only
/* Usage: test_classic SEED ROUNDS
 * The socket program's copy of a bpf-filter, against libpcap. */
#include "harness.h"

#include <bpf/bpf.h>

/* libpcap and the kernel both define struct bpf_insn. */
#define bpf_insn pcap_insn
#include <pcap/pcap.h>
#undef bpf_insn

#define LOOPBACK_INDEX 1 /* where a test run's packet comes from */

static const char *const filters[] = {
    "udp port 1 or host 1.2.3.0",        "not (tcp and portrange 2-770) and greater 70",
    "udp[8] + udp[9] * 3 > udp[10] - 1", "(udp[8] << udp[9]) ^ (udp[10] >> 1) | 1 == udp[11] & 3",
    "udp[8:4] / udp[12] % 5 >= 2",       "udp[8:2] % udp[12] != 0",
    "ip[ip[28] * 20] & 2 != 0",          "-udp[8] == 0 or len - udp[9] < 50",
};

/* Test runs show the socket program the packet from its IP header on. */
static bool agree(struct harness *harness, const struct bpf_program *filter)
{
    uint8_t payload[60];

    for (size_t i = 0; i < sizeof(payload); i++)
        payload[i] = random_below(4);
    harness->port = random_below(4);
    harness_build(harness, payload, random_below(sizeof(payload)));

    LIBBPF_OPTS(bpf_test_run_opts, run, .data_in = harness->bytes, .data_size_in = harness->len);
    uint32_t len = harness->len - 14;
    uint32_t expected = bpf_filter(filter->bf_insns, harness->bytes + 14, len, len);

    CHECK(bpf_prog_test_run_opts(harness->kernel.socket_fd, &run) == 0, "cannot run");
    CHECK(run.retval == expected, "kept %u, not %u", run.retval, expected);
    return expected;
}

int main(int argc, char **argv)
{
    CHECK(argc == 3, "usage: test_classic SEED ROUNDS");

    struct harness *harness = harness_new(1);
    struct weir_iface *iface = &harness->kernel.control->ifaces[3];
    pcap_t *compiler = pcap_open_dead(DLT_RAW, 1234);
    int rounds = 10 * (int)strtol(argv[2], NULL, 10);

    random_seed(strtoul(argv[1], NULL, 10));
    for (size_t i = 0; i < 2 * WEIR_COUNT(filters); i++) {
        struct bpf_program filter;
        int kept = 0;

        CHECK(pcap_compile(compiler, &filter, filters[i / 2], (int)i % 2, 0) == 0, "%s",
              filters[i / 2]);
        memcpy(&harness->kernel.classic[3], filter.bf_insns,
               filter.bf_len * sizeof(*filter.bf_insns));
        *iface = (struct weir_iface){.ifindex = LOOPBACK_INDEX, .classic_len = filter.bf_len};
        for (int round = 0; round < rounds; round++)
            kept += agree(harness, &filter);
        CHECK(kept > 0 && kept < rounds, "%s kept %d of %d", filters[i / 2], kept, rounds);
        pcap_freecode(&filter);
    }
    pcap_close(compiler);
    harness_free(harness);
    return 0;
}
