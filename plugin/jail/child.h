/* SPDX-License-Identifier: GPL-2.0-only */
/* One worker process, as the daemon holds it. */
#pragma once

#include "jail/wire.h"

struct weir_child {
    pid_t pid; /* 0 if there is none */
    int requests, reports;
    struct weir_shared_counters *counters; /* outlive the process */
    int counters_fd;
};

int weir_child_init(struct weir_child *child, struct weir_error *error);
void weir_child_free(struct weir_child *child);

/* Runs this program anew, so that the worker has none of the daemon's memory or descriptors. */
int weir_child_spawn(struct weir_child *child, const json_t *setup, struct weir_error *error);

/* Kills it if it still runs, and says how it ended. */
void weir_child_reap(struct weir_child *child, struct weir_error *how);
