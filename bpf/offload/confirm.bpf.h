/* SPDX-License-Identifier: GPL-2.0-only */
/* Runs the rules whose pattern was found. Suricata backtracks over a cursor; here the cursor is
 * an interval [low, high] that holds every place it could be, so no match is ever denied. */
#pragma once

#include "bpf/offload/budget.bpf.h"

enum outcome {
    FAILED,
    MATCHED,
    UNFINISHED,
};

#define SEARCH_SPAN 32 /* positions that one step tries */
#define JUMP_SPAN 16
#define LEAP_SPAN 512 /* positions that one step can rule out before that */
#define OUTPUTS_IN_A_STEP 8
#define NO_OP WEIR_OPS_MAX

static __always_inline bool excerpt_at(const struct weir_content *content, const __u8 *bytes)
{
    if ((WEIR_LOAD(__u64, bytes) & content->mask[0]) != content->value[0])
        return false;

    __u64 differ = 0;

    for (int i = 1; i < WEIR_EXCERPT_WORDS; i++)
        differ |= (WEIR_LOAD(__u64, bytes + 8L * i) & content->mask[i]) ^ content->value[i];
    return !differ;
}

/* The first position from first on, in steps of eight, near which the bytes that lie ahead by this
 * much may be this pair. It looks no further than last and LEAP_SPAN. */
static __always_inline __s32 leap(struct weir_work *work, __s32 first, __s32 last, __u32 ahead,
                                  __u16 pair, __u16 mask)
{
    const __u8 *bytes = payload_at(work, first + ahead);
    __u64 one = (__u8)pair * WEIR_EACH_BYTE, two = (pair >> 8) * WEIR_EACH_BYTE;
    __u64 one_mask = (__u8)mask * WEIR_EACH_BYTE, two_mask = (mask >> 8) * WEIR_EACH_BYTE;
    __s64 left = last - first, done;

#pragma clang loop unroll(disable)
    for (done = 0; done < LEAP_SPAN && done < left; done += 8) {
        __u64 differ = ((WEIR_LOAD(__u64, bytes + done) & one_mask) ^ one) |
                       ((WEIR_LOAD(__u64, bytes + done + 1) & two_mask) ^ two);

        if ((differ - WEIR_EACH_BYTE) & ~differ & 0x80 * WEIR_EACH_BYTE)
            break;
    }
    spend(work, (__s32)(done >> 3) * LEAP_COST);
    /* Through memory, so that the verifier need not follow each result. */
    WEIR_WRITE(work->scan.leapt, first + (__s32)done);
    return WEIR_READ(work->scan.leapt);
}

/* The first start in [first, last], no further than SEARCH_SPAN ahead, or -1. */
static __always_inline int find(struct weir_work *work, const struct weir_content *content,
                                __s32 first, __s32 last)
{
    const __u8 *bytes = payload_at(work, first + content->skip);

    for (int i = 0; i < SEARCH_SPAN && first + i <= last; i++) {
        if (excerpt_at(content, bytes + i))
            return first + i;
    }
    return -1;
}

__noinline int weir_run_content(struct weir_work *work, const struct weir_op *op, int anchored)
{
    if (!work || !op)
        return FAILED;

    const struct weir_content *content = &op->content;
    __s32 len = (__s32)work->scan.len, first = content->first, end = content->limit;
    bool negated = op->flags & WEIR_OP_NEGATED;

    if (op->flags & WEIR_OP_RELATIVE) {
        if (negated && work->scan.low != work->scan.high)
            return MATCHED;
        if (first < work->scan.low + content->distance)
            first = work->scan.low + content->distance;
        end += work->scan.high;
    }

    __s32 last = (end < len ? end : len) - content->len;

    if ((op->flags & WEIR_OP_AT_END) && first < len - content->len)
        first = len - content->len;
    if (anchored) {
        if (work->scan.start < first || work->scan.start > last)
            return FAILED;
        first = last = work->scan.start;
    }
    if (first < work->scan.resume)
        first = work->scan.resume;
    if (first + SEARCH_SPAN <= last)
        first = leap(work, first, last, content->skip, content->value[0], content->mask[0]);

    __s32 found = find(work, content, first, last);

    spend(work, first < last ? SEARCH_SPAN * FIND_COST : 0);
    if (found < 0 && first + SEARCH_SPAN <= last) {
        work->scan.resume = first + SEARCH_SPAN;
        return UNFINISHED;
    }
    if (negated)
        return found < 0 ? MATCHED : FAILED;
    work->scan.low = found + content->len;
    work->scan.high = last + content->len;
    return found < 0 ? FAILED : MATCHED;
}

static __always_inline __u64 number_at(const struct weir_op *op, const __u8 *bytes)
{
    __u32 spare = (64 - 8 * op->number.width) & 63;
    __u64 word = WEIR_LOAD(__u64, bytes);

    return op->flags & WEIR_OP_LITTLE ? word << spare >> spare : __builtin_bswap64(word) >> spare;
}

static __always_inline void try_jump(struct weir_work *work, const struct weir_op *op, __s32 at)
{
    __s64 target = (__s64)(number_at(op, payload_at(work, at)) * op->number.value);

    if (op->flags & WEIR_OP_ALIGN)
        target = (target + 3) & ~3LL;
    target += op->number.post_offset;
    if (!(op->flags & WEIR_OP_AT_START))
        target += op->flags & WEIR_OP_AT_END ? work->scan.len : at + op->number.width;
    if (target > work->scan.len)
        return;
    if (target < 0)
        target = 0;
    if (target < work->scan.jump_low)
        work->scan.jump_low = (__s32)target;
    if (target > work->scan.jump_high)
        work->scan.jump_high = (__s32)target;
}

/* Jumps from each place where the cursor can be. Few numbers in a payload point into it. */
__noinline int weir_run_jump(struct weir_work *work, const struct weir_op *op)
{
    if (!work || !op)
        return FAILED;

    bool relative = op->flags & WEIR_OP_RELATIVE;
    __s32 first = op->number.offset + (relative ? work->scan.low : 0);
    __s32 last = op->number.offset + (relative ? work->scan.high : 0);

    if (!work->scan.resume) {
        work->scan.jump_low = WEIR_UNBOUNDED;
        work->scan.jump_high = -1;
    }
    if (first < work->scan.resume)
        first = work->scan.resume;
    if (last > (__s32)(work->scan.len - op->number.width))
        last = (__s32)(work->scan.len - op->number.width);
    if (first + JUMP_SPAN <= last && weir_jumps_far(&op->number))
        first = leap(work, first, last, op->flags & WEIR_OP_LITTLE ? 3 : 0, 0, 0xff);
    for (int i = 0; i < JUMP_SPAN && first + i <= last; i++) {
        try_jump(work, op, first + i);
        spend(work, JUMP_COST);
        forget();
    }
    if (first + JUMP_SPAN <= last) {
        work->scan.resume = first + JUMP_SPAN;
        return UNFINISHED;
    }
    work->scan.low = work->scan.jump_low;
    work->scan.high = work->scan.jump_high;
    return work->scan.jump_high < 0 ? FAILED : MATCHED;
}

static __always_inline bool run_test(const struct weir_work *work, const struct weir_op *op)
{
    __s32 at = op->number.offset;

    if (op->flags & WEIR_OP_RELATIVE) {
        if (work->scan.low != work->scan.high)
            return true;
        at += work->scan.low;
    }
    return at >= 0 && at + op->number.width <= work->scan.len &&
           weir_test_holds(op, number_at(op, payload_at(work, at)));
}

__noinline int weir_run_header(const struct weir_work *work, const struct weir_op *op)
{
    if (!work || !op)
        return FAILED;

    const struct weir_frame *frame = &work->frame;

    if ((op->flags & (frame->key.version == 4 ? WEIR_OP_IPV6 : WEIR_OP_IPV4)) ||
        frame->l4 + frame->l4_len > WEIR_HEAD)
        return MATCHED;
#pragma clang loop unroll(disable)
    for (int i = 0; i < WEIR_L4_HEADER_MAX; i++) {
        __s32 at = op->number.offset + i;

        if (at > op->number.last_offset || at + (__s32)op->number.width > frame->l4_len)
            break;
        if (weir_test_holds(op, number_at(op, work->head + bounded(frame->l4 + at, WEIR_HEAD - 1))))
            return MATCHED;
        forget();
    }
    return FAILED;
}

static __always_inline int run_op(struct weir_work *work, const struct weir_op *op, bool anchored)
{
    __s32 len = (__s32)work->scan.len;

    switch (op->kind) {
    case WEIR_OP_CONTENT:
        return weir_run_content(work, op, anchored);
    case WEIR_OP_JUMP:
        return weir_run_jump(work, op);
    case WEIR_OP_TEST:
        return run_test(work, op);
    case WEIR_OP_HEADER:
        return weir_run_header(work, op);
    case WEIR_OP_DATA_AT:
        return op->flags & WEIR_OP_NEGATED ? work->scan.high + op->number.offset > len
                                           : work->scan.low + op->number.offset <= len;
    default:
        work->scan.low = 0;
        work->scan.high = len;
        return MATCHED;
    }
}

/* False if the pattern is out of place for the output's rule, or the precheck fails. */
static __always_inline bool may_match(const struct weir_work *work,
                                      const struct weir_output *output)
{
    const struct weir_precheck *precheck = &output->precheck;
    __s32 start = work->scan.pattern_end - (__s32)output->back;
    __u32 at =
        precheck->offset + start * precheck->from_anchor + work->scan.len * precheck->from_end;

    return (WEIR_LOAD(__u32, payload_at(work, at)) & precheck->mask) == precheck->value &&
           start >= output->first && start <= output->last && work->scan.len >= output->min_len &&
           work->frame.payload_len <= output->max_len;
}

/* Starts the current output's rule, unless it cannot change the verdict, or the pattern is not
 * part of the content that it was cut from. */
static __always_inline bool begin_rule(struct weir_work *work, const struct weir_output *output,
                                       const struct weir_program *rule)
{
    const struct weir_content *anchor = &rule->ops[bounded(rule->anchor, WEIR_OPS_MAX - 1)].content;
    __s32 start = work->scan.pattern_end - (__s32)output->back;

    if (work->scan.verdict == HIT && !output->holds && !work->every_rule)
        return false;
    if (rule->anchor != NO_OP && !excerpt_at(anchor, payload_at(work, start + anchor->skip)))
        return false;
    work->scan.start = start;
    work->scan.op = 0;
    work->scan.low = work->scan.high = work->scan.resume = 0;
    return true;
}

static __always_inline long next_output(struct weir_work *work, const struct weir_output *output)
{
    work->scan.output = output->next;
    work->scan.op = NO_OP;
    return AGAIN;
}

static __always_inline bool next_pattern(struct weir_work *work)
{
    __u64 slot = bounded(work->scan.found_next, WEIR_FOUND_MAX - 1);

    if (work->scan.found_next++ >= work->scan.found_count)
        return false;
    work->scan.output = work->scan.found[slot].outputs;
    work->scan.pattern_end = (__s32)work->scan.found[slot].end;
    return true;
}

static __always_inline long finish(struct weir_work *work)
{
    work->scan.done = true;
    return STOP;
}

/* Moves on to an output whose rule may match. FAILED if there is none. */
static __always_inline enum outcome seek_output(struct weir_work *work,
                                                const struct weir_arena *arena)
{
#pragma clang loop unroll(disable)
    for (int i = 0; i < OUTPUTS_IN_A_STEP; i++) {
        if (!work->scan.output && !next_pattern(work))
            return FAILED;

        const struct weir_output *output = arena_at(arena, work->scan.output);

        if (may_match(work, output))
            return MATCHED;
        work->scan.output = output->next;
        spend(work, OUTPUT_COST);
        forget();
    }
    return UNFINISHED;
}

/* Runs one op of one rule. */
static long confirm_step(__u32 round, struct context *ctx)
{
    struct weir_work *work = ctx->work;

    spend(work, STEP_COST);
    /* Once the packet is passed anyway, `weir explain` wants all the rules to blame. */
    if (is_over_budget(work) && !(work->every_rule && work->hit_rules.count))
        return STOP;

    enum outcome sought = work->scan.op == NO_OP ? seek_output(work, ctx->arena) : MATCHED;

    if (sought != MATCHED)
        return sought == FAILED ? finish(work) : AGAIN;
    forget();

    const struct weir_output *output = arena_at(ctx->arena, work->scan.output);
    const struct weir_program *rule = arena_at(ctx->arena, output->rule);

    if (work->scan.op == NO_OP && !begin_rule(work, output, rule))
        return next_output(work, output);

    __u32 index = work->scan.op;

    if (index < rule->count) {
        const struct weir_op *op = &rule->ops[bounded(index, WEIR_OPS_MAX - 1)];
        int outcome = run_op(work, op, index == rule->anchor);

        if (outcome == UNFINISHED)
            return AGAIN;
        if (outcome == FAILED)
            return next_output(work, output);
        work->scan.resume = 0;
        work->scan.op = index + 1;
        if (index + 1 < rule->count)
            return AGAIN;
    }

    const struct weir_plan *plan = arena_at(ctx->arena, work->scan.plan);

    ctx->arena->hits[bounded(rule->counter, WEIR_HIT_COUNTERS - 1)]++;
    work->hit_rules.numbers[bounded(work->hit_rules.count++, WEIR_HIT_RULES - 1)] = rule->counter;
    if (work->scan.verdict != HOLD)
        work->scan.verdict = output->holds ? HOLD : HIT;
    if (work->every_rule)
        return next_output(work, output);
    /* After a plain hit, only a rule that holds can still change the verdict. */
    return output->holds || !plan->holds ? finish(work) : next_output(work, output);
}

/* False if confirming would cost more than passing the packet. */
static __always_inline bool confirm(struct weir_work *work, struct weir_arena *arena)
{
    struct context ctx = {.work = work, .arena = arena};

    work->scan.found_next = 0;
    work->scan.output = 0;
    work->scan.op = NO_OP;
    work->scan.done = false;
    bpf_loop(384 + work->scan.len / 8, confirm_step, &ctx, 0);
    return work->scan.done;
}
