// SPDX-License-Identifier: GPL-2.0-only
#include "parts/jail/supervisor.h"

#include "core/log.h"
#include "core/text.h"
#include "parts/jail/nodes.h"
#include "parts/jail/pause.h"

#include <poll.h>
#include <string.h>

#define START_SECONDS 60
#define STOP_SECONDS 20
#define FIRST_DELAY 0.05
#define LONGEST_DELAY 30.0
#define WATCH_US 2500000
#define HUNG_CHECKS 4

static int serve(struct weir_supervisor *supervisor, int fd)
{
    if (fd == supervisor->child.reports)
        return weir_reports_read(&supervisor->reports, fd, supervisor->counter);

    int result = weir_fd_broker_serve(fd, &supervisor->sources, &supervisor->fd_cache);

    /* A worker that has ended may have left reports, so only their end counts. */
    if (result == -EPIPE)
        kill(supervisor->child.pid, SIGKILL);
    return result == -EPIPE ? 0 : result;
}

/* Serves the worker until it ends, or until *done. */
static int wait_for(struct weir_supervisor *supervisor, const bool *done, int seconds)
{
    struct pollfd fds[] = {{.fd = supervisor->child.reports, .events = POLLIN},
                           {.fd = supervisor->child.requests, .events = POLLIN}};
    double deadline = weir_monotonic_seconds() + seconds;
    int result = 0;

    while (!result && !(done && *done)) {
        if (weir_monotonic_seconds() > deadline)
            return -ETIMEDOUT;
        poll(fds, WEIR_COUNT(fds), 1000);
        for (size_t i = 0; !result && i < WEIR_COUNT(fds); i++)
            result = fds[i].revents ? serve(supervisor, fds[i].fd) : 0;
    }
    return result;
}

/* Moves the worker's counters to the jails, whose indexes a reload may change. */
static void take_counters(struct weir_supervisor *supervisor)
{
    const struct weir_jails_state *state = &supervisor->counter->state;
    struct weir_shared_counters *shared = supervisor->child.counters;

    for (size_t jail = 0; jail < state->jails.count; jail++) {
        for (size_t i = 0; i < WEIR_MATCH_COUNTERS; i++)
            state->items[jail].counters[i] += shared->jails[jail][i];
    }
    memset(shared->jails, 0, sizeof(shared->jails));
}

static void bury(struct weir_supervisor *supervisor, int cause)
{
    supervisor->on_request = sd_event_source_disable_unref(supervisor->on_request);
    supervisor->on_report = sd_event_source_disable_unref(supervisor->on_report);
    weir_child_reap(&supervisor->child, &supervisor->down);
    if (*supervisor->reports.refusal.text)
        supervisor->down = supervisor->reports.refusal;
    else if (cause != -EPIPE)
        (void)weir_fail(&supervisor->down, -cause, "the jails' worker was ended: %s",
                        strerror(-cause));
    if (supervisor->reports.started)
        weir_jails_state_touch(&supervisor->counter->state);
    weir_reports_clear(&supervisor->reports);
    take_counters(supervisor);
}

static void retry_later(struct weir_supervisor *supervisor)
{
    bool ran_well = weir_monotonic_seconds() - supervisor->started_at > LONGEST_DELAY;

    supervisor->delay = ran_well ? 0 : WEIR_MIN(2 * supervisor->delay + FIRST_DELAY, LONGEST_DELAY);
    sd_event_source_set_time_relative(supervisor->retry, (uint64_t)(supervisor->delay * 1e6));
    sd_event_source_set_enabled(supervisor->retry, SD_EVENT_ONESHOT);
}

static int on_worker(sd_event_source *source, int fd, uint32_t events, void *data)
{
    struct weir_supervisor *supervisor = data;
    int result = serve(supervisor, fd);

    if (result < 0) {
        bury(supervisor, result);
        weir_log(WEIR_LOG_WARNING, "%s; starting another", supervisor->down.text);
        retry_later(supervisor);
    }
    return 0;
}

/* A read from a file system that hangs holds up every jail. The next worker is not given that file
 * until it can be opened again. */
static int on_watch(sd_event_source *source, uint64_t now, void *data)
{
    struct weir_supervisor *supervisor = data;

    if (supervisor->child.pid && weir_child_idle_checks(&supervisor->child) >= HUNG_CHECKS) {
        bury(supervisor, -ETIME);
        weir_log(WEIR_LOG_WARNING, "the jails' worker hangs; starting another");
        retry_later(supervisor);
    }
    sd_event_source_set_time_relative(source, WATCH_US);
    return sd_event_source_set_enabled(source, SD_EVENT_ONESHOT);
}

static int spawn(struct weir_supervisor *supervisor, struct weir_error *error)
{
    const struct weir_settings *settings = supervisor->daemon->settings;
    struct weir_jails *jails = &supervisor->jails;

    weir_sources_release(&supervisor->sources);
    weir_jails_free(jails);

    int result = weir_jails_read(jails, supervisor->counter->state.jails.tree, error);

    if (result < 0 || (result = weir_sources_configure(&supervisor->sources, jails,
                                                       settings->run_dir, error)) < 0)
        return result;

    json_t *identity = weir_identity_find(jails, &supervisor->sources, error);
    json_auto_t *setup = json_pack("{s:o, s:o, s:s, s:O, s:o}", "identity", identity, "tree",
                                   weir_node_pack(jails->tree, true), "run_dir", settings->run_dir,
                                   "positions", supervisor->counter->state.positions, "paused_at",
                                   weir_pause_times(&supervisor->counter->state));

    if (!setup)
        return identity ? weir_fail(error, ENOMEM, "out of memory") : -EINVAL;
    weir_fd_cache_reset(&supervisor->fd_cache);
    return weir_child_spawn(&supervisor->child, setup, error);
}

static int await_start(struct weir_supervisor *supervisor)
{
    sd_event *loop = supervisor->daemon->loop;
    int result = wait_for(supervisor, &supervisor->reports.started, START_SECONDS);

    if (result < 0 ||
        (result = sd_event_add_io(loop, &supervisor->on_request, supervisor->child.requests,
                                  EPOLLIN, on_worker, supervisor)) < 0 ||
        (result = sd_event_add_io(loop, &supervisor->on_report, supervisor->child.reports, EPOLLIN,
                                  on_worker, supervisor)) < 0)
        bury(supervisor, result);
    return result;
}

int weir_supervisor_start(struct weir_supervisor *supervisor, struct weir_error *error)
{
    int result = spawn(supervisor, &supervisor->down);

    supervisor->started_at = weir_monotonic_seconds();
    if (result < 0 || (result = await_start(supervisor)) < 0) {
        *error = supervisor->down;
        retry_later(supervisor);
        return result;
    }
    weir_fd_cache_prune(&supervisor->fd_cache);
    weir_pause_end(&supervisor->counter->state);
    return 0;
}

static int on_retry(sd_event_source *source, uint64_t now, void *data)
{
    struct weir_supervisor *supervisor = data;
    struct weir_error error;

    supervisor->restarts++;
    if (weir_supervisor_start(supervisor, &error) < 0)
        weir_log(WEIR_LOG_WARNING, "%s; trying again", error.text);
    return 0;
}

void weir_supervisor_stop(struct weir_supervisor *supervisor)
{
    sd_event_source_set_enabled(supervisor->retry, SD_EVENT_OFF);
    if (!supervisor->child.pid)
        return;
    kill(supervisor->child.pid, SIGTERM);
    kill(supervisor->child.pid, SIGCONT);

    int result = wait_for(supervisor, NULL, STOP_SECONDS);

    bury(supervisor, result);
    if (result != -EPIPE)
        weir_log(WEIR_LOG_WARNING, "%s", supervisor->down.text);
}

int weir_supervisor_init(struct weir_supervisor *supervisor, const struct weir_daemon *daemon,
                         struct weir_failure_counter *counter, struct weir_error *error)
{
    *supervisor = (struct weir_supervisor){.daemon = daemon, .counter = counter};

    int result = sd_event_add_time(daemon->loop, &supervisor->retry, CLOCK_MONOTONIC, UINT64_MAX,
                                   1000, on_retry, supervisor);

    if (result < 0 || (result = sd_event_add_time(daemon->loop, &supervisor->watch, CLOCK_MONOTONIC,
                                                  0, 0, on_watch, supervisor)) < 0)
        return weir_fail(error, -result, "event loop: %s", strerror(-result));
    return weir_child_init(&supervisor->child, error);
}

void weir_supervisor_free(struct weir_supervisor *supervisor)
{
    if (supervisor->retry)
        weir_supervisor_stop(supervisor);
    sd_event_source_disable_unref(supervisor->retry);
    sd_event_source_disable_unref(supervisor->watch);
    weir_fd_cache_reset(&supervisor->fd_cache);
    weir_fd_cache_prune(&supervisor->fd_cache);
    free(supervisor->fd_cache.items);
    weir_sources_release(&supervisor->sources);
    weir_jails_free(&supervisor->jails);
    weir_child_free(&supervisor->child);
}
