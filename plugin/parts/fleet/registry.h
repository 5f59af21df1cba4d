/* SPDX-License-Identifier: GPL-2.0-only */
/* state-dir/fleet.db: the latest record of each ban that this node shares or takes. It is also the
 * queue of what Redis still lacks. Changes count from the next weir_registry_finish(). */
#pragma once

#include "parts/fleet/record.h"

enum weir_delivery {
    WEIR_DELIVERED, /* Redis was seen to have it, or need not */
    WEIR_UNSENT,
    WEIR_SENT,
};

enum weir_registry_count {
    WEIR_ALL_RECORDS,
    WEIR_TAKEN,   /* live, and not made here */
    WEIR_PENDING, /* not delivered */
};

struct weir_registry;

int weir_registry_open(const char *state_dir, struct weir_registry **registry,
                       struct weir_error *error);
void weir_registry_close(struct weir_registry *registry);

/* Checks the file, and replaces it if it is corrupt. After a failure, only this and closing work.
 */
int weir_registry_reopen(struct weir_registry *registry, struct weir_error *error);

/* Commits, unless result is an error. */
int weir_registry_finish(struct weir_registry *registry, int result, struct weir_error *error);

/* These three add to found. The first finds the record with this key. */
int weir_registry_get(struct weir_registry *registry, const struct weir_ban *key,
                      struct weir_fleet_records *found, struct weir_error *error);
/* A batch of the records that follow this key. */
int weir_registry_page(struct weir_registry *registry, const struct weir_ban *after,
                       struct weir_fleet_records *found, struct weir_error *error);
/* A batch of unsent ones. */
int weir_registry_unsent(struct weir_registry *registry, bool only_mine,
                         struct weir_fleet_records *found, struct weir_error *error);

int weir_registry_put(struct weir_registry *registry, const struct weir_fleet_record *record,
                      enum weir_delivery delivery, struct weir_error *error);
int weir_registry_mark(struct weir_registry *registry, const struct weir_ban *key,
                       enum weir_delivery delivery, struct weir_error *error);
int weir_registry_delete(struct weir_registry *registry, const struct weir_ban *key,
                         struct weir_error *error);

/* Marks every record in this state as unsent. */
int weir_registry_resend(struct weir_registry *registry, enum weir_delivery delivery,
                         struct weir_error *error);

/* Deletes the records that are past their keep time. */
int weir_registry_sweep(struct weir_registry *registry, struct weir_error *error);

int weir_registry_count(struct weir_registry *registry, enum weir_registry_count which,
                        struct weir_error *error);

/* How far the changes of the bans' store have been read. */
int weir_registry_cursor(struct weir_registry *registry, int64_t *cursor, struct weir_error *error);
int weir_registry_set_cursor(struct weir_registry *registry, int64_t cursor,
                             struct weir_error *error);

/* Moves the records' times as weir_bans_clock_steps() says that the bans' have moved. Returns 1 if
 * so.
 */
int weir_registry_follow_clock(struct weir_registry *registry, int64_t stepped_ms,
                               struct weir_error *error);

/* Returns 1 from the replacing of a corrupt file until it is said to be whole again. */
int weir_registry_is_salvaged(struct weir_registry *registry, struct weir_error *error);
int weir_registry_set_whole(struct weir_registry *registry, struct weir_error *error);
