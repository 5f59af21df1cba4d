/* SPDX-License-Identifier: GPL-2.0-only */
/* The fleet shares bans between hosts through Redis. This is the state of its thread, and the steps
 * between the ban store and the registry. Each section below calls only those after it. */
#pragma once

#include "parts/fleet/registry.h"
#include "parts/fleet/settings.h"

#include <pthread.h>

#define WEIR_CLOCK_STEP_MS 10000

struct weir_fleet_report {
    bool linked;
    struct weir_error last_error;
    const char *reason_code;       /* of that */
    struct weir_error write_error; /* of the last write, while its records are still unsent */
    double heard_at;               /* from Redis, by the monotonic clock */
    json_int_t lag_ms, pending, published, received, refused, malformed, catch_ups;
};

struct weir_fleet {
    struct weir_fleet_settings settings;
    struct weir_bans *bans;
    struct weir_registry *registry;
    struct weir_prefix redis_address; /* once it has been reached */
    int stop_fd, watch_fd;
    bool reconciled;  /* the registry and the bans' store agree */
    int taken, kept;  /* at least as many as there are such records */
    bool lacked_room; /* for some ban, since the last catch-up began */
    double recount_at, log_refusal_at;
    struct weir_fleet_report report;
    pthread_mutex_t lock; /* for the copy that the daemon's loop reads */
    struct weir_fleet_report shown;
};

/* thread.c */

/* The fleet's thread. Runs until stop_fd is readable. */
void *weir_fleet_run(void *fleet);

/* remote.c */

/* Brings records from Redis into the registry and the bans' store. */
int weir_fleet_merge(struct weir_fleet *fleet, const struct weir_fleet_records *records,
                     struct weir_error *error);

/* local.c */

/* Brings what changed in the bans' store into the registry. */
int weir_fleet_note_changes(struct weir_fleet *fleet, struct weir_error *error);

/* For a record from Redis that the registry lacks. If it is a ban of this node's that was lifted,
 * and whose record was lost with a corrupt file, notes the lifting and returns 1. */
int weir_fleet_lift_lost(struct weir_fleet *fleet, const struct weir_fleet_record *record,
                         struct weir_error *error);

/* enforce.c */

/* Makes the bans' store hold what these records of the registry say, within the limits. */
int weir_fleet_enforce(struct weir_fleet *fleet, const struct weir_fleet_records *records,
                       struct weir_error *error);

/* Why this node does not take the ban, or NULL if it does. */
const char *weir_fleet_refusal(struct weir_fleet *fleet, const struct weir_ban *ban);
void weir_fleet_count_refusal(struct weir_fleet *fleet, const struct weir_ban *ban,
                              const char *why);

/* Makes the counts taken and kept exact. */
int weir_fleet_recount(struct weir_fleet *fleet, struct weir_error *error);
