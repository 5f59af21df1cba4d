// SPDX-License-Identifier: GPL-2.0-only
/* The least that an exact offload in BPF must do. It copies each packet and asks if its flow is
 * handed over. For one that it would skip it compares the headers with the flow's and counts it. It
 * sums and follows TCP, and probes all payload but TLS. It never acts on what it finds. */
#include "bpf/offload/checksum.bpf.h"

/* Places in a frame of plain IPv4. */
#define SOURCE_MAC 6
#define LINK_END 8 /* up to IP's version and length */
#define FRAGMENT 20
#define PROTOCOL 23
#define ADDRESSES 26
#define PORTS 34
#define SEQ 38
#define ACK 42
#define FLAGS 46
#define WINDOW 48
#define TSVAL 58
#define PAYLOAD 66 /* of TCP with timestamps; UDP's starts sooner */
/* How campus.SPARED starts, the source of the frames that an offload could skip. */
#define SPARED 0x06000000
#define TLS_PORT 443
#define FLOWS 32768
#define WINDOW_SCALE 7
/* ET Open has contents of four bytes that can be anywhere, which a wider stride would miss. */
#define STRIDE 4
#define PROBE_BLOCK 64
/* Small enough for the first cache, though too small to tell much. */
#define TABLE_SIZE 4096

struct scratch {
    __u8 frame[2 * WEIR_STRETCH];
    __u8 table[TABLE_SIZE];
    __u8 handed_over[FLOWS / 8];
    __u64 seen;
};

struct direction {
    __u64 headers[3];
    __u32 packets, bytes, next_seq, last_ack, next_win, tsval, record_end;
};

struct flow {
    struct direction directions[2];
    __u64 time, result;
    __u32 lock;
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

/* What changed of the addresses, the TTL and the like. */
static __always_inline __u64 compare_headers(const __u8 *frame, struct direction *own)
{
    const int places[] = {0, LINK_END, ADDRESSES};
    __u64 changed = WEIR_LOAD(__u32, frame + FRAGMENT);

    for (int i = 0; i < 3; i++) {
        changed |= own->headers[i] ^ WEIR_LOAD(__u64, frame + places[i]);
        own->headers[i] = WEIR_LOAD(__u64, frame + places[i]);
    }
    return changed;
}

/* The sign bit of the result tells of a segment for which Suricata has an event. */
static __always_inline __u32 follow_session(const __u8 *frame, __u32 size, struct direction *own,
                                            struct direction *peer)
{
    __u32 seq = weir_be32(frame + SEQ), ack = weir_be32(frame + ACK), end = seq + size;
    __u32 tsval = weir_be32(frame + TSVAL);
    __u32 odd = WEIR_LOAD(__u16, frame + FLAGS) | (seq - own->next_seq) | (own->next_win - end) |
                (own->record_end - end) | (tsval - own->tsval) | (ack - peer->last_ack) |
                (peer->next_seq - ack);

    own->next_seq = end;
    own->tsval = tsval;
    peer->last_ack = ack;
    peer->next_win = ack + (weir_be16(frame + WINDOW) << WINDOW_SCALE);
    return odd;
}

SEC("socket")
int least(struct __sk_buff *skb)
{
    struct scratch *scratch = bpf_map_lookup_elem(&scratches, &(__u32){0});
    __u64 len = opaque(skb->len);

    if (!scratch || len < 1 || len > WEIR_STRETCH ||
        bpf_skb_load_bytes(skb, 0, scratch->frame, len))
        return 0;

    const __u8 *frame = scratch->frame;
    __u32 from = weir_be16(frame + PORTS), to = weir_be16(frame + PORTS + 2);
    __u32 hosts = WEIR_LOAD(__u32, frame + ADDRESSES) ^ WEIR_LOAD(__u32, frame + ADDRESSES + 4);
    __u32 number = weir_mix(hosts, from ^ to) % FLOWS;

    scratch->seen += 1 + scratch->handed_over[number / 8];
    if (weir_be32(frame + SOURCE_MAC) != SPARED)
        return 0;

    struct flow *flow = bpf_map_lookup_elem(&flows, &number);

    /* The two directions may run on two CPUs. */
    if (!flow || __sync_val_compare_and_swap(&flow->lock, 0, 1))
        return 0;

    bool tcp = frame[PROTOCOL] == WEIR_TCP, tls = tcp && (from == TLS_PORT || to == TLS_PORT);
    __u64 side = bounded(from > to, 1);
    struct direction *own = &flow->directions[side];
    __u64 result = compare_headers(frame, own);

    own->packets++;
    own->bytes += len;
    if (tcp)
        result |= sum_blocks(frame + ADDRESSES, len - ADDRESSES) |
                  follow_session(frame, len - PAYLOAD, own, &flow->directions[bounded(!side, 1)]);
#pragma clang loop unroll(disable)
    for (__u64 done = PAYLOAD; !tls && done < WEIR_STRETCH && done < len; done += PROBE_BLOCK)
        result |= probe_block(scratch->table, frame + done);
    flow->result = result;
    flow->time = bpf_ktime_get_ns();
    WEIR_WRITE(flow->lock, 0);
    return 0;
}

/* Its run time is what the kernel's timing adds to each program's. */
SEC("socket")
int empty(struct __sk_buff *skb)
{
    return 0;
}
