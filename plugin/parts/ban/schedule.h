/* SPDX-License-Identifier: GPL-2.0-only */
/* Runs `weir ban refresh` when a block list or the allow list is due. In processes of their own,
 * DNS, downloads and a million prefixes hold up nothing in the daemon. */
#pragma once

#include "parts/ban/settings.h"

struct weir_ban_schedule {
    const struct weir_settings *all;
    struct weir_ban_settings settings;
    struct weir_address_list spared;
    struct weir_address_set seen;
    pid_t allow_pid, list_pid; /* or 0 */
    size_t next_list;
    double resolve_at, lists_at; /* monotonic */
};

/* Takes new settings, which must outlast it. It leaves the processes that run. */
void weir_ban_schedule_take(struct weir_ban_schedule *schedule, const struct weir_settings *all);
void weir_ban_schedule_tick(struct weir_ban_schedule *schedule);
void weir_ban_schedule_stop(struct weir_ban_schedule *schedule);
