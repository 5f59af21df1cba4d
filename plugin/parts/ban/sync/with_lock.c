// SPDX-License-Identifier: GPL-2.0-only
/* Runs each operation under the writers' lock, on a handle that is up to date, and recovers from a
 * step of the clock, a corrupt store or a full disk. */
#include "parts/ban/sync/handle.h"

#include "core/db/reserve.h"
#include "core/log.h"

/* A smaller step of the clock is not worth rewriting all bans. */
#define STEP_LEAST_NS 2000000000

/* If the clock was set, moves the bans' times so that each keeps its remaining time. The maps tell
 * what the clock was, unless a writer was killed before it could sync them. */
static int follow_clock(struct weir_bans *bans, struct weir_error *error)
{
    const struct weir_store_state *state = weir_store_state(bans->store);
    int64_t booted = weir_booted_ns();
    int64_t from = bans->maps.control ? bans->maps.control->booted : booted;
    int64_t known = from == state->step_from ? state->step_to : from;

    bans->booted = booted;
    if (llabs(booted - known) < STEP_LEAST_NS)
        return 0;

    int result = weir_store_shift_times(bans->store, from, known, booted, error);

    if (result < 0)
        return result;
    weir_log(WEIR_LOG_NOTICE, "the clock was set by %+.0f s; bans keep their remaining time",
             (double)(booted - known) / 1e9);
    return weir_bans_sync_if_loaded(bans, error);
}

/* Opens the store if it is not open, has moved or was found corrupt. */
static int open_store(struct weir_bans *bans, struct weir_error *error)
{
    bool moved = bans->store && weir_store_moved(bans->store);
    /* Another process may have replaced it since. */
    bool corrupt = *bans->corruption.text && bans->store && !moved;

    if (corrupt)
        *error = bans->corruption;
    *bans->corruption.text = '\0';
    if (bans->store && !moved && !corrupt)
        return 0;
    weir_store_close(bans->store);
    bans->store = NULL;
    bans->offered = false;

    int result = corrupt ? -EUCLEAN : weir_store_open(bans->state_dir, &bans->store, error);

    if (result == -EUCLEAN && !(result = weir_bans_salvage(bans, error)))
        result = weir_store_open(bans->state_dir, &bans->store, error);
    return result;
}

static int take_lock(struct weir_bans *bans, struct weir_error *error)
{
    const void *control = bans->maps.control;
    ino_t pin = bans->maps.pin.st_ino;
    int result;

    bans->lock = weir_ban_lock_take(bans->state_dir, &bans->wait, error);
    if (bans->lock < 0)
        return bans->lock;
    weir_maps_reopen(&bans->maps, bans->folder);
    /* Another process may have pruned the cached port scope. */
    bans->maps.known_scope = 0;
    bans->configured &= bans->maps.control == control && bans->maps.pin.st_ino == pin;
    if ((result = open_store(bans, error)) < 0 ||
        (result = weir_store_read_state(bans->store, error)) < 0 ||
        (result = weir_bans_read_stored_settings(bans, error)) < 0 ||
        (result = follow_clock(bans, error)) < 0)
        return result;
    if (!bans->offered && (result = weir_bans_adopt_settings(bans, error)) < 0)
        return result;
    weir_bans_follow_timed(bans);
    bans->offered = bans->adopted = true;
    return weir_bans_apply_queued_lifts(bans, error);
}

void weir_bans_unlock(struct weir_bans *bans)
{
    if (bans->lock >= 0)
        close(weir_take_fd(&bans->lock));
}

static bool should_retry(struct weir_bans *bans, int result, enum weir_retry retry, int *tries,
                         const struct weir_error *error)
{
    if (result == -EUCLEAN) {
        bans->corruption = *error;
        return !(*tries)++;
    }
    /* A write that finds the disk full leads to a checkpoint, which may free enough. */
    if (result != -ENOSPC || !(*tries)++)
        return result == -ENOSPC;
    return retry == WEIR_RETRY_WITH_RESERVE && *tries < 2 * WEIR_RESERVE_SLICES &&
           weir_reserve_spend(bans->state_dir);
}

/* The operation may have put back in the kernel what was lifted while it held the lock. */
static void catch_up(struct weir_bans *bans)
{
    struct weir_error error;

    if (!weir_bans_has_queued_lifts(bans))
        return;
    weir_bans_defer_corruption(bans, take_lock(bans, &error), &error);
    weir_bans_unlock(bans);
}

int weir_bans_with_lock(struct weir_bans *bans, enum weir_retry retry, weir_bans_operation *operate,
                        void *data, struct weir_error *error)
{
    int result, tries = 0;

    do {
        result = take_lock(bans, error);
        if (!result && operate)
            result = operate(bans, data, error);
        weir_bans_unlock(bans);
        if (retry == WEIR_NO_RETRY)
            return weir_bans_defer_corruption(bans, result, error);
    } while (result == WEIR_NEXT_BATCH || should_retry(bans, result, retry, &tries, error));
    if (result != -ENOLCK && result != -ECANCELED)
        catch_up(bans);
    return result;
}

int weir_bans_defer_corruption(struct weir_bans *bans, int result, const struct weir_error *error)
{
    if (result != -EUCLEAN)
        return result;
    bans->corruption = *error;
    return -EIO;
}
