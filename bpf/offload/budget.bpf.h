/* SPDX-License-Identifier: GPL-2.0-only */
/* What a scan may cost. A packet without a hit earns about what Suricata would spend on it, and its
 * scan is paid from that. Costs are counted, not timed, in about a nanosecond each. */
#pragma once

#include "bpf/offload/kernel.bpf.h"

#define UDP_WORTH 500 /* and one for each byte */
#define TCP_WORTH 2000
/* Small, since a sender can start any number of flows. */
#define FIRST_CREDIT 8000

enum cost {
    PROPOSAL_COST = 12,
    WALK_COST = 40,
    STEP_COST = 25,  /* of confirming */
    OUTPUT_COST = 4, /* of one that is rejected without reading its rule */
    LEAP_COST = 2,   /* for eight positions */
    FIND_COST = 1,   /* for one */
    JUMP_COST = 3,
};

static __always_inline __s32 worth_of(const struct weir_work *work)
{
    return (work->frame.key.proto == WEIR_TCP ? TCP_WORTH : UDP_WORTH) + (__s32)work->scan.len;
}

/* Even in debt there is enough for a usual packet, so that those can repay it. */
static __always_inline void open_budget(struct weir_work *work, __s32 credit)
{
    credit += FIRST_CREDIT;
    work->scan.budget = (credit & ~(credit >> 31)) + (worth_of(work) >> 1);
    work->scan.spent = 0;
}

static __always_inline void spend(struct weir_work *work, __s32 cost)
{
    work->scan.spent += cost;
}

static __always_inline bool is_over_budget(const struct weir_work *work)
{
    return work->scan.spent > work->scan.budget;
}

static __always_inline void settle(const struct weir_work *work, struct weir_account *account)
{
    __s64 gain = (work->hit ? 0 : worth_of(work)) - work->scan.spent;
    __s64 credit = account->credit + gain;

    account->gain += gain;
    if (credit > WEIR_CREDIT_MAX)
        credit = WEIR_CREDIT_MAX;
    account->credit = credit < -WEIR_CREDIT_MAX ? -WEIR_CREDIT_MAX : credit;
}
