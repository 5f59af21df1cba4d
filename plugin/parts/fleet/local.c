// SPDX-License-Identifier: GPL-2.0-only
/* From this node's bans to the registry. */
#include "parts/fleet/fleet.h"

#include <string.h>

/* How long the end of a ban that had none is remembered, for nodes that are away. */
#define TOMBSTONE_MS (30 * 86400000LL)

struct local_import {
    struct weir_fleet *fleet;
    struct weir_error *error;
};

static bool is_same(const struct weir_ban *one, const struct weir_ban *other)
{
    return one->expires == other->expires && !strcmp(one->ports, other->ports) &&
           !strcmp(one->protocols, other->protocols) && !strcmp(one->reason, other->reason);
}

static int64_t keep_superseded(const struct weir_fleet_record *old, int64_t now)
{
    return old->keep == WEIR_FOREVER ? now + TOMBSTONE_MS : old->keep;
}

/* Versions follow the clock where they can, so that they go on rising if the registry is lost. */
static int note_ban(const struct local_import *import, const struct weir_ban *ban,
                    const struct weir_fleet_record *old)
{
    int64_t now = weir_unix_ms();
    struct weir_fleet_record record = {*ban, 2 * WEIR_MAX(now, old ? old->rank / 2 + 1 : 0),
                                       ban->expires, true};

    if (old && old->mine && weir_record_is_live(old, now) && is_same(ban, &old->ban))
        return 0;
    if (old && ban->expires != WEIR_FOREVER)
        record.keep = WEIR_MAX(record.keep, keep_superseded(old, now));
    return weir_registry_put(import->fleet->registry, &record, WEIR_UNSENT, import->error);
}

static int note_lifting(const struct local_import *import, const struct weir_fleet_record *old)
{
    struct weir_fleet_record record = *old;

    if (!weir_record_is_live(old, weir_unix_ms()))
        return 0;
    record.rank++;
    record.keep = keep_superseded(old, weir_unix_ms());
    return weir_registry_put(import->fleet->registry, &record, WEIR_UNSENT, import->error);
}

/* A ban of another node that is gone was lifted here on purpose, which holds for all nodes. */
static int note(const struct weir_ban *ban, void *data)
{
    const struct local_import *import = data;
    const struct weir_fleet_settings *settings = &import->fleet->settings;
    bool gone = weir_ban_end(ban) <= weir_unix_ms(), local = !*ban->origin;
    struct weir_ban named = *ban;
    WEIR_RECORDS(old);

    if (local ? !weir_fleet_jails_have(&settings->publish, ban->jail) : !gone)
        return 0;
    named.origin = local ? settings->node : ban->origin;

    int result = weir_registry_get(import->fleet->registry, &named, &old, import->error);

    if (result < 0 || !gone)
        return result < 0 ? result : note_ban(import, &named, old.items);
    return old.count && old.items->mine == local ? note_lifting(import, old.items) : 0;
}

/* Each ban that is still here has been noted again since the loss. */
int weir_fleet_lift_lost(struct weir_fleet *fleet, const struct weir_fleet_record *record,
                         struct weir_error *error)
{
    struct weir_fleet_record own = *record;

    if (strcmp(record->ban.origin, fleet->settings.node) != 0 ||
        !weir_fleet_jails_have(&fleet->settings.publish, record->ban.jail))
        return 0;

    int result = weir_registry_is_salvaged(fleet->registry, error);

    own.mine = true;
    if (result > 0 && (result = note_lifting(&(struct local_import){fleet, error}, &own)) == 0)
        return 1;
    return result;
}

static int ignore(const struct weir_ban *ban, void *data)
{
    return 0;
}

static int lift_if_gone(const struct local_import *import, const struct weir_fleet_record *record)
{
    const struct weir_ban_filter filter = {
        .prefix = &record->ban.prefix, .jail = record->ban.jail, .origin = ""};
    const struct weir_fleet *fleet = import->fleet;
    bool shared = !strcmp(record->ban.origin, fleet->settings.node) &&
                  weir_fleet_jails_have(&fleet->settings.publish, record->ban.jail);
    int found = shared ? weir_bans_list(fleet->bans, &filter, ignore, NULL, import->error) : 0;

    return found ? WEIR_MIN(found, 0) : note_lifting(import, record);
}

static int reconcile_page(const struct local_import *import, const struct weir_fleet_records *page)
{
    int result = 0;

    for (size_t i = 0; !result && i < page->count; i++) {
        if (page->items[i].mine && weir_record_is_live(&page->items[i], weir_unix_ms()))
            result = lift_if_gone(import, &page->items[i]);
    }
    result = weir_registry_finish(import->fleet->registry, result, import->error);
    return result < 0 ? result : weir_fleet_enforce(import->fleet, page, import->error);
}

/* Compares everything, for when the changes are not all known or the settings are new. */
static int reconcile(struct local_import *import)
{
    struct weir_fleet *fleet = import->fleet;
    WEIR_RECORDS(page);
    int result = weir_bans_list(fleet->bans, &(struct weir_ban_filter){.origin = ""}, note, import,
                                import->error);

    result = weir_registry_finish(fleet->registry, WEIR_MIN(result, 0), import->error);
    for (bool more = true; !result && more; more = page.count) {
        const struct weir_ban first = {.jail = "", .origin = ""};
        struct weir_fleet_records next = {0};

        result = weir_registry_page(fleet->registry,
                                    page.count ? &page.items[page.count - 1].ban : &first, &next,
                                    import->error);
        weir_records_free(&page);
        page = next;
        if (!result)
            result = reconcile_page(import, &page);
    }
    return result < 0 ? result : weir_fleet_recount(fleet, import->error);
}

static int follow_clock(struct weir_fleet *fleet, struct weir_error *error)
{
    int64_t stepped_ms;
    int result = weir_bans_clock_steps(fleet->bans, &stepped_ms, error);

    if (!result)
        result = weir_registry_follow_clock(fleet->registry, stepped_ms, error);
    fleet->reconciled &= result == 0;
    return WEIR_MIN(result, 0);
}

int weir_fleet_note_changes(struct weir_fleet *fleet, struct weir_error *error)
{
    struct local_import import = {fleet, error};
    int64_t cursor = -1;
    int result = follow_clock(fleet, error);

    if (!result)
        result = weir_registry_cursor(fleet->registry, &cursor, error);
    if (!result)
        result = weir_bans_changes(fleet->bans, &cursor, note, &import, error);
    fleet->reconciled &= result > 0;
    if (result >= 0)
        result = weir_registry_set_cursor(fleet->registry, cursor, error);
    result = weir_registry_finish(fleet->registry, result, error);
    if (!result && !fleet->reconciled)
        result = reconcile(&import);
    fleet->reconciled = result == 0;
    return result;
}
