// SPDX-License-Identifier: GPL-2.0-only
/* The least that an exact offload in BPF must do. It copies each packet and counts it for its flow.
 * For one that it would skip it also notes the time, sums TCP, and probes all payload but TLS.
 * It checks no header, takes no lock, follows no session and never acts on a probe. */
#include "bpf/offload/checksum.bpf.h"

/* Places in a frame of plain IPv4. */
#define SOURCE_MAC 6
#define PROTOCOL 23
#define ADDRESSES 26
#define PORTS 34
#define PAYLOAD 66 /* of TCP with timestamps; UDP's starts sooner */
/* How campus.SPARED starts, the source of the frames that an offload could skip. */
#define SPARED 0x06000000
#define TLS_PORT 443
#define FLOWS 65536
/* ET Open has contents of four bytes that can be anywhere, which a wider stride would miss. */
#define STRIDE 4
#define PROBE_BLOCK 64
/* Small enough for the first cache, though too small to tell much. */
#define TABLE_SIZE 4096

struct scratch {
    __u8 frame[2 * WEIR_STRETCH];
    __u8 table[TABLE_SIZE];
};

struct flow {
    __u64 packets, time, result;
};

struct {
    __uint(type, BPF_MAP_TYPE_PERCPU_ARRAY);
    __uint(key_size, sizeof(__u32));
    __uint(value_size, sizeof(struct scratch));
    __uint(max_entries, 1);
} scratches SEC(".maps");

struct {
    __uint(type, BPF_MAP_TYPE_ARRAY);
    __uint(key_size, sizeof(__u32));
    __uint(value_size, sizeof(struct flow));
    __uint(max_entries, FLOWS);
} flows SEC(".maps");

static __always_inline __u64 probe_block(const __u8 *table, const __u8 *bytes)
{
    __u64 found = 0;

    for (int at = 0; at < PROBE_BLOCK; at += STRIDE)
        found = opaque(found | table[WEIR_LOAD(__u16, bytes + at) % TABLE_SIZE]);
    return found;
}

SEC("socket")
int least(struct __sk_buff *skb)
{
    struct scratch *scratch = bpf_map_lookup_elem(&scratches, &(__u32){0});
    __u64 len = opaque(skb->len), result = 0;

    if (!scratch || len < 1 || len > WEIR_STRETCH ||
        bpf_skb_load_bytes(skb, 0, scratch->frame, len))
        return 0;

    const __u8 *frame = scratch->frame;
    __u64 hash = weir_mix(WEIR_LOAD(__u64, frame + ADDRESSES), WEIR_LOAD(__u32, frame + PORTS));
    struct flow *flow = bpf_map_lookup_elem(&flows, &(__u32){hash % FLOWS});

    if (!flow)
        return 0;
    flow->packets++;
    if (weir_be32(frame + SOURCE_MAC) != SPARED)
        return 0;

    bool tcp = frame[PROTOCOL] == WEIR_TCP;
    bool tls =
        tcp && (weir_be16(frame + PORTS) == TLS_PORT || weir_be16(frame + PORTS + 2) == TLS_PORT);

    if (tcp)
        result = sum_blocks(frame + ADDRESSES, len - ADDRESSES);
#pragma clang loop unroll(disable)
    for (__u64 done = PAYLOAD; !tls && done < WEIR_STRETCH && done < len; done += PROBE_BLOCK)
        result |= probe_block(scratch->table, frame + done);
    flow->result = result;
    flow->time = bpf_ktime_get_ns();
    return 0;
}

/* Its run time is what the kernel's timing adds to each program's. */
SEC("socket")
int empty(struct __sk_buff *skb)
{
    return 0;
}
