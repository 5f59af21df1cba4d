/* SPDX-License-Identifier: GPL-2.0-only */
/*
 * What the worker offers to the readers in adapters/sources, and what it asks of them. All readers
 * run on one thread, in one sd-event loop, and call these functions from that thread only.
 */
#pragma once

#include "parts/jail/sources/kind.h"

#include <jansson.h>
#include <systemd/sd-event.h>

#define WEIR_DAMAGED ".damaged"

struct weir_source; /* the worker's handle for one running reader */
struct weir_stream;

/* The unprivileged half of a kind of source. */
struct weir_source_reader {
    const struct weir_source_kind *kind;
    size_t size; /* of self, which the worker allocates zeroed and frees */

    /* settings is what the kind's configure read. A failure stops the daemon from starting, so
     * report with weir_source_problem what may pass by itself. */
    int (*start)(void *self, const void *settings, struct weir_source *source, sd_event *loop,
                 struct weir_error *error);

    /* Before an orderly exit: delivers what would else be lost, without waiting. May be NULL. */
    void (*drain)(void *self);

    void (*release)(void *self);
};

/* A receiver owns the descriptor. It may deliver, but may not call weir_source_open. */
typedef void weir_source_receiver(void *context, const char *name, int fd);

/* Has the daemon run the kind's open, and waits. Descriptors are received even if open fails. */
int weir_source_open(struct weir_source *source, uint64_t request, weir_source_receiver *receive,
                     void *context, struct weir_error *error);

/* The same for a request that yields one descriptor, which it returns. */
int weir_source_open_one(struct weir_source *source, uint64_t request, struct weir_error *error);

/* The values of the kind's counters, which outlive the worker. */
uint64_t *weir_source_counters(struct weir_source *source);

/* Adds one to a counter from first_own_counter on, for the kind and for that jail. */
void weir_source_count(struct weir_source *source, unsigned jail, size_t counter);

/* Logs a problem once, and shows it in status until the subject gets another, or NULL. */
void weir_source_problem(struct weir_source *source, const char *subject, const char *problem);

/* A stream is lines that belong in one order, such as a file's or a connection's. Multi-line
 * filters keep their state for each stream. NULL if memory ran out. Close streams in release. */
struct weir_stream *weir_stream_open(struct weir_source *source, const struct weir_jail_set *jails);
void weir_stream_close(struct weir_stream *stream);

struct weir_line {
    const char *text; /* any bytes, without the newline; it must not change during delivery */
    size_t length;    /* above WEIR_FILTER_MAX_LINE the line is counted as refused, and not read */
    int64_t time;     /* 0 if the text has its date, as in a log file; else Unix seconds */
};

enum weir_arrival {
    WEIR_LIVE,    /* failures count as now, whatever the writer's clock or time zone */
    WEIR_BACKLOG, /* written before the worker began: they count at their own time */
    WEIR_RESUMED, /* the same, but past a saved position, so that lines without a date count too */
    WEIR_FOUND,   /* in a file that is new or was truncated, and so perhaps copied there: they are
                     live only if their date is as far from now as that of the jail's live lines */
};

/* Says that stream may repeat the lines of earlier, which may be itself. Of the lines that it
 * delivers as WEIR_FOUND, those dated before earlier's last failure do not count. */
void weir_stream_may_repeat(struct weir_stream *stream, const struct weir_stream *earlier);

/* Matches the lines where they lie, on several threads if there are many, and then returns. Give it
 * hundreds or thousands at once, and go back to the loop after a megabyte or so. */
void weir_stream_deliver(struct weir_stream *stream, const struct weir_line *lines, size_t count,
                         enum weir_arrival arrival);

/* One failure, now, from a kind with gives_failures. The address has 4 bytes for AF_INET, else 16.
 * The reason is stored with a ban that follows. */
void weir_source_fail(struct weir_source *source, unsigned jail, int family, const void *address,
                      const char *reason);

/*
 * Positions: an object of short strings, as last saved under each name, by this worker or an
 * earlier one. What one event handler delivers and saves is stored as a whole or not at all, so
 * deliver and save in the same handler, and no line counts twice. NULL forgets a name. Begin each
 * value with the version of its form.
 */
const json_t *weir_source_positions(struct weir_source *source);
void weir_source_save(struct weir_source *source, const char *name, const char *position);

/* For a position that cannot be read: keeps it under the name with WEIR_DAMAGED added, and shows it
 * as the subject's problem. Go on at the end of the log, since any line before may have counted. */
void weir_source_damaged(struct weir_source *source, const char *name, const char *subject);
