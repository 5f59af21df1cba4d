/* SPDX-License-Identifier: GPL-2.0-only */
/* state-dir/bans.lock, which admits one writer of bans at a time. Its holder may be stopped, so the
 * daemon never waits for it without an end. */
#pragma once

#include "core/settings.h"

/* A lock that is held for so long is reported. */
#define WEIR_LOCK_LONG_SECONDS 2

struct weir_lock_wait {
    double seconds; /* after these it fails with ENOLCK; 0 waits for as long as it takes */
    int stop_fd;    /* if positive: once it is readable, the wait fails with ECANCELED */
    double since;   /* monotonic time from which the lock has been found taken, or 0 */
};

/* Returns a descriptor to close. A wait that has run out is not repeated until the lock is free. */
int weir_ban_lock_take(const char *state_dir, struct weir_lock_wait *wait,
                       struct weir_error *error);

/* weir_bans_open() for the daemon: each call on the handle waits for the lock only so. If the lock
 * is taken now, the first call that gets it finishes the opening. */
struct weir_bans;
int weir_bans_open_waiting(const struct weir_settings *settings, struct weir_lock_wait wait,
                           struct weir_bans **bans, struct weir_error *error);

/* Whether the handle's last tries have all found the lock taken, for at least so long. */
bool weir_bans_finds_lock_taken(const struct weir_bans *bans, double seconds);
