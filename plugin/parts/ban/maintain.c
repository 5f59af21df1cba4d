// SPDX-License-Identifier: GPL-2.0-only
/* API: keeps the stored bans enforced, at boot and on the daemon's timer. */
#include "parts/ban/sync/interfaces.h"

#include "core/db/reserve.h"

/* The integrity check of a store with more bans would hold up new ones. */
#define CHECKED_MAX 10000

static int maintain(struct weir_bans *bans, void *unused, struct weir_error *error)
{
    if (weir_bans_are_idle(bans))
        return 0;
    bans->configured &= !weir_bans_are_preempted(bans);

    int result = weir_bans_sync(bans, 0, error);

    if (!result)
        result = weir_bans_reclaim(bans, error);
    return result ? result : weir_bans_need_interface(bans, error);
}

int weir_bans_maintain(struct weir_bans *bans, struct weir_error *error)
{
    int result = weir_bans_with_lock(bans, WEIR_RETRY, maintain, NULL, error);

    return result >= 0 && weir_reserve_fill(bans->state_dir, error) < 0 ? -ENOSPC : result;
}

static int restore(struct weir_bans *bans, void *unused, struct weir_error *error)
{
    if (weir_bans_are_idle(bans))
        return 0;
    if (bans->maps.control && !weir_maps_are_this_build(&bans->maps))
        bans->maps.control->token = 0;
    bans->configured = false;

    int result = weir_bans_sync(bans, 0, error);

    if (!result)
        result = weir_bans_reclaim_all(bans, error);
    /* The check comes last, so that the bans are in force meanwhile. */
    if (!result && weir_store_state(bans->store)->count <= CHECKED_MAX)
        result = weir_store_check(bans->store, error);
    return result < 0 ? result : weir_bans_need_interface(bans, error);
}

int weir_bans_restore(struct weir_bans *bans, struct weir_error *error)
{
    return weir_bans_with_lock(bans, WEIR_RETRY_WITH_RESERVE, restore, NULL, error);
}
