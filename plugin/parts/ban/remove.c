// SPDX-License-Identifier: GPL-2.0-only
/* API: removes bans, on request or because they have expired. */
#include "core/log.h"
#include "parts/ban/sync/selection.h"

int weir_bans_reclaim(struct weir_bans *bans, struct weir_error *error)
{
    WEIR_BAN_SELECTION selection = {.error = error};
    int result =
        weir_store_expired(bans->store, weir_bans_now(bans), weir_ban_select, &selection, error);

    return result < 0 || !selection.bans.count
               ? result
               : weir_bans_remove_selected(bans, &selection, true, error);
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
    WEIR_BAN_SELECTION selection = {.error = error};
    int result = weir_bans_sync_if_loaded(bans, error);
    int64_t now = weir_bans_now(bans);

    /* fail2ban's unban comes when the ban has just expired, and must still leave a record. */
    if (!result)
        result = weir_bans_reclaim(bans, error);
    /* A disk too full to reclaim may still have room for the removal. */
    result = result == -ENOSPC ? 0 : result;
    while (result >= 0 && at.index < request->count && selection.bans.count < WEIR_BAN_BATCH) {
        size_t before = selection.bans.count;
        struct weir_ban_filter filter =
            weir_ban_selection_narrow(&selection, request->filters[at.index]);

        result = weir_store_list(bans->store, &filter, &at.from, now, weir_ban_select, &selection,
                                 error);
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
    if (result < 0 || (result = weir_bans_remove_selected(bans, &selection, false, error)) < 0)
        return result;
    request->removed += result;
    request->next = at;
    return at.index < request->count ? WEIR_NEXT_BATCH : request->removed;
}

int weir_bans_remove(struct weir_bans *bans, const struct weir_ban_filter *filters, size_t count,
                     bool *found, struct weir_error *error)
{
    struct remove_request request = {.filters = filters, .count = count, .found = found};
    int result =
        count ? weir_bans_with_lock(bans, WEIR_RETRY_WITH_RESERVE, remove_batch, &request, error)
              : 0;

    if (result != -ENOLCK || !bans->wait.lifts_anyway)
        return result;

    struct weir_error holder = *error, why;

    if ((result = weir_bans_queue_lifts(bans, filters, count, found, &why)) < 0)
        return weir_fail(error, -result,
                         "%s. Lifting without the lock failed: %s. `weir ban detach` ends all bans",
                         holder.text, why.text);
    if (result && weir_bans_with_lock(bans, WEIR_RETRY, NULL, NULL, &why) == -ENOLCK)
        weir_log(WEIR_LOG_WARNING, "lifted in the kernel; the store follows when the lock is free");
    return request.removed + result;
}
