// SPDX-License-Identifier: GPL-2.0-only
#include "suricata/engine/compat.h"

#include "suricata/engine/plugin.h"
#include "suricata/engine/trial.h"

/* After this many passed packets a flow must have paid, or it rests four times as long, and
 * the next trial is twice as long. */
#define FIRST_TRIAL 2048U
#define LONGEST_TRIAL (1U << 20)
/* A hit costs a whole scan and more, so a trial ends this many times sooner for hits. */
#define HIT_WEIGHT 4
/* What a hit adds to Suricata's own work on the packet, in the unit of a flow's accounts. */
#define HIT_COST 1000
/* Scans that have lost this much end a trial. It is more than a flow's credit can hold. */
#define LOSS_MAX (2L * WEIR_CREDIT_MAX)
/* Costly scans lengthen a rest, until they come to this much for each of its packets. */
#define LOSS_IN_A_REST 50
/* Packets that were in the ring before the kernel could act count this much less. */
#define BACKLOG_DISCOUNT 64

void weir_trial_start(struct weir_trial *trial)
{
    *trial = (struct weir_trial){.length = trial->length ?: FIRST_TRIAL};
}

void weir_trial_note_armed(struct weir_trial *trial, const struct weir_slot *slot)
{
    if (!trial->armed)
        trial->from = weir_slot_passed(slot);
    trial->armed = true;
}

void weir_trial_note_skipped(struct weir_trial *trial, uint32_t packets)
{
    trial->skipped = WEIR_MIN(trial->skipped + packets, LONGEST_TRIAL);
}

static struct weir_trial_counts counts_of(const struct weir_flow *flow)
{
    const struct weir_account *accounts = flow->accounts;

    return (struct weir_trial_counts){
        .gain = WEIR_READ(accounts[0].gain) + WEIR_READ(accounts[1].gain),
        .hits = WEIR_READ(flow->passes.count[WEIR_PASS_HIT]),
        .wasted = WEIR_READ(accounts[0].wasted) + WEIR_READ(accounts[1].wasted)};
}

bool weir_trial_goes_on(struct weir_trial *trial, const struct weir_slot *slot, bool scans,
                        bool carries_tunnel)
{
    if (weir_slot_got(slot) && !trial->from)
        trial->from = weir_slot_passed(slot);

    bool backlog = weir_leq(weir_slot_got(slot), trial->from);

    trial->passed += !backlog || ++trial->backlog % BACKLOG_DISCOUNT == 0;

    struct weir_trial_counts now = counts_of(slot->flow);
    /* The kernel's counts are ahead by what waits in the ring, or was dropped there. */
    uint32_t all_hits = now.hits - trial->before.hits, hits = WEIR_MIN(all_hits, trial->passed);
    int64_t wasted = hits ? (int64_t)(now.wasted - trial->before.wasted) * hits / all_hits : 0;
    int64_t gain = now.gain - trial->before.gain - wasted;

    if (trial->passed < trial->length && hits < trial->length / HIT_WEIGHT && gain > -LOSS_MAX)
        return true;

    /* A usual scan costs up to half of Suricata's work on a packet, unless that forwards it too. */
    uint32_t worth = (scans ? 1 : 8) * (weir_plugin.kernel.copy_fd >= 0 ? 8 : 1);
    bool paid = trial->skipped >= trial->passed / worth && gain >= (int64_t)hits * HIT_COST / worth;

    /* Any inner flow may need its tunnel's at any time, so that only starts over if it is stuck. */
    paid |= carries_tunnel && (trial->skipped || weir_slot_is_armed(slot));
    trial->passed = trial->skipped = 0;
    trial->before = now;
    if (paid || carries_tunnel)
        return paid;
    trial->rest =
        WEIR_MAX(WEIR_MIN(-gain / LOSS_IN_A_REST, 4LL * LONGEST_TRIAL), 4LL * trial->length);
    trial->length = WEIR_MIN(2 * trial->length, LONGEST_TRIAL);
    WEIR_COUNT_EVENT(given_up);
    return false;
}
