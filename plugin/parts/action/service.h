/* SPDX-License-Identifier: GPL-2.0-only */
/* The state of the daemon's action part. follow.c fills the queue, and run.c empties it. */
#pragma once

#include "core/part.h"
#include "parts/action/process.h"
#include "parts/action/queue.h"
#include "parts/action/settings.h"

/* An action takes its events one at a time, so that an unban never overtakes its ban. */
struct weir_action_state {
    struct weir_action_service *service;
    char name[WEIR_JAIL_SIZE];
    const struct weir_action *settings;
    struct weir_action_process process;
    json_t *event;           /* the one in hand, or NULL */
    int64_t taken, finished; /* the ids of that one, and of the last that is over */
    uint32_t tries, waiting; /* of the one in hand; events that are not over */
    double retry_at;         /* monotonic */
    json_int_t done, failed, retried, dropped;
    struct weir_error last_error; /* empty after a success */
    double next_warning, next_drop_warning;
};

struct weir_action_service {
    const struct weir_daemon *daemon;
    struct weir_actions settings;
    WEIR_VECTOR(struct weir_action_state *) actions;
    struct weir_action_queue *queue;
    bool queue_fits; /* it holds only these actions, and their counts of waiting events are right */
    struct weir_history history;
    struct weir_bans *bans;
    int64_t changes, booted_ns; /* the cursor in the store's changes; tells if the clock was set */
    sd_event_source *timer;
    struct weir_error trouble; /* why events cannot be queued */
};

/* The event of a ban, as docs/guide/actions.md describes it. */
json_t *weir_action_event(const struct weir_history_entry *entry, bool is_unban);

/* Queues the events of new bans, and of those that have ended. Returns 1 if more are to come. */
int weir_actions_follow(struct weir_action_service *service, struct weir_error *error);

/* Starts the action's next try, if it is time for one. */
int weir_action_advance(struct weir_action_state *action, struct weir_error *error);
