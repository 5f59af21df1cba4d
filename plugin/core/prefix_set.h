/* SPDX-License-Identifier: GPL-2.0-only */
/* A sorted set of IPv4 and IPv6 prefixes, such as an allow list, with lookups in log time. */
#pragma once

#include "core/address.h"

struct weir_prefix_set {
    struct weir_prefixes list;
    uint8_t lengths[129]; /* the prefix lengths that occur in the list */
    size_t length_count;
};

/* Sorts the list and drops repeats. Lookups need this after every change of the list. */
void weir_prefix_set_sort(struct weir_prefix_set *set);

bool weir_prefix_set_has(const struct weir_prefix_set *set, const struct weir_prefix *prefix);

/* A member that covers the prefix, or NULL. */
const struct weir_prefix *weir_prefix_set_covering(const struct weir_prefix_set *set,
                                                   const struct weir_prefix *prefix);

/* A member that the prefix covers, or NULL. */
const struct weir_prefix *weir_prefix_set_within(const struct weir_prefix_set *set,
                                                 const struct weir_prefix *prefix);

/* Whether any member has an address in common with the prefix. */
bool weir_prefix_set_overlaps(const struct weir_prefix_set *set, const struct weir_prefix *prefix);
