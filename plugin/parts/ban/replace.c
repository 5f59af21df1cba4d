// SPDX-License-Identifier: GPL-2.0-only
/* API: puts a block list in the place of its earlier version, by changing only what differs. */
#include "parts/ban/sync/handle.h"

#include "core/db/reserve.h"
#include "parts/sids.h"

#include <string.h>

/* Follows the sids of enum weir_ban_event. */
#define SID_REPLACED (WEIR_SID_BAN + 4)
/* Fresh maps are filled if more than one in so many bans changes, since that is faster. */
#define REBUILD_SHARE 4
#define IPV4(first, second, bits) {{[10] = 0xff, 0xff, (first), (second)}, WEIR_IPV4_AT + (bits)}

/* Made by walking the stored bans and the list together, both in the order of their prefixes. */
struct difference {
    const struct weir_bans *bans;
    struct weir_ban_list *list;
    struct weir_ban ban; /* as it is stored */
    size_t next;         /* of the list's prefixes */
    size_t live;         /* stored bans that have not expired */
    struct weir_prefixes added, changed, removed;
    int64_t now;
    struct weir_error *error;
};

static void free_difference(struct difference *difference)
{
    free(difference->added.items);
    free(difference->changed.items);
    free(difference->removed.items);
}

static int note(struct difference *difference, struct weir_prefixes *kind,
                const struct weir_prefix *prefix)
{
    return WEIR_PUSH(*kind, *prefix) ? 0 : weir_fail(difference->error, ENOMEM, "out of memory");
}

/* Lists with bogons, such as FireHOL's first, hold these whole. A ban of one would cut off the
 * site's other subnets, its VPN or its DHCP clients, of which the guards know nothing. */
static int check_local(const struct weir_ban *ban, struct weir_error *why)
{
    static const struct weir_prefix local[] = {
        IPV4(0, 0, 8),      IPV4(10, 0, 8),    IPV4(100, 64, 10),
        IPV4(169, 254, 16), IPV4(172, 16, 12), IPV4(192, 168, 16),
    };
    char text[WEIR_PREFIX_SIZE];

    for (size_t i = 0; !ban->force && i < WEIR_COUNT(local); i++) {
        struct weir_prefix block = local[i];

        weir_prefix_cut(&block, ban->prefix.length);
        if (!memcmp(&block, &ban->prefix, sizeof(block)))
            return weir_fail(why, EPERM,
                             "%s holds a whole private or local range, which needs --force",
                             weir_prefix_text(&ban->prefix, text));
    }
    return 0;
}

/* Takes the list's next prefix, unless it may not be banned. */
static bool take_next(struct difference *difference)
{
    struct weir_ban_list *list = difference->list;
    size_t index = difference->next++;
    struct weir_error why;

    difference->ban.prefix = list->prefixes->list.items[index];

    int code = weir_bans_check_protected(difference->bans, &difference->ban, &why);

    if (!code)
        code = check_local(&difference->ban, &why);
    if (code)
        list->refused(index, code, why.text, list->data);
    list->refusals += code != 0;
    list->count += !code;
    return !code;
}

/* Adds the list's prefixes that come before end, or all that are left if that is NULL. */
static int add_before(struct difference *difference, const struct weir_prefix *end)
{
    const struct weir_prefixes *wanted = &difference->list->prefixes->list;
    int result = 0;

    while (!result && difference->next < wanted->count &&
           (!end || memcmp(&wanted->items[difference->next], end, sizeof(*end)) < 0)) {
        if (take_next(difference))
            result = note(difference, &difference->added, &difference->ban.prefix);
    }
    return result;
}

static int compare(const struct weir_ban *stored, void *data)
{
    struct difference *difference = data;
    const struct weir_prefixes *wanted = &difference->list->prefixes->list;
    const struct weir_ban *ban = &difference->ban;
    int result = add_before(difference, &stored->prefix);

    difference->live += weir_ban_end(stored) > difference->now;
    if (result < 0)
        return result;
    if (difference->next == wanted->count ||
        memcmp(&wanted->items[difference->next], &stored->prefix, sizeof(stored->prefix)) != 0 ||
        !take_next(difference))
        return note(difference, &difference->removed, &stored->prefix);
    if (stored->expires == ban->expires && !strcmp(stored->ports, ban->ports) &&
        !strcmp(stored->protocols, ban->protocols) && !strcmp(stored->reason, ban->reason))
        return 0;
    return note(difference, &difference->changed, &stored->prefix);
}

static int check_size(const struct weir_bans *bans, const struct difference *difference,
                      struct weir_error *error)
{
    const struct weir_ban_list *list = difference->list;
    size_t total = weir_store_state(bans->store)->count + list->added - list->removed;

    if (!list->count)
        return weir_fail(error, ERANGE, "it has no prefix that can be banned");
    if (list->count * 100 < difference->live * (100 - list->max_shrink))
        return weir_fail(error, ERANGE,
                         "it has shrunk from %zu prefixes to %zu; if that is right, raise "
                         "max-shrink, which is %u%%",
                         difference->live, list->count, list->max_shrink);
    if (total > bans->setup.capacity && list->added > list->removed)
        return weir_fail(error, ERANGE, "it would make %zu bans; raise weir.ban.max-bans", total);
    return 0;
}

static int store(struct weir_bans *bans, struct difference *difference, struct weir_error *error)
{
    const struct weir_prefixes *kinds[] = {&difference->added, &difference->changed,
                                           &difference->removed};
    struct weir_ban *ban = &difference->ban;
    int result = 0;

    for (size_t kind = 0; kind < WEIR_COUNT(kinds); kind++) {
        for (size_t i = 0; result >= 0 && i < kinds[kind]->count; i++) {
            ban->prefix = kinds[kind]->items[i];
            result =
                kinds[kind] == &difference->removed
                    ? weir_store_delete(bans->store, ban, false, error)
                    : weir_store_put(bans->store, ban, kinds[kind] == &difference->added, error);
        }
    }
    return weir_store_finish(bans->store, result, error);
}

/* What is new goes in first, so an address that moves to another prefix never passes. */
static int enforce(struct weir_bans *bans, const struct difference *difference,
                   struct weir_error *error)
{
    const struct weir_prefixes *kinds[] = {&difference->added, &difference->changed,
                                           &difference->removed};
    size_t count = weir_store_state(bans->store)->count;
    size_t changes = kinds[0]->count + kinds[1]->count + kinds[2]->count;
    struct weir_chain before;
    int result = 0;

    if (count + difference->removed.count > bans->maps.control->capacity ||
        changes > WEIR_MAX(count / REBUILD_SHARE, WEIR_BAN_BATCH))
        return weir_bans_sync(bans, 0, error);
    for (size_t kind = 0; kind < WEIR_COUNT(kinds); kind++) {
        for (size_t i = 0; !result && i < kinds[kind]->count; i++)
            result = weir_bans_sync_prefix(bans, &kinds[kind]->items[i], &before, error);
    }
    if (!result)
        weir_bans_mark_synced(bans);
    return result;
}

static void record(struct weir_eve *eve, const struct weir_ban_list *list)
{
    char signature[WEIR_JAIL_SIZE + 32];

    snprintf(signature, sizeof(signature), "WEIR list replaced: %s", list->terms.jail);
    weir_eve_alert(eve, &(struct weir_alert){
                            .sid = SID_REPLACED,
                            .signature = signature,
                            .category = "Misc activity",
                            .severity = 3,
                            .metadata = json_pack(
                                "{s:s, s:s, s:I, s:I, s:I, s:I}", "weir_event", "replace", "jail",
                                list->terms.jail, "prefixes", (json_int_t)list->count, "added",
                                (json_int_t)list->added, "removed", (json_int_t)list->removed,
                                "refused", (json_int_t)list->refusals),
                        });
}

static int replace(struct weir_bans *bans, void *data, struct weir_error *error)
{
    struct weir_ban_list *list = data;
    __attribute__((cleanup(free_difference))) struct difference difference = {
        bans, list, list->terms, .now = weir_bans_now(bans), .error = error};
    const struct weir_ban_filter filter = {.jail = list->terms.jail, .origin = ""};
    struct weir_port_scope scope;
    int result = weir_port_scope_parse(list->terms.ports, list->terms.protocols, &scope, error);

    list->count = list->refusals = 0;
    difference.ban.ports = scope.ports;
    difference.ban.protocols = scope.protocols;
    difference.ban.origin = "";
    difference.ban.reason = WEIR_LIST_REASON;
    difference.ban.since = difference.now;
    weir_bans_need_program_for(bans, &list->terms);
    if (result < 0 || (result = weir_bans_sync(bans, 0, error)) < 0 ||
        (result = weir_store_list(bans->store, &filter, NULL, 0, compare, &difference, error)) <
            0 ||
        (result = add_before(&difference, NULL)) < 0)
        return result;
    list->added = difference.added.count;
    list->removed = difference.removed.count;
    if ((result = check_size(bans, &difference, error)) < 0)
        return result;
    if (!list->added && !list->removed && !difference.changed.count)
        return weir_bans_need_interface(bans, error);
    if ((result = weir_reserve_fill(bans->state_dir, error)) < 0 ||
        (result = weir_maps_put_scope(&bans->maps, &scope, error)) < 0 ||
        (result = store(bans, &difference, error)) < 0)
        return result;
    result = enforce(bans, &difference, error);
    weir_ban_lock_notify(bans->lock);
    weir_bans_unlock(bans);
    record(bans->eve, list);
    return result < 0 ? result : weir_bans_need_interface(bans, error);
}

int weir_bans_replace(struct weir_bans *bans, struct weir_ban_list *list, struct weir_error *error)
{
    int result = weir_bans_check_settings(bans, error);

    return result < 0 ? result : weir_bans_with_lock(bans, WEIR_RETRY, replace, list, error);
}
