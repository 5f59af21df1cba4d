// SPDX-License-Identifier: GPL-2.0-only
#include "parts/ban/sync/selection.h"

#include "parts/ban/fail2ban.h"

#include <string.h>

void weir_ban_selection_free(struct weir_ban_selection *selection)
{
    for (size_t i = 0; i < selection->bans.count; i++)
        weir_ban_free_copy(&selection->bans.items[i]);
    free(selection->bans.items);
}

struct weir_ban_filter weir_ban_selection_narrow(struct weir_ban_selection *selection,
                                                 struct weir_ban_filter filter)
{
    selection->filter = filter;
    /* The store would pass over the side jail. */
    filter.jail = filter.exact_jail ? filter.jail : NULL;
    return filter;
}

bool weir_ban_selection_fits(const struct weir_ban_selection *selection, const struct weir_ban *ban)
{
    const struct weir_ban_filter *filter = &selection->filter;

    /* A ban from the future is an old one, on a machine that has booted with its clock behind. */
    if (filter->spare_since && ban->since >= filter->spare_since && ban->since <= weir_unix_ms())
        return false;
    return (!filter->only_endless || ban->expires == WEIR_FOREVER) &&
           (!filter->jail || weir_ban_jail_is_part_of(ban->jail, filter->jail)) &&
           (!filter->reason || !strcmp(ban->reason, filter->reason));
}

int weir_ban_select(const struct weir_ban *ban, void *data)
{
    struct weir_ban_selection *selection = data;

    if (!weir_ban_selection_fits(selection, ban))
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

int weir_bans_remove_selected(struct weir_bans *bans, struct weir_ban_selection *selection,
                              bool expired, struct weir_error *error)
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
