// SPDX-License-Identifier: GPL-2.0-only
/* From other nodes' records to the registry. */
#include "parts/fleet/fleet.h"

/* Records that may be kept besides the bans: this node's own, and those of lifted bans. */
#define SPARE_RECORDS 2000000

static bool admit(struct weir_fleet *fleet, const struct weir_fleet_record *record,
                  const struct weir_fleet_record *old)
{
    int64_t now = weir_unix_ms();
    bool one_more =
        weir_record_is_live(record, now) && !(old && !old->mine && weir_record_is_live(old, now));
    const char *why = one_more ? weir_fleet_refusal(fleet, &record->ban) : NULL;

    if (!why && ((one_more && fleet->taken >= (int)fleet->settings.max_bans) ||
                 (!old && fleet->kept >= (int)fleet->settings.max_bans + SPARE_RECORDS))) {
        why = "this node has taken weir.fleet.max-bans";
        fleet->lacked_room = true;
    }
    if (why)
        weir_fleet_count_refusal(fleet, &record->ban, why);
    fleet->taken += one_more && !why;
    fleet->kept += !old && !why;
    return !why;
}

/* Another node has lifted the very ban that was made here. */
static int lift_own(struct weir_fleet *fleet, const struct weir_ban *ban, struct weir_error *error)
{
    const struct weir_ban_filter filter = {
        .prefix = &ban->prefix, .jail = ban->jail, .origin = "", .exact_jail = true};
    int result = weir_bans_remove(fleet->bans, &filter, 1, NULL, error);

    return WEIR_MIN(result, 0);
}

/* Whether this host's clock was set since it took the record. */
static bool was_mistimed(const struct weir_fleet_record *old,
                         const struct weir_fleet_record *record)
{
    return !old->mine && llabs(old->ban.expires - record->ban.expires) > WEIR_CLOCK_STEP_MS;
}

/* Returns 1 if the record is newer than what the registry had. */
static int merge_one(struct weir_fleet *fleet, const struct weir_fleet_record *record,
                     struct weir_error *error)
{
    bool followed = weir_fleet_jails_have(&fleet->settings.follow, record->ban.jail);
    WEIR_RECORDS(found);
    int result = weir_registry_get(fleet->registry, &record->ban, &found, error);
    const struct weir_fleet_record *old = found.items;

    if (!result && !old)
        result = weir_fleet_lift_lost(fleet, record, error);
    if (result || (old && old->rank > record->rank))
        return WEIR_MIN(result, 0);
    if (old && ((old->rank == record->rank && !was_mistimed(old, record)) || !followed))
        return weir_registry_mark(fleet->registry, &record->ban, WEIR_DELIVERED, error);
    if (!followed || !admit(fleet, record, old))
        return 0;
    if (old && old->mine && record->rank == old->rank + 1 && record->rank % 2)
        result = lift_own(fleet, &record->ban, error);
    if (!result)
        result = weir_registry_put(fleet->registry, record, WEIR_DELIVERED, error);
    fleet->report.received++;
    return result < 0 ? result : 1;
}

/* A batch may hold several versions of one ban, so the registry says which counts. */
static int merge_all(struct weir_fleet *fleet, const struct weir_fleet_records *records,
                     struct weir_fleet_records *newer, struct weir_error *error)
{
    WEIR_FREE bool *is_newer = calloc(records->count, sizeof(*is_newer));
    int result = is_newer ? 0 : weir_fail(error, ENOMEM, "out of memory");

    for (size_t i = 0; result >= 0 && i < records->count; i++)
        is_newer[i] = (result = merge_one(fleet, &records->items[i], error)) > 0;
    for (size_t i = 0; result >= 0 && i < records->count; i++) {
        if (is_newer[i])
            result = weir_registry_get(fleet->registry, &records->items[i].ban, newer, error);
    }
    return weir_registry_finish(fleet->registry, WEIR_MIN(result, 0), error);
}

int weir_fleet_merge(struct weir_fleet *fleet, const struct weir_fleet_records *records,
                     struct weir_error *error)
{
    WEIR_RECORDS(newer);

    if (!records->count)
        return 0;

    /* First, or a removal for an earlier version could pass for the lifting of a later one. */
    int result = weir_fleet_note_changes(fleet, error);

    /* The counts only ever err upwards, so they need to be exact only where they would refuse. */
    if (!result && fleet->taken + records->count > fleet->settings.max_bans &&
        weir_is_due(&fleet->recount_at, 1))
        result = weir_fleet_recount(fleet, error);
    if (!result)
        result = merge_all(fleet, records, &newer, error);
    if (!result)
        result = weir_fleet_enforce(fleet, &newer, error);
    fleet->reconciled &= result == 0;
    return result;
}
