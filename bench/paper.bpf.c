// SPDX-License-Identifier: GPL-2.0-only
/* The baseline scan: one map lookup for each byte. */
#include <linux/bpf.h>

#include <bpf/bpf_helpers.h>

#include "paper.h"

char LICENSE[] SEC("license") = "GPL";

struct {
    __uint(type, BPF_MAP_TYPE_ARRAY);
    __type(key, __u32);
    __type(value, struct paper_state);
    __uint(max_entries, PAPER_STATES);
} states SEC(".maps");

SEC("xdp")
int paper_scan(struct xdp_md *ctx)
{
    const __u8 *payload = (const __u8 *)(long)ctx->data + PAPER_HEADERS;
    __u32 number = 0;

    if (payload + PAPER_PAYLOAD > (const __u8 *)(long)ctx->data_end)
        return XDP_PASS;
    for (int i = 0; i < PAPER_PAYLOAD; i++) {
        const struct paper_state *state = bpf_map_lookup_elem(&states, &number);

        if (!state || state->accepts)
            return XDP_PASS;
        number = state->next[payload[i]];
    }
    return XDP_DROP;
}
