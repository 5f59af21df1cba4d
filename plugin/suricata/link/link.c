// SPDX-License-Identifier: GPL-2.0-only
#include "suricata/link/link.h"

#include "core/log.h"
#include "suricata/link/child.h"
#include "suricata/link/feed.h"
#include "suricata/link/peers.h"
#include "suricata/link/thread.h"

#include <fcntl.h>
#include <stdio.h>
#include <sys/eventfd.h>
#include <sys/file.h>

#define TICK_MS 100
#define ENDING_MS 2000
#define PATIENCE_SECONDS 20

/* Places among the descriptors that the thread waits for. */
enum {
    WAKE = 0,
    FEED = 1,
    CHILD = 2,
    PEERS = CHILD + WEIR_CHILD_FDS
};

static int wake_fd = -1, feed_fd = -1;
static pthread_t thread;
static bool started, running, stopping;
static int (*reloading)(void);

int weir_link_open(const struct weir_link_engine *engine, const char *run_dir, bool for_events,
                   struct weir_error *error)
{
    wake_fd = eventfd(0, EFD_CLOEXEC | EFD_NONBLOCK);
    if (wake_fd < 0)
        return weir_fail_errno(error, "cannot make an eventfd");
    feed_fd = weir_feed_open(error);
    return feed_fd < 0 ? feed_fd : weir_peers_listen(engine, run_dir, for_events, error);
}

static bool daemon_runs(const char *run_dir)
{
    char path[PATH_MAX + sizeof("/" WEIR_DAEMON_LOCK)];

    snprintf(path, sizeof(path), "%s/" WEIR_DAEMON_LOCK, run_dir);

    WEIR_CLOSE int fd = open(path, O_RDONLY | O_CLOEXEC);

    /* After a quick restart, the last Suricata's daemon may still be ending. */
    for (int waited = 0; fd >= 0 && flock(fd, LOCK_SH | LOCK_NB) < 0; waited += TICK_MS) {
        if (waited >= ENDING_MS)
            return true;
        usleep(TICK_MS * 1000);
    }
    return false;
}

void weir_link_start_daemon(const struct weir_settings *settings, const char *config)
{
    struct weir_error error;

    if (daemon_runs(settings->run_dir))
        weir_log(WEIR_LOG_NOTICE, "a daemon already runs in %s, so none is started",
                 settings->run_dir);
    else if (weir_child_start(config, &error) < 0)
        weir_log(WEIR_LOG_WARNING,
                 "no bans, jails or host detector: the daemon was not started: %s", error.text);
}

static void serve_once(int wait_ms)
{
    struct pollfd fds[PEERS + WEIR_PEERS_FDS] = {
        [WAKE] = {.fd = wake_fd, .events = POLLIN}, [FEED] = {.fd = feed_fd, .events = POLLIN}};
    eventfd_t wakes;

    weir_child_watch(fds + CHILD);
    poll(fds, PEERS + weir_peers_watch(fds + PEERS), wait_ms);
    if (fds[WAKE].revents)
        eventfd_read(wake_fd, &wakes);
    if (fds[FEED].revents)
        weir_feed_collect();
    weir_peers_serve(fds + PEERS);
    weir_child_serve(fds + CHILD);
}

static void finish(void)
{
    double until = weir_monotonic_seconds() + PATIENCE_SECONDS;

    while (weir_feed_collect())
        continue;
    serve_once(0);
    weir_child_release();
    while (weir_child_runs() && weir_monotonic_seconds() < until)
        serve_once(TICK_MS);
    if (weir_child_runs())
        weir_log(WEIR_LOG_WARNING,
                 "the daemon has not ended within %d s; its further records go "
                 "to weir.eve.filename",
                 PATIENCE_SECONDS);
    weir_peers_end();
}

static void *serve(void *unused)
{
    weir_peers_check_output();
    while (!__atomic_load_n(&stopping, __ATOMIC_ACQUIRE)) {
        int (*busy)(void) = __atomic_load_n(&reloading, __ATOMIC_ACQUIRE);

        if (busy && !busy()) {
            __atomic_store_n(&reloading, NULL, __ATOMIC_RELEASE);
            weir_child_reload();
        }
        serve_once(busy ? TICK_MS : -1);
    }
    finish();
    return NULL;
}

void weir_link_start(void)
{
    struct weir_error error;

    if (__atomic_exchange_n(&started, true, __ATOMIC_ACQ_REL))
        return;
    running = weir_thread_start(&thread, "weir-link", serve, &error) == 0;
    if (running)
        return;
    weir_log(WEIR_LOG_WARNING, "the daemon gets no alerts and writes its own EVE file: %s",
             error.text);
    weir_peers_end();
}

void weir_link_reload(int (*busy)(void))
{
    __atomic_store_n(&reloading, busy, __ATOMIC_RELEASE);
    eventfd_write(wake_fd, 1);
}

void weir_link_stop(void)
{
    if (__atomic_exchange_n(&stopping, true, __ATOMIC_ACQ_REL) || !running)
        return;
    eventfd_write(wake_fd, 1);
    pthread_join(thread, NULL);
}
