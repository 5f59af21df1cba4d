/* SPDX-License-Identifier: GPL-2.0-only */
/* state-dir/bans.lock, which admits one writer of bans at a time. Its holder may be stopped, so the
 * daemon never waits for it without an end. */
#pragma once

#include "parts/ban/ban.h"

/* Returns a descriptor to close. A wait that has run out is not repeated until the lock is free. */
int weir_ban_lock_take(const char *state_dir, struct weir_lock_wait *wait,
                       struct weir_error *error);

/* Wakes the users of weir_bans_watch(). */
void weir_ban_lock_notify(int lock);
