// SPDX-License-Identifier: GPL-2.0-only
/* Sends each frame on with the next of many sources. */
#include <linux/bpf.h>

#include <bpf/bpf_endian.h>
#include <bpf/bpf_helpers.h>

#define IP_AT 14
/* A prime, so that all sources come up, and not in order. */
#define STRIDE 2654435761ULL

char LICENSE[] SEC("license") = "GPL";

const volatile __u32 ifindex, first, sources;
__u64 sent;

SEC("xdp")
int blast(struct xdp_md *context)
{
    __u16 *ip = (void *)(long)context->data + IP_AT;
    __u32 source = first + (__u32)(sent++ * STRIDE % sources), sum = 0;

    if ((void *)(ip + 10) > (void *)(long)context->data_end)
        return XDP_ABORTED;
    ip[5] = 0;
    ip[6] = bpf_htons(source >> 16);
    ip[7] = bpf_htons(source & 0xffff);
    for (int i = 0; i < 10; i++)
        sum += ip[i];
    sum = (sum & 0xffff) + (sum >> 16);
    ip[5] = ~(sum + (sum >> 16));
    return (int)bpf_redirect(ifindex, 0);
}
