// SPDX-License-Identifier: GPL-2.0-only
/* A set of ports stays in the kernel's map after its last ban has gone, until room is needed. */
#include "parts/ban/sync/handle.h"

#include <bpf/bpf.h>

struct scope_usage {
    uint64_t keys[WEIR_BAN_SCOPES];
    bool used[WEIR_BAN_SCOPES];
    size_t count;
};

static int compare(const void *one, const void *other)
{
    uint64_t a = *(const uint64_t *)one, b = *(const uint64_t *)other;

    return (a > b) - (a < b);
}

static int mark_used(const struct weir_ban *ban, void *data)
{
    struct scope_usage *usage = data;
    uint64_t key = weir_ban_scope_key(ban);
    const uint64_t *found = bsearch(&key, usage->keys, usage->count, sizeof(key), compare);

    if (found)
        usage->used[found - usage->keys] = true;
    return 0;
}

int weir_bans_prune_scopes(struct weir_bans *bans, struct weir_error *error)
{
    int map = bans->maps.fds[WEIR_PIN_SCOPES];
    struct scope_usage usage = {0};

    for (const uint64_t *last = NULL; usage.count < WEIR_BAN_SCOPES &&
                                      !bpf_map_get_next_key(map, last, &usage.keys[usage.count]);)
        last = &usage.keys[usage.count++];
    qsort(usage.keys, usage.count, sizeof(*usage.keys), compare);

    int result = weir_store_list(bans->store, &(struct weir_ban_filter){0}, NULL, 0, mark_used,
                                 &usage, error);

    for (size_t i = 0; !result && i < usage.count; i++) {
        if (!usage.used[i])
            bpf_map_delete_elem(map, &usage.keys[i]);
    }
    bans->maps.known_scope = 0;
    return result;
}
