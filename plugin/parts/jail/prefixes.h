/* SPDX-License-Identifier: GPL-2.0-only */
/* Lists of prefixes that are searched for each failure. */
#pragma once

#include "core/address.h"

/* Sorts the list, and drops each prefix that another covers. */
void weir_prefixes_order(struct weir_prefixes *list);

/* Whether an ordered list and a prefix have an address in common. */
bool weir_prefixes_meet(const struct weir_prefixes *list, const struct weir_prefix *prefix);

/* Makes an ordered list of this host's addresses, or leaves the list as it is. */
void weir_prefixes_of_host(struct weir_prefixes *list);
