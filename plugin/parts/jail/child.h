/* SPDX-License-Identifier: GPL-2.0-only */
/* Spawns, watches and reaps the worker process. */
#pragma once

#include "parts/jail/wire.h"

#include <time.h>

struct weir_child {
    pid_t pid; /* 0 if there is none */
    int requests, reports;
    struct weir_shared_counters *counters; /* outlive the process */
    int counters_fd;
    struct timespec used; /* its CPU time at the last check */
    unsigned idle_checks;
};

/* The user, the group and the further groups that the worker gets, as a list. */
json_t *weir_identity_find(const struct weir_jails *jails, const struct weir_sources *sources,
                           struct weir_error *error);

int weir_child_init(struct weir_child *child, struct weir_error *error);
void weir_child_free(struct weir_child *child);

/* Runs this program anew, so that the worker has none of the daemon's memory or descriptors. */
int weir_child_spawn(struct weir_child *child, const json_t *setup, struct weir_error *error);

/* For how many calls in a row the worker has used no CPU time. A worker that was stopped, as by a
 * debugger, counts as running. */
unsigned weir_child_idle_checks(struct weir_child *child);

/* Kills the worker if it still runs, and says how it ended. */
void weir_child_reap(struct weir_child *child, struct weir_error *how);
