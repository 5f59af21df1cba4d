// SPDX-License-Identifier: GPL-2.0-only
/* API: lists bans, and reports whether they are enforced. */
#include "parts/ban/sync/interfaces.h"

#include "core/db/reserve.h"
#include "core/text.h"
#include "parts/ban/list_state.h"

#include <string.h>

struct listing {
    struct weir_bans *bans;
    weir_ban_visitor *visit;
    void *data;
    int count;
};

static int visit_with_drops(const struct weir_ban *stored, void *data)
{
    struct listing *listing = data;
    struct weir_ban ban = *stored;
    struct weir_chain chain;

    if (listing->bans->maps.control) {
        weir_maps_get(&listing->bans->maps, &ban.prefix, &chain);
        ban.drops = weir_chain_drops(&chain, ban.jail, weir_ban_scope_key(&ban));
    }
    listing->count++;
    return listing->visit(&ban, listing->data);
}

static int sync_if_behind(struct weir_bans *bans, void *unused, struct weir_error *error)
{
    return !bans->maps.control || weir_bans_in_sync(bans) ? 0 : weir_bans_sync(bans, 0, error);
}

/* The lock is not held while visiting, so that a stalled reader of the list holds up no ban. */
static int catch_up(struct weir_bans *bans, struct weir_error *error)
{
    return weir_bans_with_lock(bans, WEIR_RETRY, sync_if_behind, NULL, error);
}

/* Some bans may have been visited already, so the listing cannot start over. */
static int finish(const struct listing *listing, int result, struct weir_error *error)
{
    if (result != -EUCLEAN)
        return result < 0 ? result : listing->count;
    weir_bans_defer_corruption(listing->bans, result, error);
    result = catch_up(listing->bans, error);
    return result < 0 ? result
                      : weir_fail(error, EAGAIN, "the store was replaced meanwhile; ask again");
}

int weir_bans_list(struct weir_bans *bans, const struct weir_ban_filter *filter,
                   weir_ban_visitor *visit, void *data, struct weir_error *error)
{
    struct listing listing = {.bans = bans, .visit = visit, .data = data};
    int result = catch_up(bans, error);

    if (!result)
        result = weir_store_list(bans->store, filter, NULL, weir_bans_now(bans), visit_with_drops,
                                 &listing, error);
    return finish(&listing, result, error);
}

int weir_bans_covering(struct weir_bans *bans, const struct weir_prefix *prefix,
                       weir_ban_visitor *visit, void *data, struct weir_error *error)
{
    struct listing listing = {.bans = bans, .visit = visit, .data = data};
    struct weir_prefix wider = *prefix;
    int widest = weir_prefix_is_ipv4(prefix) ? WEIR_IPV4_AT : 0;
    int result = catch_up(bans, error);

    for (int length = prefix->length; !result && length >= widest; length--) {
        weir_prefix_cut(&wider, length);
        result = weir_store_list(bans->store, &(struct weir_ban_filter){.prefix = &wider}, NULL,
                                 weir_bans_now(bans), visit_with_drops, &listing, error);
    }
    return finish(&listing, result, error);
}

const struct weir_prefix *weir_bans_exemption(struct weir_bans *bans,
                                              const struct weir_prefix *prefix)
{
    const struct weir_prefix *allowed = weir_prefix_set_covering(&bans->allowed, prefix);
    struct weir_error ignored;

    if (allowed || weir_bans_read_network(bans, &ignored) < 0)
        return allowed;
    return weir_prefix_set_covering(&bans->network.own, prefix);
}

/* Returns whether every ban blocks. why also says what is wrong even so. */
static bool check_enforcement(const struct weir_bans *bans, json_t *status, struct weir_reason *why)
{
    struct weir_reason leak = {0};

    if (weir_bans_are_idle(bans)) {
        json_array_append_new(json_object_get(status, "summary"),
                              json_string("attached  nowhere, since every jail is a dry run"));
        return true;
    }

    int blocking = weir_bans_describe_interfaces(bans, status, &leak, why);

    json_object_set_new(status, "partial", json_boolean(blocking && (leak.code || why->code)));
    if (leak.code)
        *why = leak;
    else if (!blocking && !why->code)
        weir_reason_set(why, "no-interface", "the interfaces have gone");
    else if (blocking && !weir_bans_in_sync(bans))
        weir_reason_set(why, "out-of-sync",
                        "the kernel's maps lag behind the store; run `weir ban restore`");
    return blocking && !leak.code && weir_bans_in_sync(bans);
}

static int read_status(struct weir_bans *bans, void *out, struct weir_error *error)
{
    struct weir_reason why = {0};
    struct weir_error full;
    int result = weir_bans_read_network(bans, error);

    if (result < 0)
        return result;

    json_int_t count = weir_store_state(bans->store)->count,
               drops = (json_int_t)weir_maps_drops(&bans->maps);
    json_t *status =
        json_pack("{s:[], s:{s:I, s:I, s:I, s:I}, s:[o]}", "interfaces", "counters", "bans", count,
                  "max_bans", (json_int_t)bans->setup.capacity, "allowed",
                  (json_int_t)bans->allowed.list.count, "dropped_packets", drops, "summary",
                  json_sprintf("bans      %lld of at most %u, with %lld packets dropped", count,
                               bans->setup.capacity, drops));

    bool enforced = check_enforcement(bans, status, &why);
    bool has_room = weir_reserve_fill(bans->state_dir, &full) >= 0;
    const char *unloaded = weir_lists_describe(bans->state_dir, &bans->settings, status);

    if (enforced && !has_room)
        weir_reason_set(&why, "disk-full", "new bans are refused: %s", full.text);
    if (unloaded && !why.code) {
        weir_reason_set(&why, "list", "the list %s could never be loaded", unloaded);
        json_object_set_new(status, "partial", json_true());
    }
    json_object_set_new(status, "enforced", json_boolean(enforced));
    json_object_set_new(status, "active", json_boolean(enforced && has_room));
    weir_reason_put(status, why.code, why.error.text);
    *(json_t **)out = status;
    return 0;
}

json_t *weir_bans_status(struct weir_bans *bans, struct weir_error *error)
{
    json_t *status = NULL;

    weir_bans_with_lock(bans, WEIR_NO_RETRY, read_status, (void *)&status, error);
    return status;
}
