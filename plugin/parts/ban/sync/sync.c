// SPDX-License-Identifier: GPL-2.0-only
/* Keeps the kernel in sync with the store. One remedy serves for a reboot, a killed writer, a new
 * program, a new capacity and a stale Bloom filter: fresh maps are filled, and then swapped in. */
#include "parts/ban/sync/interfaces.h"

#include "core/log.h"

#include <string.h>

/* Prefixes that may linger in the Bloom filter after their bans are gone. */
#define STALE_MAX 1000000
/* Most hosts never have more bans, and a table of this size stays in the cache. */
#define SMALL_CAPACITY 8192

bool weir_bans_in_sync(const struct weir_bans *bans)
{
    return bans->maps.control && bans->maps.control->token == weir_store_state(bans->store)->token;
}

void weir_bans_mark_synced(struct weir_bans *bans)
{
    bans->maps.control->token = weir_store_state(bans->store)->token;
}

void weir_bans_need_program_for(struct weir_bans *bans, const struct weir_ban *ban)
{
    if (ban->protocols && strcasestr(ban->protocols, WEIR_INCOMING) && weir_bans_in_sync(bans) &&
        !weir_maps_are_this_build(&bans->maps))
        bans->maps.control->token = 0;
}

struct filling {
    struct weir_store *store;
    struct weir_maps *maps;
    const struct weir_maps *old; /* whose counts are carried over */
    struct weir_prefix prefix;
    struct weir_chain chain;
    struct weir_error *error;
};

static int collect(const struct weir_ban *ban, void *data)
{
    struct filling *filling = data;
    struct weir_port_scope port_scope;

    if (weir_port_scope_parse(ban->ports, ban->protocols, &port_scope, filling->error) < 0)
        return weir_store_corrupt(filling->store, "a ban's ports make no sense", filling->error);
    weir_chain_add(&filling->chain, ban->jail, port_scope.key, weir_ban_end(ban));
    return weir_maps_put_scope(filling->maps, &port_scope, filling->error);
}

int weir_bans_sync_prefix(struct weir_bans *bans, const struct weir_prefix *prefix,
                          struct weir_chain *before, struct weir_error *error)
{
    struct filling filling = {.store = bans->store, .maps = &bans->maps, .error = error};
    int result = weir_store_list(bans->store, &(struct weir_ban_filter){.prefix = prefix}, NULL, 0,
                                 collect, &filling, error);

    weir_maps_get(&bans->maps, prefix, before);
    return result < 0 ? result : weir_maps_put(&bans->maps, prefix, &filling.chain, before, error);
}

static int put_collected(struct filling *filling)
{
    struct weir_chain old;

    old.count = 0;
    if (filling->old->control)
        weir_maps_get(filling->old, &filling->prefix, &old);
    weir_chain_inherit(&filling->chain, &old);
    old.count = 0;

    int result =
        weir_maps_put(filling->maps, &filling->prefix, &filling->chain, &old, filling->error);

    filling->chain.count = 0;
    return result;
}

static int fill_in(const struct weir_ban *ban, void *data)
{
    struct filling *filling = data;
    int result =
        memcmp(&ban->prefix, &filling->prefix, sizeof(ban->prefix)) ? put_collected(filling) : 0;

    filling->prefix = ban->prefix;
    return result < 0 ? result : collect(ban, filling);
}

/* A limit that was lowered evicts nothing. */
static uint32_t capacity_for(const struct weir_bans *bans, size_t more)
{
    size_t count = weir_store_state(bans->store)->count;

    return count + more <= SMALL_CAPACITY ? SMALL_CAPACITY : WEIR_MAX(bans->setup.capacity, count);
}

static int rebuild(struct weir_bans *bans, uint32_t capacity, struct weir_error *error)
{
    struct weir_maps fresh = {0};
    struct filling filling = {
        .store = bans->store, .maps = &fresh, .old = &bans->maps, .error = error};
    int result = weir_maps_create(&fresh, capacity, error);

    if (!result)
        weir_maps_set_clock(&fresh, bans->booted);
    if (result < 0 ||
        (result = weir_store_list(bans->store, &(struct weir_ban_filter){0}, NULL,
                                  weir_bans_now(bans), fill_in, &filling, error)) < 0 ||
        (result = put_collected(&filling)) < 0 ||
        (result = weir_maps_pin(&fresh, bans->folder, error)) < 0) {
        weir_maps_close(&fresh);
        return result;
    }
    fresh.control->earlier_drops = weir_maps_drops(&bans->maps);
    weir_maps_close(&bans->maps);
    bans->maps = fresh;
    bans->configured = false;
    return 0;
}

static bool are_usable(const struct weir_bans *bans, uint32_t capacity)
{
    const struct weir_ban_control *control = bans->maps.control;

    return weir_bans_in_sync(bans) && control->capacity >= capacity &&
           control->inserted <= (uint64_t)weir_store_state(bans->store)->count + STALE_MAX;
}

static int configure(struct weir_bans *bans, struct weir_error *error)
{
    struct weir_error why = {""};
    int result = weir_maps_put_allowed(&bans->maps, &bans->allowed, &bans->network.own, error);

    if (result < 0)
        return result;
    bans->attached = weir_bans_attach_all(bans, &why) > 0;
    if (!bans->attached && !*why.text)
        (void)weir_fail(&why, ENODEV, "the interfaces have gone");
    if (bans->attached && *why.text && strcmp(why.text, bans->last_error.text) != 0)
        weir_log(WEIR_LOG_WARNING, "bans do not cover every interface: %s", why.text);
    bans->last_error = why;
    bans->configured = true;
    return 0;
}

int weir_bans_read_network(struct weir_bans *bans, struct weir_error *error)
{
    bans->network.config = bans->settings.config;

    int result = weir_host_network_refresh(&bans->network, error);

    bans->configured &= result == 0;
    return WEIR_MIN(result, 0);
}

int weir_bans_sync(struct weir_bans *bans, size_t more, struct weir_error *error)
{
    uint32_t capacity = capacity_for(bans, more);
    int result = weir_bans_read_network(bans, error);

    if (!result && !are_usable(bans, capacity))
        result = rebuild(bans, capacity, error);
    if (!result && !bans->configured)
        result = configure(bans, error);
    if (result < 0)
        return result;
    weir_maps_set_clock(&bans->maps, bans->booted);
    weir_bans_mark_synced(bans);
    return 0;
}

int weir_bans_sync_if_loaded(struct weir_bans *bans, struct weir_error *error)
{
    return bans->maps.control || access(bans->folder, F_OK) == 0 ? weir_bans_sync(bans, 0, error)
                                                                 : 0;
}

int weir_bans_need_interface(const struct weir_bans *bans, struct weir_error *error)
{
    return bans->attached ? 0
                          : weir_fail(error, ENETDOWN, "bans are stored, but not enforced: %s",
                                      bans->last_error.text);
}
