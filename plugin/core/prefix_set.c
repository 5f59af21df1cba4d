// SPDX-License-Identifier: GPL-2.0-only
#include "core/prefix_set.h"

#include <string.h>

static int compare(const void *one, const void *other)
{
    return memcmp(one, other, sizeof(struct weir_prefix));
}

void weir_prefix_set_sort(struct weir_prefix_set *set)
{
    struct weir_prefix *items = set->list.items;
    size_t kept = 0;

    if (items)
        qsort(items, set->list.count, sizeof(*items), compare);
    set->length_count = 0;
    for (size_t i = 0; items && i < set->list.count; i++) {
        if (!memchr(set->lengths, items[i].length, set->length_count))
            set->lengths[set->length_count++] = items[i].length;
        if (!kept || compare(&items[kept - 1], &items[i]) != 0)
            items[kept++] = items[i];
    }
    set->list.count = kept;
}

/* The first member that is not before the prefix, or NULL. */
static const struct weir_prefix *seek(const struct weir_prefix_set *set,
                                      const struct weir_prefix *prefix)
{
    size_t low = 0, high = set->list.count;

    while (low < high) {
        size_t middle = (low + high) / 2;

        if (compare(&set->list.items[middle], prefix) < 0)
            low = middle + 1;
        else
            high = middle;
    }
    return low < set->list.count ? &set->list.items[low] : NULL;
}

bool weir_prefix_set_has(const struct weir_prefix_set *set, const struct weir_prefix *prefix)
{
    const struct weir_prefix *found = seek(set, prefix);

    return found && compare(found, prefix) == 0;
}

const struct weir_prefix *weir_prefix_set_covering(const struct weir_prefix_set *set,
                                                   const struct weir_prefix *prefix)
{
    for (size_t i = 0; i < set->length_count; i++) {
        struct weir_prefix cut = *prefix;

        weir_prefix_cut(&cut, set->lengths[i]);

        const struct weir_prefix *found = seek(set, &cut);

        if (found && weir_prefix_covers(found, prefix))
            return found;
    }
    return NULL;
}

const struct weir_prefix *weir_prefix_set_within(const struct weir_prefix_set *set,
                                                 const struct weir_prefix *prefix)
{
    static const struct weir_prefix after_ipv4 = {.bytes[9] = 1};
    const struct weir_prefix *found = seek(set, prefix);

    /* IPv4 members sort in the midst of ::/79, which covers none of them. */
    if (found && weir_prefix_is_ipv4(found) && !weir_prefix_is_ipv4(prefix))
        found = seek(set, &after_ipv4);
    return found && weir_prefix_covers(prefix, found) ? found : NULL;
}

bool weir_prefix_set_overlaps(const struct weir_prefix_set *set, const struct weir_prefix *prefix)
{
    return weir_prefix_set_within(set, prefix) || weir_prefix_set_covering(set, prefix);
}
