/* SPDX-License-Identifier: GPL-2.0-only */
/* The writing side: the handle behind weirlog.h, its flush thread, and its hooks in the process. */
#pragma once

#include "reader_set.h"
#include "weirlog.h"

/* The thread that sends what the application's threads leave in a block that is not full. */
struct weirlog_flush_thread {
    atomic_bool asleep; /* the next message must wake it */
    bool running, stopping;
    int wake_fd;
    pthread_t thread;
};

struct weirlog {
    pthread_key_t ring_key;
    unsigned flags, block_count;
    struct weirlog_flush_thread flush_thread;
    struct weirlog *next; /* in the process */
    /* Held only for calls that do not wait, so no reader decides for how long. */
    pthread_mutex_t lock;
    struct weirlog_reader_set readers;
};

/* These three need the lock. A flush thread that is not running is started by waking it. */
void weirlog_flush_thread_wake(struct weirlog *log);
void weirlog_flush_thread_forget(struct weirlog *log);
/* Gives up the lock until a reader answers or a few milliseconds have passed. */
void weirlog_await_readers(struct weirlog *log);

void weirlog_flush_thread_stop(struct weirlog *log);

/* Has the last messages sent, with a short wait at most. Needs the lock. */
void weirlog_finish(struct weirlog *log);

/* Makes the writer follow what happens to the process: threads that end, fork() and exit(). */
int weirlog_process_add(struct weirlog *log);
void weirlog_process_remove(struct weirlog *log);
