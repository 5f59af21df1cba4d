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
    struct pollfd watched[1 + WEIRLOG_MAX_READERS] = {{log->courier.alarm_fd, POLLIN, 0}};
    unsigned count = 1 + weirlog_audience_watch(&log->audience, watched + 1);
    int timeout = weirlog_audience_is_settled(&log->audience) ? -1 : UNSETTLED_MS;
    eventfd_t alarms;

    pthread_mutex_unlock(&log->lock);
    if (poll(watched, count, timeout) > 0 && watched[0].revents)
        eventfd_read(watched[0].fd, &alarms);
    pthread_mutex_lock(&log->lock);
}

static void *run(void *argument)
{
    struct weirlog *log = argument;
    uint64_t served = 0;

    pthread_setname_np(pthread_self(), "weirlog");
    pthread_mutex_lock(&log->lock);
    while (!log->courier.stopping) {
        uint64_t written = count_written(&log->audience.rings);

        weirlog_audience_serve(&log->audience);
        if (written == served && log->courier.asleep) {
            sleep_until_needed(log);
            continue;
        }
        /*
         * Writing has no fence, so a thread can miss the flag while its message is not yet to be
         * seen here. Hence one more round between setting the flag and going to sleep.
         */
        log->courier.asleep = written == served;
        served = written;
        let_batches_grow(log);
    }
    pthread_mutex_unlock(&log->lock);
    return NULL;
}

static bool start(struct weirlog *log)
{
    struct weirlog_courier *courier = &log->courier;
    sigset_t all, before;

    courier->alarm_fd = eventfd(0, EFD_CLOEXEC | EFD_NONBLOCK);
    if (courier->alarm_fd < 0)
        return false;
    /* The application's signals stay with its own threads. */
    sigfillset(&all);
    pthread_sigmask(SIG_SETMASK, &all, &before);
    courier->running = pthread_create(&courier->thread, NULL, run, log) == 0;
    pthread_sigmask(SIG_SETMASK, &before, NULL);
    if (!courier->running)
        close(courier->alarm_fd);
    return courier->running;
}

void weirlog_courier_wake(struct weirlog *log)
{
    struct weirlog_courier *courier = &log->courier;

    if (!courier->asleep)
        return;
    /* Without a courier the flag stays set, and each message is sent by its own thread. */
    if (courier->stopping || (!courier->running && !start(log))) {
        weirlog_audience_serve(&log->audience);
        return;
    }
    courier->asleep = false;
    eventfd_write(courier->alarm_fd, 1);
}

void weirlog_courier_forget(struct weirlog *log)
{
    if (log->courier.running)
        close(log->courier.alarm_fd);
    log->courier.running = false;
    log->courier.asleep = true;
}

void weirlog_courier_stop(struct weirlog *log)
{
    pthread_mutex_lock(&log->lock);
    log->courier.stopping = true;
    pthread_mutex_unlock(&log->lock);
    if (log->courier.running) {
        eventfd_write(log->courier.alarm_fd, 1);
        pthread_join(log->courier.thread, NULL);
    }
    weirlog_courier_forget(log);
}

void weirlog_await_readers(struct weirlog *log)
{
    struct pollfd watched[WEIRLOG_MAX_READERS];
    unsigned count = weirlog_audience_watch(&log->audience, watched);

    pthread_mutex_unlock(&log->lock);
    poll(watched, count, AWAIT_MS);
    pthread_mutex_lock(&log->lock);
}

void weirlog_finish(struct weirlog *log)
{
    struct weirlog_audience *audience = &log->audience;
    int64_t deadline = weirlog_now() + LINGER;

    log->courier.stopping = log->courier.asleep = true;
    if (audience->rings.count == 0 && audience->lost == 0)
        return;
    for (unsigned i = 0; i < audience->link_count; i++)
        audience->links[i]->closing = true;
    while (!weirlog_audience_serve(audience) && weirlog_now() < deadline)
        weirlog_await_readers(log);
    for (unsigned i = 0; i < audience->link_count; i++)
        if (audience->links[i]->fd >= 0)
            weirlog_link_finish(audience->links[i], &audience->rings);
}
