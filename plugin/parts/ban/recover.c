// SPDX-License-Identifier: GPL-2.0-only
/* Carries on after a step of the clock, damage to the store, or a full disk. */
#include "parts/ban/handle.h"

#include "core/db/reserve.h"
#include "core/log.h"

/* A smaller step of the clock is not worth rewriting all bans. */
#define STEP_LEAST_NS 2000000000

/* The maps tell what the clock was, unless a writer has been killed
 * before they could follow the store. */
int weir_bans_follow_clock(struct weir_bans *bans, struct weir_error *error)
{
    const struct weir_store_state *state = weir_store_state(bans->store);
    int64_t booted = weir_booted_ns();
    int64_t from = bans->maps.control ? bans->maps.control->booted : booted;
    int64_t known = from == state->step_from ? state->step_to : from;

    bans->booted = booted;
    if (llabs(booted - known) < STEP_LEAST_NS)
        return 0;

    int result = weir_store_step(bans->store, from, known, booted, error);

    if (result < 0)
        return result;
    weir_log(WEIR_LOG_NOTICE, "the clock was set by %+.0f s; bans keep their remaining time",
             (double)(booted - known) / 1e9);
    return weir_bans_keep_up(bans, error);
}

int weir_bans_open_store(struct weir_bans *bans, struct weir_error *error)
{
    bool moved = bans->store && weir_store_moved(bans->store);
    /* Another process may have replaced it since. */
    bool damaged = *bans->damage.text && bans->store && !moved;

    if (damaged)
        *error = bans->damage;
    *bans->damage.text = '\0';
    if (bans->store && !moved && !damaged)
        return 0;
    weir_store_close(bans->store);
    bans->store = NULL;
    bans->offered = false;

    int result = damaged ? -EUCLEAN : weir_store_open(bans->state_dir, &bans->store, error);

    if (result == -EUCLEAN &&
        !(result = weir_db_replace(bans->state_dir, &weir_store_format, bans, error)))
        result = weir_store_open(bans->state_dir, &bans->store, error);
    return result;
}

bool weir_bans_again(struct weir_bans *bans, int result, bool spend, int *tries,
                     const struct weir_error *error)
{
    if (result == -EUCLEAN) {
        bans->damage = *error;
        return !(*tries)++;
    }
    /* The failure led to a checkpoint, which may be enough. */
    if (result != -ENOSPC || !(*tries)++)
        return result == -ENOSPC;
    return spend && *tries < 2 * WEIR_RESERVE_SLICES && weir_reserve_spend(bans->state_dir);
}

int weir_bans_note(struct weir_bans *bans, int result, const struct weir_error *error)
{
    if (result != -EUCLEAN)
        return result;
    bans->damage = *error;
    return -EIO;
}
