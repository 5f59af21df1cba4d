// SPDX-License-Identifier: GPL-2.0-only
/* The fleet's thread: it keeps the link to Redis up, and notes local changes while that is down. */
#include "parts/fleet/replica.h"

#include "core/log.h"

#include <poll.h>
#include <string.h>

#define HEARTBEAT_SECONDS 1
#define SWEEP_SECONDS 60
#define LOOK_SECONDS 3
#define PAUSE_LEAST 0.1
#define PAUSE_MOST 3.0

struct fleet_thread {
    struct weir_replica replica;
    double heartbeat_at, sweep_at, look_at;
    bool stopped;
    bool suspect; /* the registry is not to be used until it has been reopened, which checks it */
};

/* True if local bans may have changed. */
static bool wait_for_work(struct fleet_thread *thread, int reader, double until)
{
    struct weir_fleet *fleet = thread->replica.fleet;
    struct pollfd fds[] = {
        {.fd = fleet->stop_fd, .events = POLLIN},
        {.fd = fleet->watch_fd, .events = POLLIN},
        {.fd = reader, .events = POLLIN},
    };
    char events[4096];

    pthread_mutex_lock(&fleet->lock);
    fleet->shown = fleet->report;
    pthread_mutex_unlock(&fleet->lock);
    poll(fds, WEIR_COUNT(fds), (int)WEIR_MAX((until - weir_monotonic_seconds()) * 1000 + 0.999, 0));
    thread->stopped = fds[0].revents;
    while (fds[1].revents && read(fleet->watch_fd, events, sizeof(events)) > 0)
        continue;
    return fds[1].revents;
}

static int sweep(struct weir_replica *replica, struct weir_error *error)
{
    struct weir_fleet *fleet = replica->fleet;
    int result =
        weir_registry_finish(fleet->registry, weir_registry_sweep(fleet->registry, error), error);

    if (result < 0 || (result = weir_fleet_recount(fleet, error)) < 0)
        return result;
    /* Only a catch-up brings back what was refused, so it waits for a tenth of the room. */
    if (fleet->lacked_room && *replica->cursor &&
        fleet->taken * 10LL < fleet->settings.max_bans * 9LL)
        return weir_replica_force_catch_up(replica, "catching up, now that there is room", error);
    return 0;
}

/* What the registry has lost comes back from the bans' store and from Redis. */
static int repair_registry(struct fleet_thread *thread, struct weir_error *error)
{
    int result = weir_registry_reopen(thread->replica.fleet->registry, error);

    thread->suspect = result < 0;
    thread->replica.fleet->reconciled = false;
    *thread->replica.cursor = '\0';
    return result;
}

static int maintain(struct fleet_thread *thread, struct weir_error *error)
{
    struct weir_fleet *fleet = thread->replica.fleet;
    int result = thread->suspect ? repair_registry(thread, error) : 0;

    if (!result)
        result = weir_fleet_note_changes(fleet, error);
    /* While it lacks room, what it has refused is waiting. */
    if (!result && (weir_is_due(&thread->sweep_at, SWEEP_SECONDS) ||
                    (fleet->lacked_room && weir_is_due(&thread->look_at, LOOK_SECONDS))))
        result = sweep(&thread->replica, error);
    if (!result && weir_fleet_publishes(&fleet->settings))
        fleet->report.pending = result = weir_registry_count(fleet->registry, WEIR_PENDING, error);
    thread->suspect |= result == -EUCLEAN;
    return WEIR_MIN(result, 0);
}

static int serve(struct fleet_thread *thread, struct weir_error *error)
{
    struct weir_replica *replica = &thread->replica;
    int result = 0;

    while (result >= 0 && !thread->stopped &&
           (result = weir_replica_publish(replica, error)) >= 0) {
        bool changed = wait_for_work(thread, weir_redis_fd(&replica->reader),
                                     result ? 0 : thread->heartbeat_at);

        result = changed ? weir_fleet_note_changes(replica->fleet, error) : 0;
        if (!result)
            result = weir_replica_receive(replica, error);
        if (!result && weir_monotonic_seconds() >= thread->heartbeat_at) {
            if (!(result = weir_replica_heartbeat(replica, error)))
                result = maintain(thread, error);
            thread->heartbeat_at = weir_monotonic_seconds() + HEARTBEAT_SECONDS;
        }
    }
    return result;
}

static void report(struct weir_fleet *fleet, const char *code, const struct weir_error *last_error)
{
    struct weir_fleet_report *report = &fleet->report;

    if (last_error && strcmp(last_error->text, report->last_error.text) != 0)
        weir_log(WEIR_LOG_WARNING, "Redis at %s: %s", fleet->settings.redis, last_error->text);
    if (!last_error)
        weir_log(WEIR_LOG_NOTICE, "linked to Redis at %s", fleet->settings.redis);
    report->linked = !last_error;
    report->reason_code = code;
    report->last_error = last_error ? *last_error : (struct weir_error){""};
}

/* The pause varies, so that a fleet does not return all at once. */
static void back_off(struct fleet_thread *thread, double seconds)
{
    double until = weir_monotonic_seconds() + seconds * (0.5 + weir_random_fraction() / 2);
    struct weir_error error;

    do {
        if (maintain(thread, &error) < 0)
            report(thread->replica.fleet, "store", &error);
        wait_for_work(thread, -1, until);
    } while (!thread->stopped && weir_monotonic_seconds() < until);
}

void *weir_fleet_run(void *fleet)
{
    struct fleet_thread thread = {.suspect = true};
    double pause = PAUSE_LEAST;

    weir_replica_init(&thread.replica, fleet);
    while (!thread.stopped) {
        struct weir_error error;
        int result = maintain(&thread, &error);
        bool is_local = result < 0;

        if (!result && !(result = weir_replica_join(&thread.replica, &error))) {
            double joined_at = weir_monotonic_seconds();

            report(fleet, NULL, NULL);
            result = serve(&thread, &error);
            pause = weir_monotonic_seconds() > joined_at + PAUSE_MOST ? PAUSE_LEAST : pause;
        }
        weir_replica_leave(&thread.replica);
        if (result >= 0 || result == -ECANCELED)
            break;
        thread.suspect |= result == -EUCLEAN;
        report(fleet, is_local ? "store" : result == -EACCES ? "denied" : "no-link", &error);
        back_off(&thread, pause);
        pause = WEIR_MIN(2 * pause, PAUSE_MOST);
    }
    return NULL;
}
