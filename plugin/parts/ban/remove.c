// SPDX-License-Identifier: GPL-2.0-only
/* Removes bans, on request or because they have expired. */
#include "parts/ban/fail2ban.h"
#include "parts/ban/handle.h"

#include <string.h>

struct doomed {
    WEIR_VECTOR(struct weir_ban) bans;
    struct weir_error *error;
    const char *jail, *reason; /* NULL for any */
};

static void free_doomed(struct doomed *doomed)
{
    for (size_t i = 0; i < doomed->bans.count; i++)
        weir_ban_free_copy(&doomed->bans.items[i]);
    free(doomed->bans.items);
}

#define DOOMED __attribute__((cleanup(free_doomed))) struct doomed

static int doom(const struct weir_ban *ban, void *data)
{
    struct doomed *doomed = data;

    if ((doomed->jail && !weir_ban_jail_is_part_of(ban->jail, doomed->jail)) ||
        (doomed->reason && strcmp(ban->reason, doomed->reason) != 0))
        return 0;
    if (!WEIR_RESERVE(doomed->bans, doomed->bans.count + 1) ||
        !weir_ban_copy(&doomed->bans.items[doomed->bans.count], ban))
        return weir_fail(doomed->error, ENOMEM, "out of memory");
    return ++doomed->bans.count >= WEIR_BAN_BATCH;
}

static int lift(struct weir_bans *bans, struct weir_ban *list, size_t count,
                struct weir_error *error)
{
    struct weir_chain before = {0};
    int result = 0;

    for (size_t i = 0; !result && i < count; i++) {
        struct weir_ban *ban = &list[i];

        if (!i || memcmp(&ban->prefix, &ban[-1].prefix, sizeof(ban->prefix)) != 0)
            result = weir_bans_refresh(bans, &ban->prefix, &before, error);
        ban->drops = weir_chain_drops(&before, ban->jail, weir_ban_scope_key(ban));
    }
    if (!result)
        weir_bans_mark(bans);
    return result;
}

/* Returns how many there were. */
static int remove_all(struct weir_bans *bans, struct doomed *doomed, bool expired,
                      struct weir_error *error)
{
    struct weir_ban *items = doomed->bans.items;
    bool in_step = weir_bans_in_step(bans);
    size_t count = 0;
    int result = 0;

    for (size_t i = 0; result >= 0 && i < doomed->bans.count; i++) {
        /* Two filters may have picked the same ban. */
        if ((result = weir_store_delete(bans->store, &items[i], expired, error)) > 0) {
            struct weir_ban kept = items[i];

            items[i] = items[count];
            items[count++] = kept;
        }
    }
    if ((result = weir_store_finish(bans->store, result, error)) < 0)
        return result;
    if (in_step)
        result = lift(bans, items, count, error);
    for (size_t i = 0; i < count; i++)
        weir_ban_record(bans->eve, expired ? WEIR_BAN_EXPIRED : WEIR_BAN_REMOVED, &items[i]);
    return result < 0 ? result : (int)count;
}

int weir_bans_reclaim(struct weir_bans *bans, struct weir_error *error)
{
    DOOMED doomed = {.error = error};
    int result = weir_store_expired(bans->store, weir_bans_now(bans), doom, &doomed, error);

    return result < 0 || !doomed.bans.count ? result : remove_all(bans, &doomed, true, error);
}

int weir_bans_reclaim_all(struct weir_bans *bans, struct weir_error *error)
{
    int result;

    while ((result = weir_bans_reclaim(bans, error)) > 0)
        continue;
    return result == -ENOSPC ? 0 : result;
}

/* A filter, and a prefix within it. */
struct place {
    size_t index;
    struct weir_prefix from;
};

/* Removes one batch, and moves on to where the next begins. */
static int remove_some(struct weir_bans *bans, const struct weir_ban_filter *filters, size_t count,
                       struct place *place, bool *found, struct weir_error *error)
{
    WEIR_CLOSE int lock = weir_bans_lock(bans, error);
    DOOMED doomed = {.error = error};
    int result = lock < 0 ? lock : weir_bans_keep_up(bans, error);
    int64_t now = weir_bans_now(bans);

    /* fail2ban's unban comes when the ban has just expired, and must still leave a record. */
    if (!result)
        result = weir_bans_reclaim(bans, error);
    /* That must not use up the room that this needs. */
    result = lock >= 0 && result == -ENOSPC ? 0 : result;
    while (result >= 0 && place->index < count && doomed.bans.count < WEIR_BAN_BATCH) {
        size_t before = doomed.bans.count;
        struct weir_ban_filter filter = filters[place->index];

        /* The store would pass over the side jail. */
        doomed.jail = filter.jail;
        doomed.reason = filter.reason;
        filter.jail = filter.exact_jail ? filter.jail : NULL;
        result = weir_store_list(bans->store, &filter, &place->from, now, doom, &doomed, error);
        if (found)
            found[place->index] |= doomed.bans.count > before;
        if (doomed.bans.count < WEIR_BAN_BATCH) {
            place->from = (struct weir_prefix){0};
            place->index++;
        } else {
            place->from = doomed.bans.items[WEIR_BAN_BATCH - 1].prefix;
        }
    }
    if (doomed.bans.count)
        weir_bans_announce(lock);
    return result < 0 ? result : remove_all(bans, &doomed, false, error);
}

int weir_bans_remove(struct weir_bans *bans, const struct weir_ban_filter *filters, size_t count,
                     bool *found, struct weir_error *error)
{
    struct place place = {0};
    int removed = 0, tries = 0;

    while (place.index < count) {
        struct place next = place;
        int result = remove_some(bans, filters, count, &next, found, error);

        if (weir_bans_again(bans, result, true, &tries, error))
            continue;
        if (result < 0)
            return result;
        removed += result;
        place = next;
    }
    return removed;
}
