// SPDX-License-Identifier: GPL-2.0-only
/* API: checks new bans, and stores and enforces those that pass. */
#include "parts/ban/fail2ban.h"
#include "parts/ban/sync/handle.h"

#include "core/db/reserve.h"
#include "core/text.h"

#include <string.h>

#define WIDEST_IPV4 8
#define WIDEST_IPV6 32
/* fail2ban rounds the time of a ban that it restores. */
#define SAME_TIME_MS 1000

struct outcome {
    bool stored;
    bool changed; /* a live ban, in place of adding one */
    bool alone;   /* the first for its prefix, so its chain is known without asking the store */
    uint64_t scope;
    bool side_jail; /* it went into the side jail */
};

static const char *or_empty(const char *text)
{
    return text ? text : "";
}

/* Gives the ban the form in which it is stored. Its ports and protocols point into port_scope. */
static int normalize(struct weir_ban *ban, int64_t now, struct weir_port_scope *port_scope,
                     struct weir_error *why)
{
    int result = weir_port_scope_parse(ban->ports, ban->protocols, port_scope, why);

    ban->ports = port_scope->ports;
    ban->protocols = port_scope->protocols;
    ban->origin = or_empty(ban->origin);
    ban->reason = or_empty(ban->reason);
    ban->since = ban->since ? ban->since : now;
    if (!weir_ban_is_name(ban->jail) || (*ban->origin && !weir_ban_is_name(ban->origin)))
        return weir_fail(why, EINVAL, WEIR_BAD_NAME);
    return result;
}

static int check_force(const struct weir_host_network *network, const struct weir_prefix *prefix,
                       struct weir_error *why)
{
    const struct {
        const struct weir_prefix_set *set;
        const char *name;
    } protected[] = {{&network->gateways, "the gateway"},
                     {&network->resolvers, "the resolver"},
                     {&network->own, "this host's address"}};
    bool ipv4 = weir_prefix_is_ipv4(prefix);
    char text[WEIR_PREFIX_SIZE], other[WEIR_PREFIX_SIZE];

    if (prefix->length < (ipv4 ? WEIR_IPV4_AT + WIDEST_IPV4 : WIDEST_IPV6))
        return weir_fail(why, EPERM, "%s is wider than /%d, which needs --force",
                         weir_prefix_text(prefix, text), ipv4 ? WIDEST_IPV4 : WIDEST_IPV6);
    for (size_t i = 0; i < WEIR_COUNT(protected); i++) {
        const struct weir_prefix *found = weir_prefix_set_within(protected[i].set, prefix);

        if (found)
            return weir_fail(why, EPERM, "%s covers %s %s, which needs --force",
                             weir_prefix_text(prefix, text), protected[i].name,
                             weir_prefix_text(found, other));
    }
    return 0;
}

void weir_bans_list_protected(struct weir_bans *bans, struct weir_prefixes *list)
{
    const struct weir_prefixes *protected[] = {&bans->network.gateways.list,
                                               &bans->network.resolvers.list};
    struct weir_error ignored;
    bool room = weir_bans_read_network(bans, &ignored) == 0;

    for (size_t i = 0; i < WEIR_COUNT(protected); i++) {
        for (size_t at = 0; room && at < protected[i]->count; at++)
            room = WEIR_PUSH(*list, protected[i]->items[at]);
    }
}

int weir_bans_check_protected(const struct weir_bans *bans, const struct weir_ban *ban,
                              struct weir_error *why)
{
    const struct weir_prefix *allowed = weir_prefix_set_covering(&bans->allowed, &ban->prefix);
    char text[WEIR_PREFIX_SIZE], other[WEIR_PREFIX_SIZE];

    if (weir_prefix_set_has(&bans->network.own, &ban->prefix))
        return weir_fail(why, EPERM, "%s is this host's own address",
                         weir_prefix_text(&ban->prefix, text));
    if (allowed)
        return weir_fail(why, EPERM, "%s is on the allow list, as %s",
                         weir_prefix_text(&ban->prefix, text), weir_prefix_text(allowed, other));
    return ban->force ? 0 : check_force(&bans->network, &ban->prefix, why);
}

/* What the store holds for a new ban's prefix. */
struct existing_bans {
    const struct weir_ban *ban;
    int64_t now;
    struct weir_chain others;
    bool exists, expired, same;
    bool conflict; /* the live ban is fail2ban's and the new one is not, or the other way round */
};

/* Only its start tells an endless ban from a killed fail2ban's. A restored one's is rounded. */
static bool is_new_ticket(const struct weir_ban *stored, const struct weir_ban *ban)
{
    return weir_ban_is_fail2bans(ban) && !*ban->origin &&
           llabs(stored->since - ban->since) >= (ban->since % 1000 ? 1 : SAME_TIME_MS);
}

static int compare_stored(const struct weir_ban *stored, void *data)
{
    struct existing_bans *found = data;
    const struct weir_ban *ban = found->ban;

    if (strcmp(stored->jail, ban->jail) != 0 || strcmp(stored->origin, ban->origin) != 0) {
        weir_chain_add(&found->others, stored->jail, weir_ban_scope_key(stored), 0);
        return 0;
    }
    found->exists = true;
    found->expired = weir_ban_end(stored) <= found->now;
    found->conflict = !found->expired && !*ban->origin &&
                      weir_ban_is_fail2bans(stored) != weir_ban_is_fail2bans(ban);
    found->same = !found->expired && !found->conflict && !is_new_ticket(stored, ban) &&
                  llabs(weir_ban_end(stored) - weir_ban_end(ban)) < SAME_TIME_MS &&
                  !strcmp(stored->ports, ban->ports) &&
                  !strcmp(stored->protocols, ban->protocols) &&
                  (!*ban->reason || !strncmp(stored->reason, ban->reason, WEIR_REASON_SIZE));
    return 0;
}

static int check_room(struct weir_bans *bans, struct existing_bans *found, bool *pruned,
                      const struct weir_port_scope *port_scope, struct weir_error *why)
{
    if (!found->exists && weir_store_state(bans->store)->count >= bans->setup.capacity)
        return weir_fail(why, ENOSPC, "the map is full, with %u bans; raise weir.ban.max-bans",
                         bans->setup.capacity);
    if (!weir_chain_add(&found->others, found->ban->jail, port_scope->key, 0))
        return weir_fail(why, ENOSPC, "one prefix can be in at most %d jails", WEIR_BAN_CHAIN);

    int result = weir_maps_put_scope(&bans->maps, port_scope, why);

    if (result != -ENOSPC || *pruned)
        return result;
    *pruned = true;
    result = weir_bans_prune_scopes(bans, why);
    return result < 0 ? result : weir_maps_put_scope(&bans->maps, port_scope, why);
}

struct batch {
    const struct weir_ban *list;
    size_t count;
    struct outcome *outcomes;
    int64_t now;
    weir_ban_refusal *refused;
    void *data;
    int accepted;
    bool pruned;
};

/* Returns 1, and stores nothing, if the ban is in conflict with another and may not take the
 * other's place. */
static int store_ban(struct weir_bans *bans, struct batch *batch, size_t index, struct weir_ban ban,
                     bool displace, struct weir_error *error)
{
    struct existing_bans found = {.ban = &ban, .now = batch->now};
    struct weir_port_scope port_scope;
    struct weir_error why;
    int code = normalize(&ban, batch->now, &port_scope, &why), result = 0;
    bool over = weir_ban_end(&ban) <= batch->now;

    if (!code && !over && !(code = weir_bans_check_protected(bans, &ban, &why)))
        result = weir_store_list(bans->store, &(struct weir_ban_filter){.prefix = &ban.prefix},
                                 NULL, 0, compare_stored, &found, error);

    bool alone = !found.exists && !found.others.count;
    bool changed = found.exists && !found.expired && !found.conflict;

    if (result >= 0 && found.conflict && !displace)
        return 1;
    if (ban.only_new && changed)
        code = weir_fail(&why, EEXIST, "it is banned already");
    if (!code && !over && !found.same)
        code = check_room(bans, &found, &batch->pruned, &port_scope, &why);
    if (code && batch->refused)
        batch->refused(index, code, why.text, batch->data);
    batch->accepted += !code;
    if (result < 0 || code || over || found.same)
        return result;
    batch->outcomes[index] = (struct outcome){true, changed, alone, port_scope.key, false};
    return weir_store_put(bans->store, &ban, !found.exists, error);
}

static int copy_stored(const struct weir_ban *stored, void *copy)
{
    return weir_ban_copy(copy, stored) ? 1 : -ENOMEM;
}

/* Copies fail2ban's ban into the side jail, if there is room, before a new ban takes its place. */
static int move_to_side_jail(struct weir_bans *bans, const struct batch *batch,
                             const struct weir_ban *ban, const char *side, struct weir_error *error)
{
    const struct weir_ban_filter filter = {.prefix = &ban->prefix, .jail = ban->jail, .origin = ""};
    struct weir_ban stored = {0};
    struct outcome outcome;
    struct batch own = {.outcomes = &outcome, .now = batch->now};
    int result = weir_store_list(bans->store, &filter, NULL, 0, copy_stored, &stored, error);
    struct weir_ban moved = stored;

    if (result < 0)
        return result == -ENOMEM ? weir_fail(error, ENOMEM, "out of memory") : result;
    moved.jail = side;
    moved.force = true;
    result = store_ban(bans, &own, 0, moved, true, error);
    weir_ban_free_copy(&stored);
    return result;
}

static int store_one(struct weir_bans *bans, struct batch *batch, size_t index,
                     struct weir_error *error)
{
    struct weir_ban ban = batch->list[index];
    char side[WEIR_JAIL_SIZE];
    int result = store_ban(bans, batch, index, ban, false, error);

    if (result <= 0)
        return result;
    if (!weir_ban_side_jail(ban.jail, side))
        return store_ban(bans, batch, index, ban, true, error);
    if (ban.reason && weir_ban_is_fail2bans(&ban)) {
        ban.jail = side;
        result = store_ban(bans, batch, index, ban, true, error);
        batch->outcomes[index].side_jail = true;
        return result;
    }
    result = move_to_side_jail(bans, batch, &ban, side, error);
    return result < 0 ? result : store_ban(bans, batch, index, ban, true, error);
}

static int store_all(struct weir_bans *bans, struct batch *batch, struct weir_error *error)
{
    int result = 0;

    for (size_t i = 0; !result && i < batch->count; i++)
        result = store_one(bans, batch, i, error);
    return weir_store_finish(bans->store, result, error);
}

static int enforce_alone(struct weir_maps *maps, const struct weir_ban *ban, uint64_t scope,
                         struct weir_error *error)
{
    struct weir_chain chain, none;

    chain.count = none.count = 0;
    weir_chain_add(&chain, ban->jail, scope, weir_ban_end(ban));
    return weir_maps_put(maps, &ban->prefix, &chain, &none, error);
}

static int enforce_all(struct weir_bans *bans, const struct batch *batch, struct weir_error *error)
{
    struct weir_chain before;
    int result = 0;

    for (size_t i = 0; !result && i < batch->count; i++) {
        const struct outcome *outcome = &batch->outcomes[i];

        if (outcome->alone)
            result = enforce_alone(&bans->maps, &batch->list[i], outcome->scope, error);
        else if (outcome->stored)
            result = weir_bans_sync_prefix(bans, &batch->list[i].prefix, &before, error);
    }
    if (!result)
        weir_bans_mark_synced(bans);
    return result;
}

static void record_all(struct weir_bans *bans, const struct batch *batch)
{
    for (size_t i = 0; i < batch->count; i++) {
        struct weir_ban ban = batch->list[i];
        struct weir_port_scope port_scope;
        struct weir_error ignored;
        char side[WEIR_JAIL_SIZE];

        if (batch->outcomes[i].side_jail && weir_ban_side_jail(ban.jail, side))
            ban.jail = side;
        if (batch->outcomes[i].stored && !ban.unrecorded &&
            normalize(&ban, batch->now, &port_scope, &ignored) == 0)
            weir_ban_record(bans->eve,
                            batch->outcomes[i].changed ? WEIR_BAN_CHANGED : WEIR_BAN_ADDED, &ban);
    }
}

static int make_room(struct weir_bans *bans, size_t count, struct weir_error *error)
{
    int result;

    do
        result = weir_bans_reclaim(bans, error);
    while (result > 0 &&
           weir_store_state(bans->store)->count + (int64_t)count > bans->setup.capacity);
    return WEIR_MIN(result, 0);
}

static int add(struct weir_bans *bans, void *request, struct weir_error *error)
{
    struct batch batch = *(const struct batch *)request;
    WEIR_FREE struct outcome *outcomes = calloc(batch.count + 1, sizeof(*outcomes));

    if (!outcomes)
        return weir_fail(error, ENOMEM, "out of memory");
    batch.outcomes = outcomes;
    batch.now = weir_bans_now(bans);

    for (size_t i = 0; i < batch.count; i++)
        weir_bans_need_program_for(bans, &batch.list[i]);

    int result = weir_bans_sync(bans, batch.count, error);

    /* New bans must not take the room that is kept for lifting one. */
    if (result < 0 || (result = weir_reserve_fill(bans->state_dir, error)) < 0 ||
        (result = make_room(bans, batch.count, error)) < 0 ||
        (result = store_all(bans, &batch, error)) < 0)
        return result;
    result = enforce_all(bans, &batch, error);
    weir_ban_lock_notify(bans->lock);
    /* Other writers need not wait for the records. */
    weir_bans_unlock(bans);
    record_all(bans, &batch);
    if (!result)
        result = weir_bans_need_interface(bans, error);
    return result < 0 ? result : batch.accepted;
}

int weir_bans_add(struct weir_bans *bans, const struct weir_ban *list, size_t count,
                  weir_ban_refusal *refused, void *data, struct weir_error *error)
{
    struct batch request = {.list = list, .count = count, .refused = refused, .data = data};
    int result = weir_bans_check_settings(bans, error);

    return result < 0 ? result : weir_bans_with_lock(bans, WEIR_RETRY, add, &request, error);
}
