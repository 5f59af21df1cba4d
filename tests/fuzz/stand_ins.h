/* SPDX-License-Identifier: GPL-2.0-only */
/* What stands in for the worker around a source, and for the bans' store, which needs the kernel.
 */
#pragma once

#include "fuzz.h"

#include "parts/ban/ban.h"

extern struct worker {
    json_t *positions;
    size_t lines; /* that were delivered */
    bool damaged; /* a position was reported so */
} worker;

extern struct store {
    struct weir_ban *items;
    size_t count, room;
} store;

void put_ban(const struct weir_ban *ban);
struct weir_ban *find_ban(const struct weir_ban_filter *filter);
int remove_bans(const struct weir_ban_filter *filter);
