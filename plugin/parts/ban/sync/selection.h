/* SPDX-License-Identifier: GPL-2.0-only */
/* A batch of bans that are to be removed. */
#pragma once

#include "parts/ban/sync/handle.h"

struct weir_ban_selection {
    WEIR_VECTOR(struct weir_ban) bans;
    struct weir_error *error;
    struct weir_ban_filter filter; /* the store picks by its prefix and origin */
};

void weir_ban_selection_free(struct weir_ban_selection *selection);

#define WEIR_BAN_SELECTION                                                                         \
    __attribute__((cleanup(weir_ban_selection_free))) struct weir_ban_selection

/* Sets the selection's filter, and returns the one for the store to pick by. */
struct weir_ban_filter weir_ban_selection_narrow(struct weir_ban_selection *selection,
                                                 struct weir_ban_filter filter);

bool weir_ban_selection_fits(const struct weir_ban_selection *selection,
                             const struct weir_ban *ban);

/* Copies a ban that fits. Returns 1 once the batch is full. */
weir_ban_visitor weir_ban_select;

/* Needs the lock. Returns how many of the bans there were. */
int weir_bans_remove_selected(struct weir_bans *bans, struct weir_ban_selection *selection,
                              bool expired, struct weir_error *error);
