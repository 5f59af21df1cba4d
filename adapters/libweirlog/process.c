// SPDX-License-Identifier: GPL-2.0-only
#include "writer.h"

/* Taken before any writer's lock. */
static pthread_mutex_t list_lock = PTHREAD_MUTEX_INITIALIZER;
static struct weirlog *writers;
static pthread_once_t once = PTHREAD_ONCE_INIT;
static int atfork_result;

/* The ring is looked for and not trusted, since its writer may have been closed just now. */
static void release_ring(void *ring)
{
    pthread_mutex_lock(&list_lock);
    for (struct weirlog *log = writers; log; log = log->next) {
        struct weirlog_rings *rings = &log->readers.rings;

        pthread_mutex_lock(&log->lock);
        for (unsigned i = 0; i < rings->count; i++)
            if (rings->items[i] == ring && pthread_equal(rings->items[i]->owner, pthread_self()))
                rings->items[i]->owned = false;
        pthread_mutex_unlock(&log->lock);
    }
    pthread_mutex_unlock(&list_lock);
}

/* Sends first, because the parent of a daemon leaves through _exit(). */
static void before_fork(void)
{
    int cancel_state;

    pthread_setcancelstate(PTHREAD_CANCEL_DISABLE, &cancel_state);
    pthread_mutex_lock(&list_lock);
    for (struct weirlog *log = writers; log; log = log->next) {
        pthread_mutex_lock(&log->lock);
        if (!weirlog_reader_set_is_settled(&log->readers))
            weirlog_reader_set_serve(&log->readers);
    }
    pthread_setcancelstate(cancel_state, NULL);
}

static void after_fork(void)
{
    for (struct weirlog *log = writers; log; log = log->next)
        pthread_mutex_unlock(&log->lock);
    pthread_mutex_unlock(&list_lock);
}

/* What is queued is the parent's to send. The child connects anew when it first writes. */
static void after_fork_in_child(void)
{
    for (struct weirlog *log = writers; log; log = log->next) {
        weirlog_flush_thread_forget(log);
        weirlog_reader_set_reset(&log->readers);
        pthread_setspecific(log->ring_key, NULL);
    }
    after_fork();
}

/* Locks with a timeout, because programs call exit() from a handler that interrupted a write. */
static bool lock_at_exit(pthread_mutex_t *lock)
{
    struct timespec limit;

    clock_gettime(CLOCK_REALTIME, &limit);
    limit.tv_sec++;
    return pthread_mutex_timedlock(lock, &limit) == 0;
}

/* Frees nothing: other threads and later destructors may still write. */
__attribute__((destructor)) static void at_exit(void)
{
    if (!lock_at_exit(&list_lock))
        return;
    for (struct weirlog *log = writers; log; log = log->next) {
        if (lock_at_exit(&log->lock)) {
            weirlog_finish(log);
            pthread_mutex_unlock(&log->lock);
        }
    }
    pthread_mutex_unlock(&list_lock);
}

static void watch_forks(void)
{
    atfork_result = pthread_atfork(before_fork, after_fork, after_fork_in_child);
}

int weirlog_process_add(struct weirlog *log)
{
    int code;

    pthread_once(&once, watch_forks);
    code = atfork_result ? atfork_result : pthread_key_create(&log->ring_key, release_ring);
    if (code)
        return -code;
    pthread_mutex_lock(&list_lock);
    log->next = writers;
    writers = log;
    pthread_mutex_unlock(&list_lock);
    return 0;
}

void weirlog_process_remove(struct weirlog *log)
{
    struct weirlog **place = &writers;

    pthread_mutex_lock(&list_lock);
    while (*place != log)
        place = &(*place)->next;
    *place = log->next;
    pthread_mutex_unlock(&list_lock);
    pthread_key_delete(log->ring_key);
}
