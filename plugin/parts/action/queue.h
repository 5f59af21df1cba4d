/* SPDX-License-Identifier: GPL-2.0-only */
/* state-dir/actions.db: the events that wait for each action, and the bans whose end each has yet
 * to hear of. Both outlast the daemon, or a block that an action has made elsewhere would stay.
 * Changes begin a transaction, which weir_action_queue_finish() ends. */
#pragma once

#include "parts/ban/history.h"

struct weir_action_queue;

int weir_action_queue_open(const char *state_dir, struct weir_action_queue **queue,
                           struct weir_error *error);
void weir_action_queue_close(struct weir_action_queue *queue);
bool weir_action_queue_moved(struct weir_action_queue *queue);

/* Sets a damaged file aside. It must be closed, and error must describe the damage. */
int weir_action_queue_replace(const char *state_dir, struct weir_error *error);

/* Commits, unless result is an error. */
int weir_action_queue_finish(struct weir_action_queue *queue, int result, struct weir_error *error);

/* The id of the last entry of the history that was taken, or -1. */
int weir_action_queue_cursor(struct weir_action_queue *queue, int64_t *id,
                             struct weir_error *error);
int weir_action_queue_set_cursor(struct weir_action_queue *queue, int64_t id,
                                 struct weir_error *error);

/* Forgets the actions that are not in the list of names. */
int weir_action_queue_keep_only(struct weir_action_queue *queue, const json_t *names,
                                struct weir_error *error);

/* Forgets all actions and the cursor, in a file that is not open. Makes none. */
int weir_action_queue_clear(const char *state_dir, struct weir_error *error);

/* Events have rising ids. These take those of one action that follow an id, or lead up to it. */
int weir_action_queue_push(struct weir_action_queue *queue, const char *action, const json_t *event,
                           struct weir_error *error);
int weir_action_queue_count(struct weir_action_queue *queue, const char *action, int64_t after,
                            struct weir_error *error);
/* Returns 1, or 0 if there is none. */
int weir_action_queue_next(struct weir_action_queue *queue, const char *action, int64_t *id,
                           json_t **event, struct weir_error *error);
int weir_action_queue_drop(struct weir_action_queue *queue, const char *action, int64_t up_to,
                           struct weir_error *error);

/* A ban that an action was told of, and that is watched until it ends. */
struct weir_watched_ban {
    char action[WEIR_JAIL_SIZE], jail[WEIR_JAIL_SIZE];
    struct weir_prefix prefix;
};

/* A new one is due at once. */
int weir_action_queue_watch(struct weir_action_queue *queue, const struct weir_watched_ban *ban,
                            const json_t *event, struct weir_error *error);

/* Returns 1 and the ban's event, or 0 if it was not watched. */
int weir_action_queue_unwatch(struct weir_action_queue *queue, const struct weir_watched_ban *ban,
                              json_t **event, struct weir_error *error);

/* Whether the action watches the prefix in any jail. With NULL, whether anything is watched. */
int weir_action_queue_watches(struct weir_action_queue *queue, const struct weir_watched_ban *ban,
                              struct weir_error *error);

/* Gives a watched ban that is due to be looked up in the store. Returns 1, or 0 if none is. */
int weir_action_queue_due(struct weir_action_queue *queue, int64_t now,
                          struct weir_watched_ban *ban, struct weir_error *error);
int weir_action_queue_put_off(struct weir_action_queue *queue, const struct weir_watched_ban *ban,
                              int64_t until, struct weir_error *error);

/* Makes the bans of a prefix due, or all for NULL. */
int weir_action_queue_make_due(struct weir_action_queue *queue, const struct weir_prefix *prefix,
                               struct weir_error *error);
