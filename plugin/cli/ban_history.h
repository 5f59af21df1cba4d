/* SPDX-License-Identifier: GPL-2.0-only */
/* What `weir ban check` shows from the history, and what `weir ban add` writes to it. */
#pragma once

#include "cli/ban.h"

/* The bans that have covered a prefix, the latest first. A failure is logged, and leaves it short.
 */
json_t *weir_ban_history_read(const struct weir_settings *settings,
                              const struct weir_prefix *prefix);

/* Takes a ban's own entry out of that list, and returns its lines. */
json_t *weir_ban_history_take_lines(json_t *history, const struct weir_ban *ban);

void weir_ban_history_print_lines(const json_t *lines);
void weir_ban_history_print(const json_t *history);

/* Adds those of the bans that were not refused. A failure is logged. */
void weir_ban_history_add(const struct weir_settings *settings, const struct weir_ban *bans,
                          const bool *refused, size_t count);
