/* SPDX-License-Identifier: GPL-2.0-only */
/*
 * Log messages from any number of writers to each reader of a channel. A channel is a directory.
 * Functions that can fail return a negative errno. None may be called from a signal handler.
 */
#ifndef WEIRLOG_H
#define WEIRLOG_H

#include <stddef.h>
#include <stdint.h>
#include <sys/types.h>

#ifdef __cplusplus
extern "C" {
#endif

#pragma GCC visibility push(default)

#define WEIRLOG_DEFAULT_CHANNEL "/run/weir/log"
#define WEIRLOG_MAX_MESSAGE 32768

/* Readers take the messages from shared memory, not from the socket. */
#define WEIRLOG_SHARED_MEMORY 1u
/* A thread whose buffer is full waits for the slowest reader, and overwrites nothing it needs. */
#define WEIRLOG_WAIT 2u

/* Any thread may use a writer, and so may the child of a fork(). */
struct weirlog;

/*
 * Succeeds even if the channel or its readers come later. A channel of NULL is the default one.
 * Each thread that writes gets a buffer of buffer_size: 256 KiB to 256 MiB, or 0 for 4 MiB.
 */
int weirlog_open(struct weirlog **log, const char *channel, unsigned flags, size_t buffer_size);

/* Queues one message, which leaves within about a millisecond. Keeps errno as it is. */
int weirlog_write(struct weirlog *log, const void *text, size_t length);

/*
 * Waits until there is a reader and every reader has taken what was written; for ever if
 * timeout_ms is negative. Fails with ETIMEDOUT, or with the reason why there is no reader.
 */
int weirlog_flush(struct weirlog *log, int timeout_ms);

/* The messages that were refused or reached no reader, plus those that each reader missed. */
uint64_t weirlog_lost(struct weirlog *log);

/* Sends what is left, as exit() does too. No other thread may still use the writer. */
void weirlog_close(struct weirlog *log);

/* A reader is for one thread at a time. */
struct weirlog_reader;

/* Belongs to the reader, until its next read. Later versions may add members at the end. */
struct weirlog_message {
    const char *text; /* any bytes, with no terminator */
    size_t length;
    pid_t pid; /* the writer, as the kernel saw it connect */
    uid_t uid;
    int more; /* the reader has already taken the next message, and closing would discard it */
};

enum weirlog_counter {
    WEIRLOG_RECEIVED = 0,
    WEIRLOG_LOST = 1,      /* messages that this reader missed */
    WEIRLOG_WRITERS = 2,   /* connected now */
    WEIRLOG_REFUSED = 3,   /* connections, for their credentials or for lack of room */
    WEIRLOG_MALFORMED = 4, /* connections ended for breaking the format */
};

#define WEIRLOG_NO_GROUP ((gid_t)(-1))

/*
 * Joins a channel. Root, the reader's own user and the members of the group may write to it.
 * A reader that returns under the same name within 10 seconds goes on where it stopped.
 * A name has up to 32 letters, digits and hyphens, or is NULL.
 */
int weirlog_listen(struct weirlog_reader **reader, const char *channel, const char *name,
                   gid_t writers);

/*
 * Returns 1 with a message, or 0 if none came within timeout_ms (negative: no limit).
 * EINTR, after a signal or much work that brought no message, only means: call again.
 */
int weirlog_read(struct weirlog_reader *reader, const struct weirlog_message **message,
                 int timeout_ms);

/* For poll(): once a read has returned 0, this becomes readable when it is time for the next. */
int weirlog_reader_fd(const struct weirlog_reader *reader);

uint64_t weirlog_reader_count(const struct weirlog_reader *reader, enum weirlog_counter counter);

void weirlog_reader_close(struct weirlog_reader *reader);

#pragma GCC visibility pop

#ifdef __cplusplus
}
#endif

#endif
