// SPDX-License-Identifier: GPL-2.0-only
/* Writes bans and the allow list into open maps. */
#include "parts/ban/kernel/maps.h"

#include "core/text.h"

#include <bpf/bpf.h>
#include <string.h>
#include <sys/socket.h>

#define TRIES 50

static uint32_t jail_hash(const char *jail)
{
    return weir_hash(jail, strlen(jail));
}

static size_t find(const struct weir_chain *chain, uint32_t jail, uint64_t scope)
{
    size_t at = 0;

    while (at < chain->count &&
           (chain->entries[at].jail != jail || chain->entries[at].scope != scope))
        at++;
    return at;
}

bool weir_chain_add(struct weir_chain *chain, const char *jail, uint64_t scope, int64_t end_ms)
{
    struct weir_ban_entry entry = {
        .expires = WEIR_MIN(end_ms, INT64_MAX / WEIR_NS_PER_MS) * WEIR_NS_PER_MS,
        .scope = scope,
        .jail = jail_hash(jail),
    };
    size_t at = find(chain, entry.jail, scope);

    if (at == WEIR_BAN_CHAIN)
        return false;
    if (at == chain->count)
        chain->count++;
    else if (chain->entries[at].expires >= entry.expires)
        return true;
    for (; at && chain->entries[at - 1].expires < entry.expires; at--)
        chain->entries[at] = chain->entries[at - 1];
    chain->entries[at] = entry;
    return true;
}

/* The others' counts of drops start at 0, since weir_maps_put() adds those that they had. */
void weir_chain_remove(struct weir_chain *chain, const char *jail, uint64_t scope)
{
    size_t gone = find(chain, jail_hash(jail), scope), kept = 0;

    for (size_t i = 0; i < chain->count; i++) {
        chain->entries[kept] = chain->entries[i];
        chain->entries[kept].drops = 0;
        kept += i != gone;
    }
    chain->count = kept;
}

static uint64_t drops_of(const struct weir_chain *chain, uint32_t jail, uint64_t scope)
{
    size_t at = find(chain, jail, scope);

    return at < chain->count ? chain->entries[at].drops : 0;
}

void weir_chain_inherit(struct weir_chain *chain, const struct weir_chain *old)
{
    for (size_t i = 0; i < chain->count; i++)
        chain->entries[i].drops += drops_of(old, chain->entries[i].jail, chain->entries[i].scope);
}

bool weir_chain_has(const struct weir_chain *chain, const char *jail)
{
    for (size_t i = 0; i < chain->count; i++) {
        if (chain->entries[i].jail == jail_hash(jail))
            return true;
    }
    return false;
}

uint64_t weir_chain_drops(const struct weir_chain *chain, const char *jail, uint64_t scope)
{
    return drops_of(chain, jail_hash(jail), scope);
}

/* The kernel's allocator for maps does not wait for memory, and refills in the background. */
static int update(int map, const void *key, const void *value, struct weir_error *error)
{
    for (int tries = 1; bpf_map_update_elem(map, key, value, BPF_ANY) < 0; tries++) {
        if (errno != ENOMEM || tries == TRIES)
            return weir_fail_errno(error, "cannot write to the kernel's maps");
        usleep(1000);
    }
    return 0;
}

int weir_maps_put_scope(struct weir_maps *maps, const struct weir_port_scope *port_scope,
                        struct weir_error *error)
{
    if (!port_scope->key || port_scope->key == maps->known_scope)
        return 0;

    int result = update(maps->fds[WEIR_PIN_SCOPES], &port_scope->key, &port_scope->value, error);

    if (result == -E2BIG)
        return weir_fail(error, ENOSPC, "bans already use %d different sets of ports",
                         WEIR_BAN_SCOPES);
    maps->known_scope = result ? 0 : port_scope->key;
    return result;
}

static struct weir_ban_key key_of(const struct weir_prefix *prefix, size_t number)
{
    struct weir_ban_key key = {.length = prefix->length, .number = number};

    memcpy(key.address, prefix->bytes, sizeof(key.address));
    return key;
}

static uint64_t hash_of(const struct weir_prefix *prefix)
{
    return weir_ban_hash(WEIR_LOAD(uint64_t, prefix->bytes), WEIR_LOAD(uint64_t, prefix->bytes + 8),
                         prefix->length);
}

void weir_maps_get(const struct weir_maps *maps, const struct weir_prefix *prefix,
                   struct weir_chain *chain)
{
    uint64_t hash = hash_of(prefix);
    bool more = !(weir_ban_bits(hash) & ~maps->control->filter[weir_ban_word(hash)]);

    for (chain->count = 0; more && chain->count < WEIR_BAN_CHAIN; chain->count++) {
        struct weir_ban_key key = key_of(prefix, chain->count);

        if (bpf_map_lookup_elem(maps->fds[WEIR_PIN_BANS], &key, &chain->entries[chain->count]) < 0)
            break;
        more = chain->entries[chain->count].more;
    }
}

/* Adds the prefix to the Bloom filter, and its length to those that the program tries. */
static void add_to_filter(struct weir_ban_control *control, const struct weir_prefix *prefix)
{
    struct weir_ban_lengths *lengths = &control->lengths[weir_prefix_is_ipv4(prefix)];
    struct weir_prefix mask = {.length = 128};
    uint64_t hash = hash_of(prefix);

    control->filter[weir_ban_word(hash)] |= weir_ban_bits(hash);
    control->inserted++;
    for (size_t i = 0; i < lengths->count; i++) {
        if (lengths->items[i].length == prefix->length)
            return;
    }
    memset(mask.bytes, 0xff, sizeof(mask.bytes));
    weir_prefix_cut(&mask, prefix->length);
    memcpy(lengths->items[lengths->count].mask, mask.bytes, sizeof(mask.bytes));
    lengths->items[lengths->count].length = prefix->length;
    __atomic_add_fetch(&lengths->count, 1, __ATOMIC_RELEASE);
}

int weir_maps_put(struct weir_maps *maps, const struct weir_prefix *prefix,
                  struct weir_chain *chain, const struct weir_chain *before,
                  struct weir_error *error)
{
    int map = maps->fds[WEIR_PIN_BANS], result = 0;

    weir_chain_inherit(chain, before);
    for (size_t i = 0; !result && i < chain->count; i++) {
        /* In this order, an entry that moves along the chain is never missing from it. */
        size_t at = chain->count > before->count ? chain->count - 1 - i : i;
        struct weir_ban_entry *entry = &chain->entries[at];
        struct weir_ban_key key = key_of(prefix, at);

        entry->more = at + 1 < chain->count;
        result = update(map, &key, entry, error);
    }
    for (size_t at = chain->count; !result && at < before->count; at++) {
        struct weir_ban_key key = key_of(prefix, at);

        bpf_map_delete_elem(map, &key);
    }
    if (chain->count && !before->count)
        add_to_filter(maps->control, prefix);
    return result;
}

static int add_allowed(int map, const struct weir_prefix_set *set, struct weir_error *error)
{
    int result = 0;

    for (size_t i = 0; !result && i < set->list.count; i++) {
        const struct weir_prefix *prefix = &set->list.items[i];
        struct weir_ban_allowed key = {.bits = 32 + prefix->length,
                                       .ipv4 = weir_prefix_is_ipv4(prefix)};
        uint8_t yes = 1;

        memcpy(key.address, prefix->bytes, sizeof(key.address));
        result = update(map, &key, &yes, error);
    }
    return result;
}

static struct weir_prefix prefix_of(const struct weir_ban_allowed *key)
{
    struct weir_prefix prefix = weir_prefix_of(AF_INET6, key->address);

    prefix.length = key->bits - 32;
    return prefix;
}

bool weir_maps_allowed(const struct weir_maps *maps, struct weir_prefixes *list)
{
    struct weir_ban_allowed key;

    for (const void *last = NULL; !bpf_map_get_next_key(maps->fds[WEIR_PIN_ALLOW], last, &key);
         last = &key) {
        if (!WEIR_PUSH(*list, prefix_of(&key)))
            return false;
    }
    return true;
}

int weir_maps_put_allowed(struct weir_maps *maps, const struct weir_prefix_set *allowed,
                          const struct weir_prefix_set *own, struct weir_error *error)
{
    int map = maps->fds[WEIR_PIN_ALLOW];
    struct weir_ban_allowed key, next;
    int result = add_allowed(map, allowed, error);

    for (bool more = !bpf_map_get_next_key(map, NULL, &next); more;) {
        struct weir_prefix prefix = prefix_of(&next);

        key = next;
        more = !bpf_map_get_next_key(map, &key, &next);
        if (!weir_prefix_set_has(allowed, &prefix) && !weir_prefix_set_has(own, &prefix))
            bpf_map_delete_elem(map, &key);
    }
    return result < 0 ? result : add_allowed(map, own, error);
}
