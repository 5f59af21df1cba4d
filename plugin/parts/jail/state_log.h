/* SPDX-License-Identifier: GPL-2.0-only */
/*
 * state-dir/jails.state: counts and positions, which must change together. Each change is appended
 * as a frame with a checksum, which costs far less for each failure than a row in SQLite would.
 * docs/internals/formats.md gives the format.
 */
#pragma once

#include "parts/jail/offenders.h"
#include "parts/jail/wire.h"

#include <limits.h>
#include <pthread.h>

/* A rewritten file on its way to the disk. Until it has replaced the old one, both get each frame.
 */
struct weir_state_log_flush {
    pthread_t thread;
    bool running;
    int fd, result; /* the thread's */
    int old_fd;     /* -1 after a failed write */
    size_t old_size;
};

struct weir_state_log {
    char path[PATH_MAX + 16];
    int fd; /* -1 after a failed write, until the file is written anew */
    struct weir_bytes frame;
    const char *jail; /* of the frame's last offender */
    size_t size, fresh_size;
    int failure;
    struct weir_state_log_flush flush;
    bool rewriting;
    int64_t touched_at; /* the logs were still being read then */
};

struct weir_state_log_reader {
    void (*offender)(void *data, const char *jail, const struct weir_offender *offender);
    /* position is NULL to forget the name. */
    void (*position)(void *data, const char *kind, const char *name, const char *position);
    void *data;
};

/* Replays the file, if there is one, and sets it aside if it is damaged. Nothing is stored until it
 * has been rewritten. */
int weir_state_log_open(struct weir_state_log *log, const char *state_dir,
                        const struct weir_state_log_reader *reader, struct weir_error *error);

/* Waits until a rewritten file is in place. */
void weir_state_log_wait(struct weir_state_log *log);
void weir_state_log_close(struct weir_state_log *log);

void weir_state_log_offender(struct weir_state_log *log, const char *jail,
                             const struct weir_offender *offender);
void weir_state_log_position(struct weir_state_log *log, const char *kind, const char *name,
                             const char *position);

/* Stores what was added since the last commit, as a whole or not at all. */
int weir_state_log_commit(struct weir_state_log *log, struct weir_error *error);

/* Notes, as the time of the file, that the logs are being read. */
void weir_state_log_touch(struct weir_state_log *log, int64_t now);

/* Whether the file is more than slack bytes past three times its rewritten size. */
bool weir_state_log_is_bloated(const struct weir_state_log *log, size_t slack);

/* Replaces the file with what add_all adds. If the old one is sound, the wait for the disk is left
 * to a thread, and the next commit tells of a failure. Does nothing while such a thread runs. */
int weir_state_log_rewrite(struct weir_state_log *log, void (*add_all)(void *data), void *data,
                           struct weir_error *error);
