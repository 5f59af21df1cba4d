// SPDX-License-Identifier: GPL-2.0-only
/* From other nodes' records to the registry and this node's bans. */
#include "parts/fleet/fleet.h"

#include "core/log.h"

#include <string.h>

/* Records that may be kept besides the bans: this node's own, and those of lifted bans. */
#define SPARE_RECORDS 2000000
#define LOG_SECONDS 60

int weir_fleet_recount(struct weir_fleet *fleet, struct weir_error *error)
{
    int taken = weir_registry_count(fleet->registry, WEIR_TAKEN, error);
    int kept = taken < 0 ? taken : weir_registry_count(fleet->registry, WEIR_ALL_RECORDS, error);

    if (kept < 0)
        return kept;
    fleet->taken = taken;
    fleet->kept = kept;
    return 0;
}

static void count_refusal(struct weir_fleet *fleet, const struct weir_ban *ban, const char *why)
{
    char address[WEIR_PREFIX_SIZE];

    fleet->report.refused++;
    if (weir_is_due(&fleet->log_refusal_at, LOG_SECONDS))
        weir_log(WEIR_LOG_WARNING, "not taking %s from %s: %s",
                 weir_prefix_text(&ban->prefix, address), ban->origin, why);
}

static const char *beyond_limits(struct weir_fleet *fleet, const struct weir_ban *ban)
{
    const struct weir_fleet_settings *settings = &fleet->settings;

    if (weir_bans_exemption(fleet->bans, &ban->prefix))
        return "it is on the allow list, or this host's own";
    if (weir_prefix_covers(&ban->prefix, &fleet->redis_address))
        return "it covers Redis, so its lifting could never arrive";
    if (!weir_fleet_jails_have(&settings->follow, ban->jail))
        return "its jail is not in weir.fleet.follow";
    if (weir_prefix_is_ipv4(&ban->prefix))
        return ban->prefix.length < WEIR_IPV4_AT + settings->widest_ipv4
                   ? "it is wider than weir.fleet.widest-ipv4"
                   : NULL;
    return ban->prefix.length < settings->widest_ipv6 ? "it is wider than weir.fleet.widest-ipv6"
                                                      : NULL;
}

struct work {
    struct weir_fleet *fleet;
    WEIR_VECTOR(struct weir_ban) adds;
    WEIR_VECTOR(struct weir_ban_filter) removals;
    struct weir_error *error;
    int result;
};

static void plan_removal(struct work *work, const struct weir_ban *ban, const char *origin)
{
    const struct weir_ban_filter filter = {
        .prefix = &ban->prefix, .jail = ban->jail, .origin = origin, .exact_jail = true};

    if (!WEIR_PUSH(work->removals, filter))
        work->result = weir_fail(work->error, ENOMEM, "out of memory");
}

/* With its record gone, the removal of an older version is not taken for a lifting. */
static void refuse(struct work *work, const struct weir_ban *ban, const char *why)
{
    count_refusal(work->fleet, ban, why);
    plan_removal(work, ban, ban->origin);
    if (!work->result)
        work->result = weir_registry_delete(work->fleet->registry, ban, work->error);
}

static void on_refusal(size_t index, int code, const char *why, void *data)
{
    struct work *work = data;

    work->fleet->lacked_room |= code == -ENOSPC;
    refuse(work, &work->adds.items[index], why);
}

static void plan(struct work *work, const struct weir_record *record)
{
    const struct weir_ban *ban = &record->ban;
    const char *why = beyond_limits(work->fleet, ban);

    if (!weir_record_is_live(record, weir_unix_ms()))
        plan_removal(work, ban, ban->origin);
    else if (why)
        refuse(work, ban, why);
    else if (!WEIR_PUSH(work->adds, *ban))
        work->result = weir_fail(work->error, ENOMEM, "out of memory");
}

int weir_fleet_enforce(struct weir_fleet *fleet, const struct weir_records *records,
                       struct weir_error *error)
{
    struct work work = {.fleet = fleet, .error = error};
    int result = 0;

    for (size_t i = 0; !work.result && i < records->count; i++) {
        if (!records->items[i].mine)
            plan(&work, &records->items[i]);
    }
    if (!work.result && work.adds.count)
        result =
            weir_bans_add(fleet->bans, work.adds.items, work.adds.count, on_refusal, &work, error);
    /* The ban part reports a lack of interfaces. */
    result = result == -ENETDOWN ? 0 : WEIR_MIN(result, 0);
    result = weir_registry_finish(fleet->registry, result ? result : work.result, error);
    if (!result)
        result =
            weir_bans_remove(fleet->bans, work.removals.items, work.removals.count, NULL, error);
    free(work.adds.items);
    free(work.removals.items);
    return WEIR_MIN(result, 0);
}

static bool admit(struct weir_fleet *fleet, const struct weir_record *record,
                  const struct weir_record *old)
{
    int64_t now = weir_unix_ms();
    bool one_more =
        weir_record_is_live(record, now) && !(old && !old->mine && weir_record_is_live(old, now));
    const char *why = one_more ? beyond_limits(fleet, &record->ban) : NULL;

    if (!why && ((one_more && fleet->taken >= (int)fleet->settings.max_bans) ||
                 (!old && fleet->kept >= (int)fleet->settings.max_bans + SPARE_RECORDS))) {
        why = "this node has taken weir.fleet.max-bans";
        fleet->lacked_room = true;
    }
    if (why)
        count_refusal(fleet, &record->ban, why);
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
static bool was_mistimed(const struct weir_record *old, const struct weir_record *record)
{
    return !old->mine && llabs(old->ban.expires - record->ban.expires) > WEIR_CLOCK_STEP_MS;
}

/* Returns 1 if the record is news. */
static int merge_one(struct weir_fleet *fleet, const struct weir_record *record,
                     struct weir_error *error)
{
    bool followed = weir_fleet_jails_have(&fleet->settings.follow, record->ban.jail);
    WEIR_RECORDS(found);
    int result = weir_registry_get(fleet->registry, &record->ban, &found, error);
    const struct weir_record *old = found.items;

    if (!result && !old)
        result = weir_fleet_disown(fleet, record, error);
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
static int merge_all(struct weir_fleet *fleet, const struct weir_records *records,
                     struct weir_records *news, struct weir_error *error)
{
    WEIR_FREE bool *is_news = calloc(records->count, sizeof(*is_news));
    int result = is_news ? 0 : weir_fail(error, ENOMEM, "out of memory");

    for (size_t i = 0; result >= 0 && i < records->count; i++)
        is_news[i] = (result = merge_one(fleet, &records->items[i], error)) > 0;
    for (size_t i = 0; result >= 0 && i < records->count; i++) {
        if (is_news[i])
            result = weir_registry_get(fleet->registry, &records->items[i].ban, news, error);
    }
    return weir_registry_finish(fleet->registry, WEIR_MIN(result, 0), error);
}

int weir_fleet_merge(struct weir_fleet *fleet, const struct weir_records *records,
                     struct weir_error *error)
{
    WEIR_RECORDS(news);

    if (!records->count)
        return 0;

    /* First, or a removal for an earlier version could pass for the lifting of a later one. */
    int result = weir_fleet_note_changes(fleet, error);

    /* The counts only ever err upwards, so they need to be exact only where they would refuse. */
    if (!result && fleet->taken + records->count > fleet->settings.max_bans &&
        weir_is_due(&fleet->recount_at, 1))
        result = weir_fleet_recount(fleet, error);
    if (!result)
        result = merge_all(fleet, records, &news, error);
    if (!result)
        result = weir_fleet_enforce(fleet, &news, error);
    fleet->reconciled &= result == 0;
    return result;
}
