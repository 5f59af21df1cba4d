/* SPDX-License-Identifier: GPL-2.0-only */
/* What a scan may cost. A packet without a hit earns its worth, about what Suricata would spend on
 * it, and its scan is paid from that. Costs are counted, not timed, in about a nanosecond each. */
#pragma once

#include "bpf/offload/kernel.bpf.h"

#define UDP_WORTH 500 /* and one for each byte */
#define TCP_WORTH 2000
/* Suricata too runs a rule without a pattern on each packet. */
#define PATTERNLESS_WORTH 50

enum cost {
    PROPOSAL_COST = 12,
    WALK_COST = 40,
    STEP_COST = 25,  /* of confirming */
    OUTPUT_COST = 4, /* of one that is rejected without reading its rule */
    LEAP_COST = 2,   /* for eight positions */
    FIND_COST = 1,   /* for one */
    JUMP_COST = 3,
};

static __always_inline __u32 worth_of(const struct weir_frame *frame)
{
    return (frame->key.proto == WEIR_TCP ? TCP_WORTH : UDP_WORTH) + frame->payload_len;
}

static __always_inline void open_budget(struct weir_work *work, const struct weir_plan *plan,
                                        __u32 credit)
{
    work->scan.worth = worth_of(&work->frame) + plan->patternless * PATTERNLESS_WORTH;
    work->scan.credit = credit;
    work->scan.left = (__s32)(work->scan.worth + credit);
}

static __always_inline void spend(struct weir_work *work, __s32 cost)
{
    work->scan.left -= cost;
}

static __always_inline bool is_over_budget(const struct weir_work *work)
{
    return work->scan.left < 0;
}

static __always_inline void settle(const struct weir_work *work, struct weir_account *account)
{
    __s64 left = work->scan.left;

    if (rarely(work->hit)) {
        left -= work->scan.worth;
        account->wasted += work->scan.credit - left;
    } else {
        account->gain += left - work->scan.credit;
    }
    left &= ~(left >> 63);
    account->credit = left < WEIR_CREDIT_MAX ? left : WEIR_CREDIT_MAX;
}
