// SPDX-License-Identifier: GPL-2.0-only
#include "writer.h"

#include <signal.h>
#include <sys/eventfd.h>
#include <unistd.h>

#define BATCH_TIME (WEIRLOG_MS * 9 / 10)
#define UNSETTLED_MS 100
#define AWAIT_MS 5
#define LINGER (100 * WEIRLOG_MS)

static uint64_t count_written(const struct weirlog_rings *rings)
{
    uint64_t count = 0;

    for (unsigned i = 0; i < rings->count; i++)
        count += weirlog_ring_end(rings->items[i]).sequence;
    return count;
}

static void let_batches_grow(struct weirlog *log)
{
    pthread_mutex_unlock(&log->lock);
    nanosleep(&(struct timespec){.tv_nsec = BATCH_TIME}, NULL);
    pthread_mutex_lock(&log->lock);
}

static void sleep_until_needed(struct weirlog *log)
{
    struct pollfd watched[1 + WEIRLOG_MAX_READERS] = {{log->flush_thread.wake_fd, POLLIN, 0}};
    unsigned count = 1 + weirlog_reader_set_watch(&log->readers, watched + 1);
    int timeout = weirlog_reader_set_is_settled(&log->readers) ? -1 : UNSETTLED_MS;
    eventfd_t wakeups;

    pthread_mutex_unlock(&log->lock);
    if (poll(watched, count, timeout) > 0 && watched[0].revents)
        eventfd_read(watched[0].fd, &wakeups);
    pthread_mutex_lock(&log->lock);
}

static void *run(void *argument)
{
    struct weirlog *log = argument;
    uint64_t served = 0;

    pthread_setname_np(pthread_self(), "weirlog");
    pthread_mutex_lock(&log->lock);
    while (!log->flush_thread.stopping) {
        uint64_t written = count_written(&log->readers.rings);

        weirlog_reader_set_serve(&log->readers);
        if (written == served && log->flush_thread.asleep) {
            sleep_until_needed(log);
            continue;
        }
        /*
         * Writing has no fence, so a thread can miss the flag while its message is not yet to be
         * seen here. Hence one more round between setting the flag and going to sleep.
         */
        log->flush_thread.asleep = written == served;
        served = written;
        let_batches_grow(log);
    }
    pthread_mutex_unlock(&log->lock);
    return NULL;
}

static bool start(struct weirlog *log)
{
    struct weirlog_flush_thread *flush_thread = &log->flush_thread;
    sigset_t all, before;

    flush_thread->wake_fd = eventfd(0, EFD_CLOEXEC | EFD_NONBLOCK);
    if (flush_thread->wake_fd < 0)
        return false;
    /* The application's signals stay with its own threads. */
    sigfillset(&all);
    pthread_sigmask(SIG_SETMASK, &all, &before);
    flush_thread->running = pthread_create(&flush_thread->thread, NULL, run, log) == 0;
    pthread_sigmask(SIG_SETMASK, &before, NULL);
    if (!flush_thread->running)
        close(flush_thread->wake_fd);
    return flush_thread->running;
}

void weirlog_flush_thread_wake(struct weirlog *log)
{
    struct weirlog_flush_thread *flush_thread = &log->flush_thread;

    if (!flush_thread->asleep)
        return;
    /* Without a flush thread the flag stays set, and each message is sent by its own thread. */
    if (flush_thread->stopping || (!flush_thread->running && !start(log))) {
        weirlog_reader_set_serve(&log->readers);
        return;
    }
    flush_thread->asleep = false;
    eventfd_write(flush_thread->wake_fd, 1);
}

void weirlog_flush_thread_forget(struct weirlog *log)
{
    if (log->flush_thread.running)
        close(log->flush_thread.wake_fd);
    log->flush_thread.running = false;
    log->flush_thread.asleep = true;
}

void weirlog_flush_thread_stop(struct weirlog *log)
{
    pthread_mutex_lock(&log->lock);
    log->flush_thread.stopping = true;
    pthread_mutex_unlock(&log->lock);
    if (log->flush_thread.running) {
        eventfd_write(log->flush_thread.wake_fd, 1);
        pthread_join(log->flush_thread.thread, NULL);
    }
    weirlog_flush_thread_forget(log);
}

void weirlog_await_readers(struct weirlog *log)
{
    struct pollfd watched[WEIRLOG_MAX_READERS];
    unsigned count = weirlog_reader_set_watch(&log->readers, watched);

    pthread_mutex_unlock(&log->lock);
    poll(watched, count, AWAIT_MS);
    pthread_mutex_lock(&log->lock);
}

void weirlog_finish(struct weirlog *log)
{
    struct weirlog_reader_set *readers = &log->readers;
    int64_t deadline = weirlog_now() + LINGER;

    log->flush_thread.stopping = log->flush_thread.asleep = true;
    if (readers->rings.count == 0 && readers->lost == 0)
        return;
    for (unsigned i = 0; i < readers->link_count; i++)
        readers->links[i]->closing = true;
    while (!weirlog_reader_set_serve(readers) && weirlog_now() < deadline)
        weirlog_await_readers(log);
    for (unsigned i = 0; i < readers->link_count; i++)
        if (readers->links[i]->fd >= 0)
            weirlog_link_finish(readers->links[i], &readers->rings);
}
