/* SPDX-License-Identifier: GPL-2.0-only */
/*
 * Where jails get their input. A kind of source lives in two processes, each of which configures
 * its own copy from the same settings:
 *
 *   the daemon (root)          configure, open, release
 *   the worker (unprivileged)  configure, start, drain, release
 *
 * The worker runs every kind on one thread, in one sd-event loop. It is replaced when it dies, and
 * when a reload changes a source, a filter or weir.log. A kind that no enabled jail names is left
 * alone.
 */
#pragma once

#include <jansson.h>
#include <systemd/sd-event.h>

#include "core/util.h"

struct weir_node;

#define WEIR_MAX_JAILS 256
#define WEIR_MAX_SOURCE_COUNTERS 32
#define WEIR_MAX_SOURCE_NAME 4096
#define WEIR_DAMAGED ".damaged"

/* The jails that read one stream, by their index. */
struct weir_jail_set {
    uint64_t bits[WEIR_MAX_JAILS / 64];
};

static inline void weir_jail_set_add(struct weir_jail_set *set, unsigned jail)
{
    set->bits[jail / 64] |= UINT64_C(1) << (jail % 64);
}

static inline bool weir_jail_set_has(const struct weir_jail_set *set, unsigned jail)
{
    return set->bits[jail / 64] >> (jail % 64) & 1;
}

/* An enabled jail that has the kind's key. */
struct weir_subscriber {
    unsigned jail;
    const char *name;
    const struct weir_node *value; /* under the kind's key; never `no`, which turns a key off */
};

/* The nodes and texts stay valid until release; this struct and its array do not. */
struct weir_source_setup {
    const struct weir_subscriber *subscribers;
    size_t count;
    const struct weir_node *shared; /* weir.log, or NULL */
    const char *run_dir;
};

struct weir_source;   /* a running kind, in the worker */
struct weir_fd_reply; /* the daemon's answer to a request */
struct weir_stream;

struct weir_source_kind {
    const char *key;                /* in a jail's mapping; also its name in status */
    const char *const *shared_keys; /* its keys in weir.log, ended by NULL; or NULL */
    const char *const *counters;    /* their names in status, ended by NULL; or NULL */
    const char *group;              /* a group that the worker joins for it, if it exists */
    bool gives_failures;            /* it gives failures, not lines, and so needs no filter */

    /* Reads the settings and touches nothing else. If it fails, release is called on any *self. */
    int (*configure)(void **self, const struct weir_source_setup *setup, struct weir_error *error);

    /* As root, answers weir_source_open, and must not hang. The request comes from the worker:
     * trust it with no more than a choice among what the settings name. */
    int (*open)(void *self, uint64_t request, struct weir_fd_reply *reply,
                struct weir_error *error);

    /* A failure stops the daemon from starting, so only warn of what may mend itself. */
    int (*start)(void *self, struct weir_source *source, sd_event *loop, struct weir_error *error);

    /* Before an orderly end: delivers what would else be lost, without waiting. May be NULL. */
    void (*drain)(void *self);

    void (*release)(void *self);
};

/* Ended by NULL. The program that links the jails defines it: see adapters/sources/kinds.c. */
extern const struct weir_source_kind *const weir_source_kinds[];

/* In the daemon, from open */

/* Gives the worker a descriptor under a name, and takes it over even if that fails. */
int weir_fd_reply_add(struct weir_fd_reply *reply, const char *name, int fd);

/*
 * The same, but the daemon holds a copy, so that a socket keeps its queue while the worker is
 * replaced. The copy is closed, and a UNIX socket's path removed, when the daemon ends or when a
 * new worker has started without being given it. Put in the name whatever must force a new one.
 */
int weir_fd_reply_add_and_cache(struct weir_fd_reply *reply, const char *name, int fd);

/* Gives the worker what weir_fd_reply_add_and_cache holds under the name. False if there is none.
 */
bool weir_fd_reply_add_cached(struct weir_fd_reply *reply, const char *name);

/* In the worker, on the loop's thread */

/* Owns the descriptor. It may deliver, but may not call weir_source_open. */
typedef void weir_source_receiver(void *context, const char *name, int fd);

/* Waits for the kind's open. What it granted is received even if it then failed. */
int weir_source_open(struct weir_source *source, uint64_t request, weir_source_receiver *receive,
                     void *context, struct weir_error *error);

/* One for each of the kind's counters. They outlive the worker. */
uint64_t *weir_source_counters(struct weir_source *source);

/* Logs a problem once, and shows it in status until the subject gets another, or NULL. */
void weir_source_problem(struct weir_source *source, const char *subject, const char *problem);

/* Lines that belong in one order, such as a file's or a connection's. Multi-line filters keep their
 * state for each stream. NULL if memory ran out. The worker frees none: close them in release. */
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

/* The stream may now bring the earlier one's lines again, and the two may be the same. Of the lines
 * that it delivers as WEIR_FOUND, those dated before the earlier one's last failure do not count.
 */
void weir_stream_may_repeat(struct weir_stream *stream, const struct weir_stream *earlier);

/* Matches the lines where they lie, on several threads if there are many, and then returns. Give it
 * hundreds or thousands at once, and go back to the loop after a megabyte or so. */
void weir_stream_deliver(struct weir_stream *stream, const struct weir_line *lines, size_t count,
                         enum weir_arrival arrival);

/* One failure, now, from a ready-made kind. The address has 4 bytes for AF_INET, else 16. The
 * reason is stored with a ban that follows. */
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
