// SPDX-License-Identifier: GPL-2.0-only
/* The fleet's thread: it keeps the link to Redis up, and notes local changes while that is down. */
#include "parts/fleet/hub.h"

#include "core/log.h"

#include <poll.h>
#include <string.h>

#define BEAT_SECONDS 1
#define SWEEP_SECONDS 60
#define LOOK_SECONDS 3
#define PAUSE_LEAST 0.1
#define PAUSE_MOST 3.0

struct link {
    struct weir_hub hub;
    double beat_at, sweep_at, look_at;
    bool stopped;
    bool suspect; /* the registry is not to be used until it has been reopened, which checks it */
};

/* True if local bans may have changed. */
static bool wait_for_work(struct link *link, int reader, double until)
{
    struct weir_fleet *fleet = link->hub.fleet;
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
    link->stopped = fds[0].revents;
    while (fds[1].revents && read(fleet->watch_fd, events, sizeof(events)) > 0)
        continue;
    return fds[1].revents;
}

static int sweep(struct weir_hub *hub, struct weir_error *error)
{
    struct weir_fleet *fleet = hub->fleet;
    int result =
        weir_registry_finish(fleet->registry, weir_registry_sweep(fleet->registry, error), error);

    if (result < 0 || (result = weir_fleet_recount(fleet, error)) < 0)
        return result;
    /* Only a catch-up brings back what was refused, so it waits for a tenth of the room. */
    if (fleet->lacked_room && *hub->cursor && fleet->taken * 10LL < fleet->settings.max_bans * 9LL)
        return weir_hub_lose_track(hub, "catching up, now that there is room", error);
    return 0;
}

/* What the registry has lost comes back from the bans' store and from Redis. */
static int mend(struct link *link, struct weir_error *error)
{
    int result = weir_registry_reopen(link->hub.fleet->registry, error);

    link->suspect = result < 0;
    link->hub.fleet->reconciled = false;
    *link->hub.cursor = '\0';
    return result;
}

static int keep_house(struct link *link, struct weir_error *error)
{
    struct weir_fleet *fleet = link->hub.fleet;
    int result = link->suspect ? mend(link, error) : 0;

    if (!result)
        result = weir_fleet_note_changes(fleet, error);
    /* While it lacks room, what it has refused is waiting. */
    if (!result && (weir_is_due(&link->sweep_at, SWEEP_SECONDS) ||
                    (fleet->lacked_room && weir_is_due(&link->look_at, LOOK_SECONDS))))
        result = sweep(&link->hub, error);
    if (!result && weir_fleet_publishes(&fleet->settings))
        fleet->report.pending = result = weir_registry_count(fleet->registry, WEIR_PENDING, error);
    link->suspect |= result == -EUCLEAN;
    return WEIR_MIN(result, 0);
}

static int serve(struct link *link, struct weir_error *error)
{
    struct weir_hub *hub = &link->hub;
    int result = 0;

    while (result >= 0 && !link->stopped && (result = weir_hub_publish(hub, error)) >= 0) {
        bool changed = wait_for_work(link, weir_redis_fd(&hub->reader), result ? 0 : link->beat_at);

        result = changed ? weir_fleet_note_changes(hub->fleet, error) : 0;
        if (!result)
            result = weir_hub_receive(hub, error);
        if (!result && weir_monotonic_seconds() >= link->beat_at) {
            if (!(result = weir_hub_beat(hub, error)))
                result = keep_house(link, error);
            link->beat_at = weir_monotonic_seconds() + BEAT_SECONDS;
        }
    }
    return result;
}

static void report(struct weir_fleet *fleet, const struct weir_error *trouble)
{
    struct weir_fleet_report *report = &fleet->report;

    if (trouble && strcmp(trouble->text, report->trouble.text) != 0)
        weir_log(WEIR_LOG_WARNING, "Redis at %s: %s", fleet->settings.redis, trouble->text);
    if (!trouble)
        weir_log(WEIR_LOG_NOTICE, "linked to Redis at %s", fleet->settings.redis);
    report->linked = !trouble;
    report->trouble = trouble ? *trouble : (struct weir_error){""};
}

/* The pause varies, so that a fleet does not return all at once. */
static void rest(struct link *link, double seconds)
{
    double until = weir_monotonic_seconds() + seconds * (0.5 + weir_chance() / 2);
    struct weir_error error;

    do {
        if (keep_house(link, &error) < 0)
            report(link->hub.fleet, &error);
        wait_for_work(link, -1, until);
    } while (!link->stopped && weir_monotonic_seconds() < until);
}

void *weir_fleet_run(void *fleet)
{
    struct link link = {.suspect = true};
    double pause = PAUSE_LEAST;

    weir_hub_init(&link.hub, fleet);
    while (!link.stopped) {
        struct weir_error error;
        int result = keep_house(&link, &error);

        if (!result && !(result = weir_hub_join(&link.hub, &error))) {
            double joined_at = weir_monotonic_seconds();

            report(fleet, NULL);
            result = serve(&link, &error);
            pause = weir_monotonic_seconds() > joined_at + PAUSE_MOST ? PAUSE_LEAST : pause;
        }
        weir_hub_leave(&link.hub);
        if (result >= 0 || result == -ECANCELED)
            break;
        link.suspect |= result == -EUCLEAN;
        report(fleet, &error);
        rest(&link, pause);
        pause = WEIR_MIN(2 * pause, PAUSE_MOST);
    }
    return NULL;
}
