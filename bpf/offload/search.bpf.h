/* SPDX-License-Identifier: GPL-2.0-only */
/* Finds fast patterns. Small filters that stay in the CPU's first cache propose positions,
 * larger ones thin them out, and the automata are walked at the few that remain. */
#pragma once

#include "bpf/offload/budget.bpf.h"
#include "bpf/offload/probe.bpf.h"

/* Several in each call, and the first ones without any, since a return is costly under some CPU
 * mitigations. */
#define PROPOSALS_IN_A_STEP 8
#define RARE_BYTE 0xb7
/* Text is dense if it has a proposal in fewer bytes. Branches on those are then mispredicted so
 * often that a longer loop without any is faster. */
#define DENSE_BYTES 64

_Static_assert(WEIR_HEAD_SPAN + WEIR_STRETCH / 2 / WEIR_STEPS <= WEIR_PROPOSALS_MAX,
               "the list holds all that a stretch can propose");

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

    spend(work, WALK_COST);
    for (int step = 0; step < 2 * (WEIR_WORD_MAX + WEIR_STRIDE_MAX); step++) {
        /* Through memory. The verifier would else follow each range that the position can have. */
        WEIR_WRITE(work->scan.walk_at, at);
        at = WEIR_READ(work->scan.walk_at);
        if (at >= work->scan.len)
            break;

        const struct weir_trie_node *node = arena_at(arena, state);
        __u32 next = node->base + weir_fold(*payload_at(work, at)) * sizeof(*node);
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

static __always_inline const struct weir_shift_or *filter_of(const struct weir_work *work,
                                                             const struct weir_plan *plan)
{
    return &plan->filters[bounded(work->scan.kind, WEIR_PAYLOAD_KINDS - 1)];
}

/* Walks where this bit of a proposal points, if the second filter agrees. */
static __always_inline void try_bit(struct weir_work *work, const struct weir_arena *arena,
                                    const struct weir_shift_or *filter, __u32 at, __u32 lowest)
{
    const struct weir_proposal_bit *meaning = &filter->bits[bounded(weir_bit_slot(lowest), 31)];

    at -= meaning->back;

    __u32 bit =
        weir_word_bit(WEIR_LOAD(__u64, payload_at(work, at)), meaning->known) & filter->word_mask;
    const __u8 *word = arena_at(arena, filter->words + bit / 8);

    if (!(*word >> (bit % 8) & 1) || at == work->scan.walked)
        return;

    const struct weir_plan *plan = arena_at(arena, work->scan.plan);

    work->scan.walked = at;
    weir_walk(work, arena, plan->lane[WEIR_LANE_FLOATING].root, at ? at + 2 - filter->stride : 0,
              at + 1);
}

static __always_inline long try_proposals(struct weir_work *work, const struct weir_arena *arena)
{
    const struct weir_plan *plan = arena_at(arena, work->scan.plan);
    const struct weir_shift_or *filter = filter_of(work, plan);

    for (int i = 0; i < PROPOSALS_IN_A_STEP; i++) {
        __u32 next = work->scan.proposal_next;
        __u64 *proposal = &work->scan.proposals[bounded(next, WEIR_PROPOSALS_MAX - 1)];
        __u32 at = work->scan.at + (*proposal & ((1 << WEIR_POSITION_BITS) - 1));
        __u32 bits = *proposal >> WEIR_POSITION_BITS, lowest = bits & -bits;

        /* Move on after the last bit, without a branch that could be mispredicted. */
        *proposal ^= (__u64)lowest << WEIR_POSITION_BITS;
        work->scan.proposal_next = next + ((opaque(bits ^ lowest) - 1) >> 63);
        if (!bits)
            weir_walk(work, arena, plan->lane[WEIR_LANE_HEAD].root, at, at);
        else if (at < work->scan.floating_end)
            try_bit(work, arena, filter, at, lowest);
        else
            work->scan.proposal_next = work->scan.proposal_count;
        forget();
        if (work->scan.proposal_next >= work->scan.proposal_count)
            return STOP;
    }
    return AGAIN;
}

static long proposal_step(__u32 index, struct context *ctx)
{
    spend(ctx->work, PROPOSALS_IN_A_STEP * PROPOSAL_COST);
    return is_over_budget(ctx->work) ? STOP : try_proposals(ctx->work, ctx->arena);
}

static __always_inline __u32 end_of(const struct weir_work *work, const struct weir_lane *lane)
{
    __u32 end = work->scan.len >= WEIR_LARGE_PAYLOAD ? lane->end[1] : lane->end[0];

    return end < work->scan.len ? end : work->scan.len;
}

/* The first filters. No load waits for another, so the CPU overlaps them. */
static __always_inline void probe_head(struct weir_work *work, const struct weir_arena *arena)
{
    const struct weir_plan *plan = arena_at(arena, work->scan.plan);
    const __u8 *table = arena_at(arena, plan->pairs), *bytes = payload_at(work, 0);
    __s64 left = (__s32)(end_of(work, &plan->lane[WEIR_LANE_HEAD]) - work->scan.at);
    __u64 mask = bounded(plan->pair_mask, WEIR_TABLE_SIZE - 1);

#pragma clang loop unroll(disable)
    for (__s64 done = 0; done < WEIR_HEAD_SPAN && done < left; done += PROBES)
        PROBE_HEAD(work, table, mask, plan->zone + done, bytes + done, done);
}

static __always_inline void probe_by(struct weir_work *work, const struct weir_arena *arena,
                                     const struct weir_shift_or *filter, __s64 stride, bool scaled)
{
    const __u8 *table = arena_at(arena, filter->table), *bytes = payload_at(work, work->scan.at);
    __s64 left = (__s32)(work->scan.floating_end - work->scan.at);
    __u64 mask = bounded(filter->mask, scaled ? WEIR_PAIR_MASK_MAX : 0xffff),
          state = work->scan.state;

#pragma clang loop unroll(disable)
    for (__s64 done = 0; done < WEIR_STRETCH && done < left; done += PROBES * stride) {
        if (scaled)
            PROBE_FLOATING(SCALED, work, table, mask, state, bytes + done, done, stride);
        else
            PROBE_FLOATING(AS_IT_IS, work, table, mask, state, bytes + done, done, stride);
    }
    work->scan.state = state;
}

/* Only at a stride of two: short patterns force that, and they cause the most proposals. */
static __always_inline void probe_dense(struct weir_work *work, const struct weir_arena *arena,
                                        const struct weir_shift_or *filter)
{
    const __u8 *table = arena_at(arena, filter->table), *bytes = payload_at(work, work->scan.at);
    __s64 left = (__s32)(work->scan.floating_end - work->scan.at);
    __u64 mask = bounded(filter->mask, WEIR_PAIR_MASK_MAX), state = work->scan.state;
    __u64 count = opaque(work->scan.proposal_count);
    __u64 *next = &work->scan.proposals[count < WEIR_HEAD_SPAN ? count : WEIR_HEAD_SPAN];

#pragma clang loop unroll(disable)
    for (__s64 done = 0; done < WEIR_STRETCH && done < left; done += PROBES * 2L)
        PROBE_DENSE(next, table, mask, state, bytes + done, done, 2);
    work->scan.state = state;
    work->scan.proposal_count = ((__u64)next - (__u64)work->scan.proposals) / sizeof(*next);
}

static __always_inline void probe_floating(struct weir_work *work, const struct weir_arena *arena,
                                           const struct weir_shift_or *filter, bool scaled)
{
    if (filter->stride == 2)
        probe_by(work, arena, filter, 2, scaled);
    else if (filter->stride == 4)
        probe_by(work, arena, filter, 4, scaled);
    else
        probe_by(work, arena, filter, WEIR_STRIDE_MAX, scaled);
}

/* A flow's packets come in bursts, so the CPU's next text is likely to be as dense as this. */
static __always_inline void probe_text(struct weir_work *work, const struct weir_arena *arena,
                                       const struct weir_shift_or *filter)
{
    if (filter->stride == 2 && work->dense_text)
        probe_dense(work, arena, filter);
    else
        probe_floating(work, arena, filter, true);
    if (!work->scan.at)
        work->dense_text = work->scan.proposal_count * DENSE_BYTES >
                           (work->scan.len < WEIR_STRETCH ? work->scan.len : WEIR_STRETCH);
}

/* Searches the stretch at scan.at. False if that would cost more than passing the packet. */
__noinline int weir_search_stretch(struct weir_work *work, struct weir_arena *arena)
{
    if (!work || !arena)
        return false;

    struct context ctx = {.work = work, .arena = arena};

    work->scan.proposal_count = work->scan.proposal_next = 0;
    probe_head(work, arena);

    const struct weir_shift_or *filter = filter_of(work, arena_at(arena, work->scan.plan));

    if (weir_is_offset_mask(filter->mask))
        probe_floating(work, arena, filter, false);
    else
        probe_text(work, arena, filter);

    if (work->scan.proposal_count && try_proposals(work, arena) == AGAIN)
        bpf_loop(WEIR_PROPOSALS_MAX / PROPOSALS_IN_A_STEP, proposal_step, &ctx, 0);
    return work->scan.proposal_next >= work->scan.proposal_count &&
           work->scan.found_count <= WEIR_FOUND_MAX;
}

static long stretch_step(__u32 index, struct context *ctx)
{
    ctx->work->scan.at += WEIR_STRETCH;
    ctx->work->scan.done = weir_search_stretch(ctx->work, ctx->arena);
    return ctx->work->scan.done ? AGAIN : STOP;
}

/* In random bytes about half have the top bit set. This counts them in 32 bytes. */
static __always_inline enum weir_payload_kind kind_of_payload(const struct weir_work *work)
{
    __u64 tops = 0, eighth = bounded(work->scan.len / 8, WEIR_PAYLOAD_MAX / 8);
    const __u8 *bytes = payload_at(work, 0);

    for (__u32 i = 1; i < 8; i += 2)
        tops += WEIR_LOAD(__u64, bytes + eighth * i) >> 7 & WEIR_EACH_BYTE;
    tops = tops * WEIR_EACH_BYTE >> 56;
    return tops >= 6 && tops <= 26 ? WEIR_PAYLOAD_RANDOM : WEIR_PAYLOAD_TEXT;
}

/* Fills scan.found. False if the search gave up. */
static __always_inline bool search(struct weir_work *work, struct weir_arena *arena)
{
    struct context ctx = {.work = work, .arena = arena};
    const struct weir_plan *plan = arena_at(arena, work->scan.plan);
    __u32 end = end_of(work, &plan->lane[WEIR_LANE_FLOATING]);
    __u32 always = work->scan.len >= WEIR_LARGE_PAYLOAD ? plan->always[1] : plan->always[0];

    work->scan.kind = kind_of_payload(work);
    work->scan.state = -1ULL;
    work->scan.walked = -1U;
    /* The last steps may lie past the payload. A pattern in it passes them whatever is there, and
     * a rare byte there keeps others from passing. */
    __u64 *past = (__u64 *)payload_at(work, work->scan.len);

    for (int i = 0; i < WEIR_STEPS * WEIR_STRIDE_MAX / 8; i++)
        past[i] = RARE_BYTE * WEIR_EACH_BYTE;
    work->scan.floating_end = end ? end + WEIR_STEPS * filter_of(work, plan)->stride : 0;
    work->scan.found_count = work->scan.at = 0;
    if (always && work->scan.len <= plan->always_up_to[*payload_at(work, 0)])
        note_outputs(work, always, 0);
    work->scan.done = !work->scan.len || weir_search_stretch(work, arena);
    if (rarely(work->scan.floating_end > WEIR_STRETCH) && work->scan.done)
        bpf_loop((work->scan.floating_end - 1) / WEIR_STRETCH, stretch_step, &ctx, 0);
    return work->scan.done;
}
