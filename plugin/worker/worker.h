/* SPDX-License-Identifier: GPL-2.0-only */
/* The unprivileged process that reads the sources and runs the filters. */
#pragma once

#include "parts/jail/wire.h"
#include "worker/source.h"

struct weir_source {
    struct weir_worker *worker;
    uint8_t kind;
    json_t *positions, *problems;
    const struct weir_source_reader *reader; /* NULL if no jail names the kind */
    void *self;
};

struct weir_worker {
    const struct weir_source_reader *const *readers;
    struct weir_jails jails;
    struct weir_sources configured;
    struct weir_source sources[WEIR_MAX_KINDS];
    struct weir_matching *matching;
    struct weir_shared_counters *counters;
    struct weir_bytes report; /* the records not yet sent */
    int reports;
    bool ending;
};

/* `weir jail-worker`, which only the daemon runs. There must be a reader for each kind. */
int weir_jail_worker_main(const struct weir_source_reader *const *readers);

/* Adds records to the report. If they cannot be kept the worker ends, and the next one resumes at
 * the saved positions. */
void weir_worker_report(struct weir_worker *worker, const void *records, size_t size);
void weir_worker_send(struct weir_worker *worker);
void weir_worker_die(const char *why) __attribute__((noreturn));

/* Compiles the filters and starts the threads. paused_at is from weir_pause_times. */
int weir_matching_start(struct weir_worker *worker, const json_t *paused_at,
                        struct weir_error *error);
