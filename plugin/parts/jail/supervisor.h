/* SPDX-License-Identifier: GPL-2.0-only */
/* Keeps a worker running, serves its requests and passes its reports to the failure counter. */
#pragma once

#include "core/part.h"
#include "parts/jail/child.h"
#include "parts/jail/fd_broker.h"
#include "parts/jail/reports.h"

struct weir_supervisor {
    const struct weir_daemon *daemon;
    struct weir_failure_counter *counter;
    struct weir_jails jails; /* the sources' own copy, which a reload may leave in place */
    struct weir_sources sources;
    struct weir_fd_cache fd_cache;
    struct weir_child child;
    struct weir_reports reports;
    sd_event_source *on_request, *on_report, *retry, *watch;
    double started_at, delay;
    uint64_t restarts;
    struct weir_error down; /* why no worker runs */
};

int weir_supervisor_init(struct weir_supervisor *supervisor, const struct weir_daemon *daemon,
                         struct weir_failure_counter *counter, struct weir_error *error);
void weir_supervisor_free(struct weir_supervisor *supervisor);

/* Starts a worker with the daemon's settings, which the failure counter must have too, and waits
 * until its sources are open. After a failure it keeps trying. */
int weir_supervisor_start(struct weir_supervisor *supervisor, struct weir_error *error);

/* Waits until the worker has reported all that it had read. */
void weir_supervisor_stop(struct weir_supervisor *supervisor);
