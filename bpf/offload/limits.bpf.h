/* SPDX-License-Identifier: GPL-2.0-only */
/* Keeps a flow within its limits. Only flows to which such a rule applies get here. */
#pragma once

#include "bpf/offload/maps.bpf.h"

static __always_inline __u32 *activity_of(struct weir_hosts *hosts, __u64 first, __u64 second)
{
    return &hosts->active[bounded(weir_mix(weir_mix(0, first), second), WEIR_HOST_COUNTERS - 1)];
}

static __always_inline __u32 sum_hosts(const struct weir_flow *flow, struct weir_hosts *hosts)
{
    __u32 sum = 0;

    for (int side = 0; side < 2; side++) {
        const __u64 *address = flow->key.addr[side];
        __u64 index = bounded(weir_listed_index(address[0]), WEIR_HOST_COUNTERS - 1);

        if (flow->config[side].limits & WEIR_LIMIT_LISTED)
            sum += WEIR_READ(hosts->lists) + WEIR_READ(hosts->listed[index]);
        if (flow->config[side].limits & WEIR_LIMIT_ACTIVE)
            sum += WEIR_READ(*activity_of(hosts, address[0], address[1]));
    }
    return sum;
}

/* Then the flow is passed until the plugin has asked its gates again. It is not held, or two flows
 * of one host would hold each other for good. */
static __always_inline bool hosts_changed(const struct weir_flow *flow)
{
    return flow->config[0].limits && flow->state.usage.hosts != flow->limits.usage.hosts;
}

/* Counts the packet, and returns the least that it gets. */
__noinline int weir_check_limits(const struct weir_frame *frame, struct weir_flow *flow, __u64 now)
{
    struct weir_arena *arena = LOOKUP(weir_arena, 0);

    if (!frame || !flow || !arena)
        return HOLD;

    const struct weir_limits *limits = &flow->limits;
    struct weir_usage *usage = &flow->state.usage;
    __u64 own = bounded(frame->side, 1);
    bool session = flow->config[own].flags & WEIR_CONFIG_SESSION;

    usage->packets[own]++;
    usage->bytes[own] += frame->len;
    usage->hosts = sum_hosts(flow, &arena->hosts);
    /* The limits come with the arming, which may come before the caller looks. */
    if (WEIR_READ(flow->armed[own]) != flow->epoch)
        return HIT;
    forget();
    if (now >= limits->until ||
        (session && !weir_leq(frame->seq + frame->payload_len, limits->next_seq[own])))
        return HOLD;
    for (int side = 0; side < 2; side++) {
        if (!weir_leq(usage->packets[side], limits->usage.packets[side]) ||
            !weir_leq(usage->bytes[side], limits->usage.bytes[side]) ||
            (session && !weir_leq(flow->state.half[side].next_seq, limits->next_seq[side])))
            return HOLD;
    }
    return hosts_changed(flow) ? HIT : PLAIN;
}

static __always_inline void note_active(struct weir_hosts *hosts, __u64 first, __u64 second)
{
    __sync_fetch_and_add(activity_of(hosts, first, second), 1);
}

/* For ICMP, later fragments and all else that has addresses but belongs to no flow. */
static __always_inline void note_unparsed(const struct weir_work *work, struct weir_hosts *hosts)
{
    __u32 at = 0;

    if (!work->frame.raw_ip) {
        for (at = 14; at < 26 && weir_is_vlan(weir_be16(work->head + at - 2));)
            at += 4;
    }

    const __u8 *ip = work->head + bounded(at, 31);

    if (ip[0] >> 4 == 4) {
        note_active(hosts, WEIR_LOAD(__u32, ip + 12), 0);
        note_active(hosts, WEIR_LOAD(__u32, ip + 16), 0);
    } else if (ip[0] >> 4 == 6) {
        note_active(hosts, WEIR_LOAD(__u64, ip + 8), WEIR_LOAD(__u64, ip + 16));
        note_active(hosts, WEIR_LOAD(__u64, ip + 24), WEIR_LOAD(__u64, ip + 32));
    }
}

/* A rule may write this packet's address to a dataset, but only once the packet is through the
 * ring. Flows that look the address up must not be skipped meanwhile. */
__noinline int weir_note_hosts(struct weir_work *work, __u32 writes, int parsed)
{
    struct weir_arena *arena = LOOKUP(weir_arena, 0);

    if (!work || !arena)
        return 0;

    const struct weir_frame *frame = &work->frame;
    const __u64 *source = frame->key.addr[bounded(frame->side, 1)];
    const __u64 *target = frame->key.addr[bounded(frame->side ^ 1, 1)];

    if (work->settled) {
        work->settled = false;
        return 0;
    }
    if (!parsed || frame->quoted) {
        note_unparsed(work, &arena->hosts);
        return 0;
    }
    if (writes & WEIR_WRITES_SOURCE)
        note_active(&arena->hosts, source[0], source[1]);
    if (writes & WEIR_WRITES_TARGET)
        note_active(&arena->hosts, target[0], target[1]);
    return 0;
}
