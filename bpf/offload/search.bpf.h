/* SPDX-License-Identifier: GPL-2.0-only */
/* Finds fast patterns. Small filters that stay in the CPU's first cache propose positions,
 * larger ones thin them out, and the automata are walked at the few that remain. */
#pragma once

#include "bpf/offload/probe.bpf.h"

static __always_inline void note_outputs(struct weir_work *work, __u32 outputs, __u32 end)
{
    __u32 count = work->scan.found_count++;
    __u64 slot = bounded(count, WEIR_FOUND_MAX - 1);

    work->scan.found[slot].outputs = outputs;
    work->scan.found[slot].end = end;
}

/* Notes every pattern that starts in [at, last]. A pattern of n bytes needs n moves forward,
 * and each fail link undoes at least one. */
__noinline int weir_walk(struct weir_work *work, const struct weir_arena *arena, __u32 root,
                         __u32 at, __u32 last)
{
    if (!work || !arena)
        return 0;

    __u32 state = root;

    for (int step = 0; step < 2 * (WEIR_PATTERN_MAX + 4) && at < work->scan.len; step++) {
        const struct weir_trie_node *node = arena_at(arena, state);
        __u32 next = node->base + (*payload_at(work, at) | WEIR_FOLD) * sizeof(*node);
        const struct weir_trie_node *child = arena_at(arena, next);

        if (child->parent == state) {
            state = next;
            at++;
            if (child->outputs > WEIR_DEPTH_MASK)
                note_outputs(work, child->outputs & ~WEIR_DEPTH_MASK, at);
            continue;
        }
        at += state == root;
        state = node->fail;
        node = arena_at(arena, state);
        if (at - (node->outputs & WEIR_DEPTH_MASK) > last)
            break;
    }
    return 0;
}

/* The second filter of a lane. It may read up to three bytes before the payload. */
static __always_inline bool worth_a_walk(const struct weir_arena *arena,
                                         const struct weir_plan *plan, enum weir_lane_kind lane,
                                         const __u8 *bytes)
{
    if (lane == WEIR_LANE_SHORT)
        return ((const __u8 *)arena_at(arena, plan->pairs))[WEIR_LOAD(__u16, bytes)] >=
               WEIR_PAIR_SHORT;
    if (lane == WEIR_LANE_HEAD)
        return true;

    const __u8 *words = arena_at(arena, plan->words);
    __u32 seen = 0;

    for (int back = 0; back < 4; back++) {
        __u32 bit =
            weir_word_bit(WEIR_LOAD(__u64, bytes - back), plan->lane[WEIR_LANE_LONG].stride);

        seen |= words[bounded(bit / 8, WEIR_TABLE_SIZE - 1)] >> (bit % 8);
    }
    return seen & 1;
}

static long proposal_step(__u32 index, struct context *ctx)
{
    struct weir_work *work = ctx->work;
    const struct weir_plan *plan = arena_at(ctx->arena, work->scan.plan);

    /* Several in each call, since a return is costly under some CPU mitigations. */
    for (int i = 0; i < 8; i++) {
        __u32 next = work->scan.proposal_next++;

        if (next >= work->scan.proposal_count)
            return STOP;

        __u32 proposal = work->scan.proposals[bounded(next, WEIR_PROPOSALS_MAX - 1)];
        __u32 at = work->scan.at + proposal / 4;
        __u64 kind = bounded(proposal, 3);
        const struct weir_lane *lane = &plan->lane[kind];

        if (at < work->scan.len && worth_a_walk(ctx->arena, plan, kind, payload_at(work, at)))
            weir_walk(work, ctx->arena, lane->root, at < lane->stride ? 0 : at - lane->stride + 1,
                      at);
    }
    return AGAIN;
}

/* The first filter, over one stretch. No load waits for another, so the CPU overlaps them. */
static __always_inline void sieve(struct weir_work *work, const struct weir_arena *arena,
                                  enum weir_lane_kind kind, __s64 stride)
{
    const struct weir_plan *plan = arena_at(arena, work->scan.plan);
    const struct weir_lane *lane = &plan->lane[kind];
    const __u8 *table = arena_at(arena, lane->filter);
    const __u8 *bytes = payload_at(work, work->scan.at);
    __s64 span = kind == WEIR_LANE_HEAD ? WEIR_HEAD_SPAN : WEIR_STRETCH;
    __u32 end = work->scan.len >= WEIR_LARGE_PAYLOAD ? lane->end[1] : lane->end[0];
    __s64 left = (__s32)((end < work->scan.len ? end : work->scan.len) - work->scan.at);
    __u64 mask = bounded(plan->quad_mask, WEIR_QUAD_FILTER_MAX - 1);

#pragma clang loop unroll(disable)
    for (__s64 done = 0; done < span && done < left; done += PROBES * stride) {
        if (kind == WEIR_LANE_HEAD)
            PROBE_BLOCK(HEAD_PROBE, 1, work, table, plan->zone + done, bytes + done,
                        4 * done + kind);
        else if (kind == WEIR_LANE_SHORT)
            PROBE_BLOCK(SHORT_PROBE, stride, work, table, table, bytes + done, 4 * done + kind);
        else
            PROBE_BLOCK(LONG_PROBE, stride, work, table, mask, bytes + done, 4 * done + kind);
    }
}

/* Searches the stretch at scan.at. False if that would cost more than passing the packet. */
__noinline int weir_search_stretch(struct weir_work *work, struct weir_arena *arena)
{
    if (!work || !arena)
        return false;

    struct context ctx = {.work = work, .arena = arena};
    const struct weir_plan *plan = arena_at(arena, work->scan.plan);
    __u32 short_stride = plan->lane[WEIR_LANE_SHORT].stride;

    work->scan.proposal_count = work->scan.proposal_next = 0;
    if (short_stride == 1)
        sieve(work, arena, WEIR_LANE_SHORT, 1);
    else if (short_stride == 2)
        sieve(work, arena, WEIR_LANE_SHORT, 2);
    else
        sieve(work, arena, WEIR_LANE_SHORT, 3);
    sieve(work, arena, WEIR_LANE_HEAD, 1);
    if (plan->lane[WEIR_LANE_LONG].stride == 2)
        sieve(work, arena, WEIR_LANE_LONG, 2);
    else
        sieve(work, arena, WEIR_LANE_LONG, 4);

    if (work->scan.proposal_count > WEIR_PROPOSALS_MAX)
        return false;
    if (work->scan.proposal_count)
        bpf_loop(WEIR_PROPOSALS_MAX, proposal_step, &ctx, 0);
    return work->scan.found_count <= WEIR_FOUND_MAX;
}

static long stretch_step(__u32 index, struct context *ctx)
{
    ctx->work->scan.at += WEIR_STRETCH;
    ctx->work->scan.done = weir_search_stretch(ctx->work, ctx->arena);
    return ctx->work->scan.done ? AGAIN : STOP;
}

/* Fills scan.found. False if the search gave up. */
static __always_inline bool search(struct weir_work *work, struct weir_arena *arena)
{
    struct context ctx = {.work = work, .arena = arena};
    const struct weir_plan *plan = arena_at(arena, work->scan.plan);

    work->scan.found_count = work->scan.at = 0;
    if (plan->always)
        note_outputs(work, plan->always, 0);
    work->scan.done = !work->scan.len || weir_search_stretch(work, arena);
    if (work->scan.done && work->scan.len > WEIR_STRETCH)
        bpf_loop((work->scan.len - 1) / WEIR_STRETCH, stretch_step, &ctx, 0);
    return work->scan.done;
}
