/* SPDX-License-Identifier: GPL-2.0-only */
/* Finds fast patterns: filters propose positions, and the automata are walked only there. */
#pragma once

#include "kernel.bpf.h"

#define PROBES 16 /* between two checks for the end */
#define NOT_FOUND (1U << 31)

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
        const struct weir_node *node = arena_at(arena, state);
        __u32 next = node->base + (*payload_at(work, at) | WEIR_FOLD) * sizeof(*node);
        const struct weir_node *child = arena_at(arena, next);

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

static __always_inline bool probe(enum weir_lane_kind lane, const __u8 *table, const __u8 *bytes)
{
    if (lane == WEIR_LANE_SHORT)
        return table[WEIR_LOAD(__u16, bytes)] >= WEIR_PAIR_SHORT;

    __u32 quad = WEIR_LOAD(__u32, bytes) | WEIR_FOLD * 0x01010101U;

    return !(table[weir_quad_slot(quad)] & quad);
}

/* The distance to the first proposed position, or NOT_FOUND with the distance covered. The
 * loads do not depend on each other, so the CPU overlaps them. */
static __always_inline __u32 sieve(enum weir_lane_kind lane, __u32 stride, const __u8 *table,
                                   const __u8 *bytes, __u32 left)
{
    __u32 done;

#pragma clang loop unroll(disable)
    for (done = 0; done < WEIR_STRETCH && done < left; done += PROBES * stride) {
#pragma clang loop unroll(full)
        for (__u32 i = 0; i < PROBES * stride; i += stride) {
            if (rarely(probe(lane, table, bytes + i))) {
                asm volatile("" : "+r"(done)); /* keeps the addition off the hot path */
                return done + i;
            }
        }
        bytes += PROBES * stride;
    }
    return NOT_FOUND | done;
}

static __always_inline __u32 sieve_head(const struct weir_plan *plan, const __u8 *table,
                                        const __u8 *bytes, __u32 at, __u32 left)
{
    const __u8 *zone = plan->zone + bounded(at, WEIR_HEAD_SPAN - 1);
    __u32 done;

#pragma clang loop unroll(disable)
    for (done = 0; done < WEIR_HEAD_SPAN && done < left; done += 8) {
#pragma clang loop unroll(full)
        for (__u32 i = 0; i < 8; i++) {
            if (rarely(table[WEIR_LOAD(__u16, bytes + i)] & zone[i])) {
                asm volatile("" : "+r"(done));
                return done + i;
            }
        }
        bytes += 8;
        zone += 8;
    }
    return NOT_FOUND | done;
}

static __always_inline long lane_step(struct context *ctx, enum weir_lane_kind lane, __u32 stride)
{
    struct weir_work *work = ctx->work;
    const struct weir_plan *plan = arena_at(ctx->arena, work->scan.plan);
    const __u8 *table = arena_at(ctx->arena, lane == WEIR_LANE_LONG ? plan->quads : plan->pairs);
    __u32 at = work->scan.at, left = work->scan.end - at;
    const __u8 *bytes = payload_at(work, at);
    __u32 found = lane == WEIR_LANE_HEAD ? sieve_head(plan, table, bytes, at, left)
                                         : sieve(lane, stride, table, bytes, left);

    asm volatile("" : "+r"(found) : : "memory");
    at = work->scan.at + (found & ~NOT_FOUND);
    if (at < work->scan.end && !(found & NOT_FOUND)) {
        weir_walk(work, ctx->arena, plan->lane[lane].root, at < stride ? 0 : at - stride + 1, at);
        at += stride;
    }
    work->scan.at = at;
    return at < work->scan.end ? AGAIN : STOP;
}

static long head_step(__u32 round, struct context *ctx)
{
    return lane_step(ctx, WEIR_LANE_HEAD, 1);
}

static long every_pair_step(__u32 round, struct context *ctx)
{
    return lane_step(ctx, WEIR_LANE_SHORT, 1);
}

static long second_pair_step(__u32 round, struct context *ctx)
{
    return lane_step(ctx, WEIR_LANE_SHORT, 2);
}

static long quad_step(__u32 round, struct context *ctx)
{
    return lane_step(ctx, WEIR_LANE_LONG, 4);
}

/* False if the payload asks for more walks than passing it would cost. */
static __always_inline bool search_lane(struct context *ctx, const struct weir_lane *lane,
                                        long (*step)(__u32, struct context *))
{
    struct weir_work *work = ctx->work;
    __u32 len = work->scan.len;
    __u32 end = len >= WEIR_LARGE_PAYLOAD ? lane->end[1] : lane->end[0];

    if (end > len)
        end = len;
    if (!end)
        return true;
    work->scan.at = 0;
    work->scan.end = end;
    bpf_loop(48 + len / 32, step, ctx, 0);
    return work->scan.at >= end;
}

/* Fills scan.found. False if the search gave up. */
__noinline int weir_search(struct weir_work *work, struct weir_arena *arena)
{
    if (!work || !arena)
        return false;

    struct context ctx = {.work = work, .arena = arena};
    const struct weir_plan *plan = arena_at(arena, work->scan.plan);

    work->scan.found_count = 0;
    if (plan->always)
        note_outputs(work, plan->always, 0);
    if (!search_lane(&ctx, &plan->lane[WEIR_LANE_HEAD], head_step))
        return false;
    if (plan->short_stride == 1 && !search_lane(&ctx, &plan->lane[WEIR_LANE_SHORT], every_pair_step))
        return false;
    if (plan->short_stride == 2 && !search_lane(&ctx, &plan->lane[WEIR_LANE_SHORT], second_pair_step))
        return false;
    return search_lane(&ctx, &plan->lane[WEIR_LANE_LONG], quad_step) &&
           work->scan.found_count <= WEIR_FOUND_MAX;
}
