// SPDX-License-Identifier: GPL-2.0-only
/* From the registry to this node's bans, within the limits of weir.fleet. */
#include "parts/fleet/fleet.h"

#include "core/log.h"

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

void weir_fleet_count_refusal(struct weir_fleet *fleet, const struct weir_ban *ban, const char *why)
{
    char address[WEIR_PREFIX_SIZE];

    fleet->report.refused++;
    if (weir_is_due(&fleet->log_refusal_at, LOG_SECONDS))
        weir_log(WEIR_LOG_WARNING, "not taking %s from %s: %s",
                 weir_prefix_text(&ban->prefix, address), ban->origin, why);
}

const char *weir_fleet_refusal(struct weir_fleet *fleet, const struct weir_ban *ban)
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
    weir_fleet_count_refusal(work->fleet, ban, why);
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

static void plan(struct work *work, const struct weir_fleet_record *record)
{
    const struct weir_ban *ban = &record->ban;
    const char *why = weir_fleet_refusal(work->fleet, ban);

    if (!weir_record_is_live(record, weir_unix_ms()))
        plan_removal(work, ban, ban->origin);
    else if (why)
        refuse(work, ban, why);
    else if (!WEIR_PUSH(work->adds, *ban))
        work->result = weir_fail(work->error, ENOMEM, "out of memory");
}

int weir_fleet_enforce(struct weir_fleet *fleet, const struct weir_fleet_records *records,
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
