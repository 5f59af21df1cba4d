/* SPDX-License-Identifier: GPL-2.0-only */
/* The messages between the daemon and its worker. Both run the same program, so there is no
 * version.
 *
 * The worker's standard input is a SEQPACKET socket, on which it sends requests and gets
 * descriptors. The first three come unasked: the setup as JSON, the shared counters, and a STREAM
 * socket for reports. A report is a 32-bit size and that many bytes of records. */
#pragma once

#include "parts/jail/sources.h"

#define WEIR_MAX_REPORT (32 << 20)
#define WEIR_MAX_EXCERPT 256

enum weir_record_type {
    WEIR_RECORD_FAILURE,  /* owner is a jail; the text is the start of the line */
    WEIR_RECORD_NAME,     /* a failure with a host name for its text, and no address */
    WEIR_RECORD_POSITION, /* owner is a kind; the text is NAME NUL VALUE, or NAME to remove it */
    WEIR_RECORD_PROBLEM,  /* in the form of a position */
    WEIR_RECORD_STARTED,  /* the text is empty, or why the worker gives up */
};

/* size bytes of text follow the record, unaligned and with no NUL at the end. */
struct weir_report_record {
    uint32_t time; /* of a failure in the backlog; 0 for now */
    uint16_t count, size;
    uint8_t type, owner;
    struct weir_prefix prefix;
    uint8_t unused;
};

/* The places in the setup's list "identity". */
enum {
    WEIR_IDENTITY_USER,
    WEIR_IDENTITY_GROUP,
    WEIR_IDENTITY_MORE_GROUPS,
};

struct weir_request {
    uint64_t kind, request;
};

enum weir_match_counter {
    WEIR_COUNT_LINES,
    WEIR_COUNT_IGNORED_LINES,
    WEIR_COUNT_TOO_LONG,
    WEIR_COUNT_TOO_COSTLY,
    WEIR_COUNT_OF_SOURCE, /* a jail's share of a kind's counters, by their indexes */
};

#define WEIR_MATCH_COUNTERS (WEIR_COUNT_OF_SOURCE + WEIR_MAX_OWN_COUNTERS)

struct weir_shared_counters {
    uint64_t jails[WEIR_MAX_JAILS][WEIR_MATCH_COUNTERS];
    uint64_t kinds[WEIR_MAX_KINDS][WEIR_MAX_SOURCE_COUNTERS];
};

struct weir_bytes {
    char *items;
    size_t count, room;
};

/* These two are false, and add nothing, if memory ran out. */
bool weir_bytes_add(struct weir_bytes *bytes, const void *data, size_t size);
bool weir_report_add(struct weir_bytes *bytes, const struct weir_report_record *record,
                     const char *text);

/* Writes all the data, to a descriptor that blocks. */
int weir_write_all(int fd, const void *data, size_t size);

/* Comes with a descriptor, which text names. A reply's last has none, but the result and any error.
 */
struct weir_fd_message {
    int32_t result;
    char text[WEIR_MAX_SOURCE_NAME];
};

int weir_wire_send(int channel, int result, const char *text, int fd);
int weir_wire_receive(int channel, struct weir_fd_message *message, int *fd);
