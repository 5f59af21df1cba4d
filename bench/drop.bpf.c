// SPDX-License-Identifier: GPL-2.0-only
/* The least that dropping a packet can cost. */
#include <linux/bpf.h>

#include <bpf/bpf_helpers.h>

SEC("xdp")
int drop(struct xdp_md *context)
{
    return XDP_DROP;
}
