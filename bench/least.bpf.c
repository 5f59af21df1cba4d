// SPDX-License-Identifier: GPL-2.0-only
/* The least that an exact offload must do for a packet that it skips: copy it, read each byte
 * once, here for the checksum, and note the time. It parses nothing and follows no flow. */
#include "bpf/offload/checksum.bpf.h"

struct {
    __uint(type, BPF_MAP_TYPE_PERCPU_ARRAY);
    __uint(key_size, sizeof(__u32));
    __uint(value_size, WEIR_STRETCH);
    __uint(max_entries, 1);
} copies SEC(".maps");

SEC("socket")
int least(struct __sk_buff *skb)
{
    __u8 *copy = bpf_map_lookup_elem(&copies, &(__u32){0});
    __u64 len = opaque(skb->len), sum = 0;

    if (!copy || len < 1 || len > WEIR_STRETCH || bpf_skb_load_bytes(skb, 0, copy, len))
        return 0;
#pragma clang loop unroll(disable)
    for (__u64 done = 0; done < WEIR_STRETCH && done < len; done += SUM_BLOCK)
        sum += sum_words(copy + done, SUM_BLOCK);
    return sum == bpf_ktime_get_ns();
}
