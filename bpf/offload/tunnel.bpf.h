/* SPDX-License-Identifier: GPL-2.0-only */
/* A tunnelled packet is two packets to Suricata, and is skipped only if both can be. The inner one
 * takes the place of the frame in the work area, and this file decides on the outer one. */
#pragma once

#include "bpf/offload/confirm.bpf.h"
#include "bpf/offload/follow.bpf.h"
#include "bpf/offload/maps.bpf.h"
#include "bpf/offload/search.bpf.h"

/* These steps are global functions, so that the verifier follows the paths of each only once. */

__noinline int weir_find_tunnel(struct weir_work *work, const struct weir_control *control,
                                int parsed)
{
    if (!work || !control)
        return false;
    work->tunnel.kind =
        weir_tunnel_find(work->head, &work->frame, parsed, &control->decoders, &work->tunnel);
    return (int)work->tunnel.kind;
}

__noinline int weir_parse_inner(struct weir_tunnel *tunnel)
{
    return tunnel && weir_frame_parse(tunnel->head, &tunnel->inner);
}

/* False if the outer packet is all that the kernel can read. */
__noinline int weir_open_tunnel(struct weir_work *work)
{
    if (!work || !weir_tunnel_open(&work->tunnel, &work->frame))
        return false;

    struct weir_tunnel *tunnel = &work->tunnel;

    weir_tunnel_finish(tunnel, tunnel->kind, weir_parse_inner(tunnel), &work->frame);
    return tunnel->parsed || tunnel->sound;
}

/* These two set scan.plan, and are false if the outer packet cannot be skipped. */

__noinline int weir_find_gre_plan(struct weir_work *work, const struct weir_control *control)
{
    if (!work || !control)
        return false;

    const struct weir_key *key = &work->frame.key;
    const struct weir_gre_bucket *bucket = LOOKUP(weir_gre, weir_gre_bucket_of(key, control->seed));

    for (int way = 0; bucket && way < WEIR_GRE_WAYS; way++) {
        const struct weir_gre_ends *ends = &bucket->ways[way];
        __u32 serial = WEIR_READ(ends->serial);

        forget();
        if (!weir_gre_ends_are(ends, key, WEIR_READ(control->generation)))
            continue;

        bool refused = ends->refused;

        work->scan.plan = ends->plan;
        forget();
        return !refused && !(serial & 1) && serial == WEIR_READ(ends->serial);
    }
    return false;
}

__noinline int weir_find_udp_plan(struct weir_work *work, const struct weir_control *control)
{
    if (!work || !control)
        return false;

    __u32 serial = 0;
    const struct weir_flow *flow = find_flow(work, control, &serial);

    work->outer.config_id = flow && !control->paused ? WEIR_READ(flow->config_id) : 0;
    if (!flow || !work->outer.config_id)
        return false;
    forget();
    work->scan.plan = flow->config[bounded(work->frame.side, 1)].plan;
    return true;
}

/* Suricata does not inspect the payload of a packet whose inner one it has decoded. So only rules
 * that need no payload are run, and those have no pattern. Returns a verdict. */
__noinline int weir_scan_outer(struct weir_work *work)
{
    struct weir_arena *arena = LOOKUP(weir_arena, 0);

    if (!work || !arena)
        return HOLD;

    const struct weir_plan *plan = arena_at(arena, work->scan.plan);

    if (!work->scan.plan || !plan->always[0])
        return PLAIN;
    work->scan.len = work->scan.found_count = 0;
    work->scan.verdict = PLAIN;
    open_budget(work, plan, WEIR_CREDIT_MAX);
    note_outputs(work, plan->always[0], 0);
    return confirm(work, arena) ? (int)work->scan.verdict : HOLD;
}

static __always_inline enum verdict judge_outer(struct weir_work *work,
                                                const struct weir_control *control)
{
    const struct weir_frame *frame = &work->frame;
    __u32 kind = work->tunnel.kind;
    enum verdict verdict = HOLD;

    work->hit_rules.count = 0;
    if (kind == WEIR_TUNNEL_UDP ? weir_find_udp_plan(work, control)
                                : kind == WEIR_TUNNEL_GRE && weir_find_gre_plan(work, control))
        verdict = weir_scan_outer(work);
    if (frame->odd || !work->tunnel.sound ||
        frame->len > control->ifaces[bounded(work->iface, WEIR_IFACES - 1)].max_len)
        return HOLD;
    return verdict;
}

/* Puts the inner packet in the frame's place. */
__noinline int weir_enter_tunnel(struct weir_work *work)
{
    if (!work)
        return 0;
    work->outer.frame = work->frame;
    work->outer.hit_rules = work->hit_rules;
    work->outer.entered = work->outer.undecided = true;
    work->frame = work->tunnel.inner;
    work->frame_at = work->tunnel.inner_at;
    work->loaded = 0;
    for (int at = 0; at < WEIR_HEAD; at += 8)
        *(__u64 *)(work->head + at) = WEIR_LOAD(__u64, work->tunnel.head + at);
    return 0;
}

/* For the outer frame of a UDP tunnel, which is back in its place. */
__noinline int weir_follow_outer(struct weir_work *work, const struct weir_control *control)
{
    if (!work || !control)
        return false;

    __u32 serial = 0;
    struct weir_flow *flow = find_flow(work, control, &serial);

    if (!flow)
        return false;
    if (!lock(work, flow)) {
        __sync_fetch_and_add(&channel_of(flow, &work->frame)->missed, 1);
        return false;
    }

    bool skip = flow->serial == serial && follow(work, flow, control, work->outer.config_id,
                                                 work->outer.verdict, packet_time(control), OUTER);

    release(&flow->lock, flow->lock + 1);
    if (control->audit)
        weir_leave_mark(weir_mark_hash(&work->frame, serial, control->seed), skip);
    return skip;
}

/* Has the last word on a tunnelled packet. The inner flow's lock may be held. */
__noinline int weir_decide_outer(struct weir_work *work, const struct weir_control *control,
                                 int inner_skips)
{
    if (!work || !control)
        return false;

    bool skip = inner_skips && work->outer.verdict == PLAIN;

    work->outer.undecided = false;
    work->outer.inner_skips = inner_skips;
    work->outer.settled = work->tunnel.kind != WEIR_TUNNEL_UDP && work->outer.verdict == PLAIN;
    if (work->tunnel.kind == WEIR_TUNNEL_UDP) {
        work->frame = work->outer.frame;
        skip = weir_follow_outer(work, control);
        work->frame = work->tunnel.inner;
    }
    if (skip)
        work->counters.skipped_bytes += work->outer.frame.len - work->frame.len;
    /* The inner flow counts why its packets are passed. */
    if (inner_skips && work->outer.hit_rules.count) {
        work->hit = true;
        work->hit_rules = work->outer.hit_rules;
    }
    return skip;
}

/* Takes the result of weir_frame_parse(), and returns it for the packet that is then in the work
 * area. */
static __always_inline bool unwrap(void *packet, bool xdp, struct weir_work *work,
                                   const struct weir_control *control, bool parsed)
{
    struct weir_tunnel *tunnel = &work->tunnel;

    if (!weir_find_tunnel(work, control, parsed) ||
        !load(packet, xdp, tunnel->inner_at, tunnel->head, tunnel->end - tunnel->inner_at,
              WEIR_HEAD) ||
        !weir_open_tunnel(work))
        return parsed;
    work->outer.verdict = judge_outer(work, control);
    weir_enter_tunnel(work);
    return tunnel->parsed;
}

/* Like weir_note_hosts(), for the outer packet. */
__noinline int weir_note_outer_hosts(struct weir_work *work)
{
    struct weir_arena *arena = LOOKUP(weir_arena, 0);

    if (!work || !arena || work->outer.settled)
        return 0;
    for (int end = 0; end < 2; end++)
        note_active(&arena->hosts, work->outer.frame.key.addr[end][0],
                    work->outer.frame.key.addr[end][1]);
    return 0;
}

/* Leaves the work area as the next packet expects it. */
static __always_inline void leave_tunnel(struct weir_work *work, const struct weir_control *control)
{
    if (work->outer.undecided)
        weir_decide_outer(work, control, false);
    if (control->dataset_writes)
        weir_note_outer_hosts(work);
    work->outer.entered = false;
    work->frame.raw_ip = false;
    work->frame.key.depth = 0;
    work->frame_at = 0;
}
