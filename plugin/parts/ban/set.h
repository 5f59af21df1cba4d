/* SPDX-License-Identifier: GPL-2.0-only */
/* Prefixes in order, for lookups that stay quick in a long list. */
#pragma once

#include "core/address.h"

struct weir_set {
    struct weir_prefixes list;
    uint8_t lengths[129];
    size_t length_count;
};

/* Call it after adding to the list. It drops repeats. */
void weir_set_sort(struct weir_set *set);

bool weir_set_has(const struct weir_set *set, const struct weir_prefix *prefix);

/* A member that covers the prefix, or NULL. */
const struct weir_prefix *weir_set_around(const struct weir_set *set,
                                          const struct weir_prefix *prefix);

/* A single address of the set that the prefix covers, or NULL. */
const struct weir_prefix *weir_set_within(const struct weir_set *set,
                                          const struct weir_prefix *prefix);
