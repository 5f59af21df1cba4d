// SPDX-License-Identifier: GPL-2.0-only
#include "writer.h"

#include <errno.h>
#include <stdlib.h>

#define DEFAULT_BUFFER_SIZE (4u << 20)

/* Holds the lock until the end of the scope, with the caller's errno kept and no cancellation. */
#define LOCKED(log) __attribute__((cleanup(leave))) struct lock_guard lock_guard = enter(log)

struct lock_guard {
    struct weirlog *log;
    int errno_before, cancel_state;
};

static struct lock_guard enter(struct weirlog *log)
{
    struct lock_guard lock_guard = {.log = log, .errno_before = errno};

    pthread_setcancelstate(PTHREAD_CANCEL_DISABLE, &lock_guard.cancel_state);
    pthread_mutex_lock(&log->lock);
    return lock_guard;
}

static void leave(const struct lock_guard *lock_guard)
{
    pthread_mutex_unlock(&lock_guard->log->lock);
    pthread_setcancelstate(lock_guard->cancel_state, NULL);
    errno = lock_guard->errno_before;
}

static void destroy(struct weirlog *log)
{
    weirlog_reader_set_reset(&log->readers);
    pthread_mutex_destroy(&log->lock);
    free(log->readers.channel);
    free(log);
}

/* At once, while a server that drops its privileges still has them. */
static void connect_to_readers(struct weirlog *log)
{
    LOCKED(log);

    weirlog_reader_set_serve(&log->readers);
}

int weirlog_open(struct weirlog **log, const char *channel, unsigned flags, size_t buffer_size)
{
    size_t block_count = (buffer_size ? buffer_size : DEFAULT_BUFFER_SIZE) / WEIRLOG_BLOCK_SIZE;
    struct weirlog *made;
    int result;

    *log = NULL;
    if (flags & ~(WEIRLOG_SHARED_MEMORY | WEIRLOG_WAIT) || (channel && !*channel) ||
        block_count < WEIRLOG_MIN_BLOCKS || block_count > WEIRLOG_MAX_BLOCKS)
        return -EINVAL;
    made = calloc(1, sizeof(*made));
    if (!made)
        return -ENOMEM;
    pthread_mutex_init(&made->lock, NULL);
    made->flags = flags;
    made->block_count = block_count;
    made->flush_thread.asleep = true;
    made->readers.rings.shared = flags & WEIRLOG_SHARED_MEMORY;
    made->readers.channel = weirlog_channel_path(channel);
    result = made->readers.channel ? weirlog_process_add(made) : -ENOMEM;
    if (result < 0) {
        destroy(made);
        return result;
    }
    connect_to_readers(made);
    *log = made;
    return 0;
}

/* Gives the calling thread a ring: that of a thread that has ended, if there is one. */
static int adopt_ring(struct weirlog *log, struct weirlog_ring **ring)
{
    struct weirlog_rings *rings = &log->readers.rings;
    unsigned index = 0;

    while (index < rings->count && rings->items[index]->owned)
        index++;
    if (index == WEIRLOG_MAX_RINGS)
        return -ENOBUFS;
    if (index == rings->count) {
        int result = weirlog_ring_new(&rings->items[index], log->block_count, rings->shared);

        if (result < 0)
            return result;
        rings->items[rings->count++]->index = index;
    }
    *ring = rings->items[index];
    if (pthread_setspecific(log->ring_key, *ring))
        return -ENOMEM;
    (*ring)->owned = true;
    (*ring)->owner = pthread_self();
    return 0;
}

/* The thread sends a full block itself: on a busy machine the flush thread might come too late. */
static void begin_block(struct weirlog *log, struct weirlog_ring *ring)
{
    weirlog_reader_set_serve(&log->readers);
    while (log->flags & WEIRLOG_WAIT && weirlog_reader_set_needs(&log->readers, ring)) {
        weirlog_await_readers(log);
        weirlog_reader_set_serve(&log->readers);
    }
    weirlog_ring_next_block(ring);
}

__attribute__((noinline)) static int write_with_lock(struct weirlog *log, struct weirlog_ring *ring,
                                                     const void *text, size_t length)
{
    LOCKED(log);
    int result = length > WEIRLOG_MAX_MESSAGE ? -EMSGSIZE : 0;

    if (result == 0 && !ring)
        result = adopt_ring(log, &ring);
    if (result < 0)
        weirlog_reader_set_count_refused(&log->readers);
    else
        while (!weirlog_ring_append(ring, text, length))
            begin_block(log, ring);
    weirlog_flush_thread_wake(log);
    return result;
}

__attribute__((noinline)) static void wake_flush_thread(struct weirlog *log)
{
    LOCKED(log);

    weirlog_flush_thread_wake(log);
}

int weirlog_write(struct weirlog *log, const void *text, size_t length)
{
    struct weirlog_ring *ring = pthread_getspecific(log->ring_key);

    if (!ring || length > WEIRLOG_MAX_MESSAGE || !weirlog_ring_append(ring, text, length))
        return write_with_lock(log, ring, text, length);
    atomic_signal_fence(memory_order_seq_cst);
    if (atomic_load_explicit(&log->flush_thread.asleep, memory_order_relaxed))
        wake_flush_thread(log);
    return 0;
}

int weirlog_flush(struct weirlog *log, int timeout_ms)
{
    LOCKED(log);
    struct weirlog_reader_set *readers = &log->readers;
    int64_t deadline = weirlog_deadline(timeout_ms);
    unsigned count = readers->rings.count;
    uint64_t goals[WEIRLOG_MAX_RINGS];

    for (unsigned i = 0; i < count; i++)
        goals[i] = weirlog_ring_end(readers->rings.items[i]).sequence;
    for (;; weirlog_await_readers(log)) {
        bool present;

        weirlog_reader_set_serve(readers);
        present = weirlog_reader_set_is_present(readers);
        if (present && !weirlog_reader_set_is_behind(readers, goals, count))
            return 0;
        if (weirlog_now() < deadline)
            continue;
        if (present)
            return -ETIMEDOUT;
        return readers->last_error ? readers->last_error : -ENOTCONN;
    }
}

uint64_t weirlog_lost(struct weirlog *log)
{
    LOCKED(log);

    return weirlog_reader_set_lost(&log->readers);
}

static void finish(struct weirlog *log)
{
    LOCKED(log);

    weirlog_finish(log);
}

void weirlog_close(struct weirlog *log)
{
    if (!log)
        return;
    weirlog_process_remove(log);
    weirlog_flush_thread_stop(log);
    finish(log);
    destroy(log);
}
