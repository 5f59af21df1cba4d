/* SPDX-License-Identifier: GPL-2.0-only */
/* The store of bans, state-dir/bans.db: the bans, a log of their changes, the allow list and the
 * settings in force. Writers must hold the lock of lock.h. */
#pragma once

#include "core/db/db.h"
#include "parts/ban/ban.h"
#include "parts/ban/settings.h"

struct weir_store_state {
    int64_t token;          /* new with each change */
    int64_t settings_token; /* new with each change of the setup or the allow list */
    int64_t count;          /* of bans, expired ones too */
    /* The latest step of the clock took the time of the boot from one value to the other. */
    int64_t step_from, step_to;
    int64_t stepped_ms; /* the sum of all steps */
};

struct weir_store;

int weir_store_open(const char *state_dir, struct weir_store **store, struct weir_error *error);
/* For listing only. It waits for no other process. */
int weir_store_open_to_read(const char *state_dir, struct weir_store **store,
                            struct weir_error *error);
void weir_store_close(struct weir_store *store);

extern const struct weir_db_format weir_store_format;

int weir_store_check(struct weir_store *store, struct weir_error *error);

/* Fails with EUCLEAN, for a row that makes no sense. */
int weir_store_corrupt(struct weir_store *store, const char *why, struct weir_error *error);

/* Whether the store's file was removed or replaced. */
bool weir_store_moved(struct weir_store *store);

/* Valid after weir_store_read_state(), and follows the changes made here. */
const struct weir_store_state *weir_store_state(const struct weir_store *store);
int weir_store_read_state(struct weir_store *store, struct weir_error *error);

/* Ends the transaction that the first change began: with a commit, unless result is an error. */
int weir_store_finish(struct weir_store *store, int result, struct weir_error *error);

/* The ban's texts must not be NULL. */
int weir_store_put(struct weir_store *store, const struct weir_ban *ban, bool is_new,
                   struct weir_error *error);

/* Returns 1 if the ban was there. */
int weir_store_delete(struct weir_store *store, const struct weir_ban *ban, bool expired,
                      struct weir_error *error);

/* Moves the bans' times along with the clock. The three are times of the boot: as the maps have
 * it, as the bans were last dated by, and as it is now. */
int weir_store_shift_times(struct weir_store *store, int64_t from, int64_t known, int64_t to,
                           struct weir_error *error);

/* These stop when visit returns other than 0, and pass on an error from it. */

/* The bans that expire after a time, from a prefix on if one is given. */
int weir_store_list(struct weir_store *store, const struct weir_ban_filter *filter,
                    const struct weir_prefix *from, int64_t after, weir_ban_visitor *visit,
                    void *data, struct weir_error *error);
int weir_store_expired(struct weir_store *store, int64_t now, weir_ban_visitor *visit, void *data,
                       struct weir_error *error);
int weir_store_changes(struct weir_store *store, int64_t *cursor, weir_ban_visitor *visit,
                       void *data, struct weir_error *error);

enum weir_allow_source {
    WEIR_ALLOW_SETTINGS = 1,
    WEIR_ALLOW_COMMAND = 2,
    WEIR_ALLOW_TIMED = 4, /* derived from WEIR_ALLOW_FILE */
};

/* Replaces the set's members with those from any of these sources. */
int weir_store_read_allowed(struct weir_store *store, int sources, struct weir_prefix_set *set,
                            struct weir_error *error);
int weir_store_allow(struct weir_store *store, const struct weir_prefix *prefix,
                     enum weir_allow_source source, bool allowed, struct weir_error *error);

int weir_store_read_setup(struct weir_store *store, struct weir_ban_setup *setup,
                          struct weir_error *error);
int weir_store_put_setup(struct weir_store *store, const struct weir_ban_setup *setup,
                         struct weir_error *error);
