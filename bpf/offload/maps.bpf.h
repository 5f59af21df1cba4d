/* SPDX-License-Identifier: GPL-2.0-only */
/* The maps that the plugin shares, and how the program reads them and the packet. */
#pragma once

#include "bpf/offload/kernel.bpf.h"

/* The kernel rounds an array's values up to 8 bytes, and the plugin indexes them as C does. */
#define SHARED_ARRAY(name, value_type, count)                                                      \
    _Static_assert(sizeof(value_type) % 8 == 0, "the two sides would disagree on " #name);         \
    struct {                                                                                       \
        __uint(type, BPF_MAP_TYPE_ARRAY);                                                          \
        __uint(map_flags, BPF_F_MMAPABLE);                                                         \
        __uint(key_size, sizeof(__u32));                                                           \
        __uint(value_size, sizeof(value_type));                                                    \
        __uint(max_entries, count);                                                                \
    } name SEC(".maps")

SHARED_ARRAY(weir_control, struct weir_control, 1);
SHARED_ARRAY(weir_arena, struct weir_arena, 1);
SHARED_ARRAY(weir_classic, struct weir_classic, WEIR_IFACES);
SHARED_ARRAY(weir_gre, struct weir_gre_bucket, WEIR_GRE_BUCKETS);
/* The loader sizes these five. A work area is too large for a per-CPU map. */
SHARED_ARRAY(weir_work, struct weir_work, 1);
SHARED_ARRAY(weir_flows, struct weir_flow, 1);
SHARED_ARRAY(weir_pool, struct weir_snapshot, 1);
SHARED_ARRAY(weir_index, struct weir_bucket, 1);
SHARED_ARRAY(weir_marks, struct weir_mark, 1);

#define LOOKUP(map, index) bpf_map_lookup_elem(&(map), &(__u32){index})

/* Copies up to room bytes, where room is a power of two. */
static __always_inline bool load(void *packet, bool xdp, __u32 offset, void *to, __u32 len,
                                 __u32 room)
{
    if (!len)
        return true;
    len = bounded((len < room ? len : room) - 1, room - 1) + 1;
    return !(xdp ? bpf_xdp_load_bytes(packet, offset, to, len)
                 : bpf_skb_load_bytes(packet, offset, to, len));
}

/* A call to copy costs more than a usual payload's bytes. Packets come in runs of one kind, so the
 * payload comes along with the headers if the last long frame's was needed. A merged frame can be
 * longer than the 65,535 bytes that XDP copies at once. */
static __always_inline bool load_frame(void *packet, bool xdp, struct weir_work *work)
{
    __u32 len = work->frame.wire_len, most = work->loads_whole ? WEIR_PAYLOAD_MAX : WEIR_HEAD;

    work->loads_whole &= len <= WEIR_HEAD;
    WEIR_WRITE(work->loaded, len < most ? len : most);
    return load(packet, xdp, work->frame_at, work->head, WEIR_READ(work->loaded),
                WEIR_PAYLOAD_MAX + 1);
}

static __always_inline bool load_payload(void *packet, bool xdp, struct weir_work *work)
{
    __u32 start = work->frame.l4 + work->frame.l4_len, len = work->frame.payload_len;

    work->payload_start = start;
    work->loads_whole |= work->loaded >= WEIR_HEAD;
    return start + len <= work->loaded ||
           load(packet, xdp, work->frame_at + start, (void *)payload_at(work, 0), len,
                WEIR_PAYLOAD_MAX + 1);
}

/* The flow in this slot, if it has the frame's key. */
static __always_inline struct weir_flow *flow_in(const struct weir_work *work, __u32 slot,
                                                 __u32 *serial)
{
    struct weir_flow *flow = LOOKUP(weir_flows, slot);
    __u64 differ = 0;

    if (!flow)
        return NULL;
    *serial = WEIR_READ(flow->serial);
    forget();
    for (unsigned int at = 0; at < sizeof(flow->key); at += 8)
        differ = opaque(differ | (WEIR_LOAD(__u64, (const __u8 *)&work->frame.key + at) ^
                                  WEIR_LOAD(__u64, (const __u8 *)&flow->key + at)));
    return differ ? NULL : flow;
}

/* The slot that the index has for this key, or one that does not exist. */
static __always_inline __u32 slot_of(const struct weir_control *control, const struct weir_key *key)
{
    __u64 hash = weir_key_hash(key, control->seed);
    __u32 number = hash & control->bucket_mask;

    if (!(control->used_buckets[bounded(number / 64, WEIR_BUCKET_BITS / 64 - 1)] >> number % 64 &
          1))
        return -1U;

    const struct weir_bucket *bucket = LOOKUP(weir_index, number);

    for (int i = 0; bucket && i < WEIR_BUCKET_SIZE; i++) {
        if (bucket->tags[i] == hash >> 32)
            return bucket->slots[i];
    }
    return -1U;
}

/* A flow's packets come in bursts, so the CPU's last flow is tried before the index. */
static __always_inline struct weir_flow *
find_flow(struct weir_work *work, const struct weir_control *control, __u32 *serial)
{
    __u32 slot = work->last_slot;
    struct weir_flow *flow = flow_in(work, slot, serial);

    /* A closed slot keeps its key, and the flow may have another by now. */
    if (usually(flow && *serial))
        return flow;
    slot = slot_of(control, &work->frame.key);
    flow = flow_in(work, slot, serial);
    /* Serials are odd, so this one never equals the 0 of a closed slot. */
    *serial |= 1;
    if (flow)
        work->last_slot = slot;
    return flow;
}

/* A global function, which costs the verifier nothing on the many paths that lead here. */
__noinline int weir_leave_mark(__u64 hash, int skip)
{
    struct weir_mark *mark = LOOKUP(weir_marks, hash % WEIR_MARKS);

    if (!mark)
        return 0;
    if (mark->tag != hash >> 32)
        *mark = (struct weir_mark){.tag = hash >> 32};
    __sync_fetch_and_add(skip ? &mark->skipped : &mark->passed, 1);
    return 0;
}
