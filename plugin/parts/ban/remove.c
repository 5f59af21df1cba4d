// SPDX-License-Identifier: GPL-2.0-only
/* API: removes bans, on request or because they have expired. */
#include "parts/ban/fail2ban.h"
#include "parts/ban/sync/handle.h"

#include <string.h>

struct ban_selection {
    WEIR_VECTOR(struct weir_ban) bans;
    struct weir_error *error;
    const char *jail, *reason; /* NULL for any */
};

static void free_selection(struct ban_selection *selection)
{
    for (size_t i = 0; i < selection->bans.count; i++)
        weir_ban_free_copy(&selection->bans.items[i]);
    free(selection->bans.items);
}

#define SELECTION __attribute__((cleanup(free_selection))) struct ban_selection

static int select_ban(const struct weir_ban *ban, void *data)
{
    struct ban_selection *selection = data;

    if ((selection->jail && !weir_ban_jail_is_part_of(ban->jail, selection->jail)) ||
        (selection->reason && strcmp(ban->reason, selection->reason) != 0))
        return 0;
    if (!WEIR_RESERVE(selection->bans, selection->bans.count + 1) ||
        !weir_ban_copy(&selection->bans.items[selection->bans.count], ban))
        return weir_fail(selection->error, ENOMEM, "out of memory");
    return ++selection->bans.count >= WEIR_BAN_BATCH;
}

static int lift(struct weir_bans *bans, struct weir_ban *list, size_t count,
                struct weir_error *error)
{
    struct weir_chain before = {0};
    int result = 0;

    for (size_t i = 0; !result && i < count; i++) {
        struct weir_ban *ban = &list[i];

        if (!i || memcmp(&ban->prefix, &ban[-1].prefix, sizeof(ban->prefix)) != 0)
            result = weir_bans_sync_prefix(bans, &ban->prefix, &before, error);
        ban->drops = weir_chain_drops(&before, ban->jail, weir_ban_scope_key(ban));
    }
    if (!result)
        weir_bans_mark_synced(bans);
    return result;
}

/* Returns how many there were. */
static int remove_all(struct weir_bans *bans, struct ban_selection *selection, bool expired,
                      struct weir_error *error)
{
    struct weir_ban *items = selection->bans.items;
    bool in_sync = weir_bans_in_sync(bans);
    size_t count = 0;
    int result = 0;

    for (size_t i = 0; result >= 0 && i < selection->bans.count; i++) {
        /* Two filters may have picked the same ban. */
        if ((result = weir_store_delete(bans->store, &items[i], expired, error)) > 0) {
            struct weir_ban kept = items[i];

            items[i] = items[count];
            items[count++] = kept;
        }
    }
    if ((result = weir_store_finish(bans->store, result, error)) < 0)
        return result;
    if (in_sync)
        result = lift(bans, items, count, error);
    for (size_t i = 0; i < count; i++)
        weir_ban_record(bans->eve, expired ? WEIR_BAN_EXPIRED : WEIR_BAN_REMOVED, &items[i]);
    return result < 0 ? result : (int)count;
}

int weir_bans_reclaim(struct weir_bans *bans, struct weir_error *error)
{
    SELECTION selection = {.error = error};
    int result =
        weir_store_expired(bans->store, weir_bans_now(bans), select_ban, &selection, error);

    return result < 0 || !selection.bans.count ? result : remove_all(bans, &selection, true, error);
}

int weir_bans_reclaim_all(struct weir_bans *bans, struct weir_error *error)
{
    int result;

    while ((result = weir_bans_reclaim(bans, error)) > 0)
        continue;
    return result == -ENOSPC ? 0 : result;
}

/* A filter, and a prefix within it. */
struct remove_position {
    size_t index;
    struct weir_prefix from;
};

struct remove_request {
    const struct weir_ban_filter *filters;
    size_t count;
    bool *found;
    struct remove_position next; /* where the next batch begins */
    int removed;
};

static int remove_batch(struct weir_bans *bans, void *data, struct weir_error *error)
{
    struct remove_request *request = data;
    struct remove_position at = request->next;
    SELECTION selection = {.error = error};
    int result = weir_bans_sync_if_loaded(bans, error);
    int64_t now = weir_bans_now(bans);

    /* fail2ban's unban comes when the ban has just expired, and must still leave a record. */
    if (!result)
        result = weir_bans_reclaim(bans, error);
    /* A disk too full to reclaim may still have room for the removal. */
    result = result == -ENOSPC ? 0 : result;
    while (result >= 0 && at.index < request->count && selection.bans.count < WEIR_BAN_BATCH) {
        size_t before = selection.bans.count;
        struct weir_ban_filter filter = request->filters[at.index];

        /* The store would pass over the side jail. */
        selection.jail = filter.jail;
        selection.reason = filter.reason;
        filter.jail = filter.exact_jail ? filter.jail : NULL;
        result =
            weir_store_list(bans->store, &filter, &at.from, now, select_ban, &selection, error);
        if (request->found)
            request->found[at.index] |= selection.bans.count > before;
        if (selection.bans.count < WEIR_BAN_BATCH) {
            at.from = (struct weir_prefix){0};
            at.index++;
        } else {
            at.from = selection.bans.items[WEIR_BAN_BATCH - 1].prefix;
        }
    }
    if (selection.bans.count)
        weir_ban_lock_notify(bans->lock);
    if (result < 0 || (result = remove_all(bans, &selection, false, error)) < 0)
        return result;
    request->removed += result;
    request->next = at;
    return at.index < request->count ? WEIR_NEXT_BATCH : request->removed;
}

int weir_bans_remove(struct weir_bans *bans, const struct weir_ban_filter *filters, size_t count,
                     bool *found, struct weir_error *error)
{
    struct remove_request request = {.filters = filters, .count = count, .found = found};

    return count ? weir_bans_with_lock(bans, WEIR_RETRY_WITH_RESERVE, remove_batch, &request, error)
                 : 0;
}
