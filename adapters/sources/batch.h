/* SPDX-License-Identifier: GPL-2.0-only */
/* Turns messages into the lines of a log file, and gathers them for one delivery. */
#pragma once

#include "sources/lines.h"
#include "worker/filter/syslog_header.h"

#define WEIR_BATCH_LINES 4096
/* How many messages a reader takes before it returns to the event loop. */
#define WEIR_MESSAGES_A_TURN 8192

struct weir_batch {
    struct weir_stream *stream;
    enum weir_arrival arrival;
    size_t count, used;
    struct weir_line lines[WEIR_BATCH_LINES];
    char text[2 * WEIR_LINE_BUFFER];
};

/* NULL if memory ran out. */
struct weir_batch *weir_batch_new(struct weir_source *source, const struct weir_jail_set *jails);
void weir_batch_free(struct weir_batch *batch);

/* One message is one line: as in rsyslog's files, a newline within it becomes #012. */
void weir_batch_add(struct weir_batch *batch, struct weir_text message);

/* Adds "host program[pid]: message" at the entry's time. */
void weir_batch_add_entry(struct weir_batch *batch, const struct weir_log_entry *entry);

/* Counts a message that was too long to receive as refused. */
void weir_batch_add_refused(struct weir_batch *batch);

void weir_batch_deliver(struct weir_batch *batch);
