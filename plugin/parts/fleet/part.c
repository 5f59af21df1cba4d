// SPDX-License-Identifier: GPL-2.0-only
/* The daemon's fleet service: starts and stops the fleet's thread, and reports its status. */
#include "core/part.h"
#include "core/reason.h"
#include "parts/ban/ban.h"
#include "parts/fleet/fleet.h"

#include <sys/eventfd.h>

struct fleet_service {
    const struct weir_daemon *daemon;
    struct weir_fleet fleet;
    pthread_t thread;
    bool running;
};

static int check(const struct weir_settings *settings, struct weir_error *error)
{
    struct weir_fleet_settings own;

    return weir_fleet_settings_read(weir_node_get(settings->tree, "fleet"), &own, error);
}

static void stop_thread(struct fleet_service *service)
{
    struct weir_fleet *fleet = &service->fleet;

    if (service->running) {
        eventfd_write(fleet->stop_fd, 1);
        pthread_join(service->thread, NULL);
    }
    service->running = false;
    weir_cleanup_close(&fleet->stop_fd);
    weir_cleanup_close(&fleet->watch_fd);
    weir_registry_close(fleet->registry);
    weir_bans_close(fleet->bans);

    struct weir_fleet_report report = fleet->report;

    report.linked = false;
    report.last_error = (struct weir_error){"connecting"};
    report.reason_code = "connecting";
    report.write_error = (struct weir_error){""};
    *fleet = (struct weir_fleet){.stop_fd = -1,
                                 .watch_fd = -1,
                                 .lock = PTHREAD_MUTEX_INITIALIZER,
                                 .report = report,
                                 .shown = report};
}

static int start_thread(struct fleet_service *service, struct weir_error *error)
{
    const struct weir_settings *settings = service->daemon->settings;
    struct weir_fleet *fleet = &service->fleet;
    int result =
        weir_fleet_settings_read(weir_node_get(settings->tree, "fleet"), &fleet->settings, error);

    if (result < 0)
        return result;
    if ((fleet->stop_fd = eventfd(0, EFD_CLOEXEC)) < 0)
        return weir_fail_errno(error, "cannot make an eventfd");

    const struct weir_lock_wait wait = {.stop_fd = fleet->stop_fd};

    if ((result = weir_bans_open_waiting(settings, wait, &fleet->bans, error)) < 0 ||
        (result = weir_registry_open(settings->state_dir, &fleet->registry, error)) < 0 ||
        (result = fleet->watch_fd = weir_bans_watch(fleet->bans, error)) < 0)
        return result;
    /* Other nodes must leave room for the bans of this one. */
    fleet->settings.max_bans =
        WEIR_MIN(fleet->settings.max_bans, weir_bans_capacity(fleet->bans) / 4 * 3);
    if ((errno = pthread_create(&service->thread, NULL, weir_fleet_run, fleet)))
        return weir_fail_errno(error, "cannot start a thread");
    service->running = true;
    return 0;
}

static int reload(void *state, struct weir_error *error)
{
    struct fleet_service *service = state;

    stop_thread(service);

    int result = start_thread(service, error);

    if (result < 0) {
        stop_thread(service);
        service->fleet.shown.last_error = *error;
        service->fleet.shown.reason_code = "not-started";
    }
    return result;
}

static void stop(void *service)
{
    stop_thread(service);
    free(service);
}

static int start(const struct weir_daemon *daemon, void **state, struct weir_error *error)
{
    struct fleet_service *service = *state = malloc(sizeof(*service));

    if (!service)
        return weir_fail(error, ENOMEM, "out of memory");
    *service = (struct fleet_service){
        .daemon = daemon,
        .fleet = {.stop_fd = -1, .watch_fd = -1, .report.heard_at = weir_monotonic_seconds()}};

    int result = reload(service, error);

    if (result < 0)
        stop(service);
    return result;
}

static json_t *status(void *state)
{
    struct weir_fleet *fleet = &((struct fleet_service *)state)->fleet;
    const struct weir_fleet_settings *settings = &fleet->settings;

    pthread_mutex_lock(&fleet->lock);

    struct weir_fleet_report report = fleet->shown;

    pthread_mutex_unlock(&fleet->lock);

    json_int_t lag = report.linked
                         ? report.lag_ms
                         : (json_int_t)((weir_monotonic_seconds() - report.heard_at) * 1000);
    const char *reason = report.linked ? report.write_error.text : report.last_error.text;

    json_t *status = json_pack(
        "{s:b, s:s?, s:s?, s:{s:i, s:I, s:I, s:I, s:I, s:I, s:I, s:I}, s:[o, o, o]}", "active",
        report.linked && !*reason, "node", settings->node, "redis", settings->redis, "counters",
        "linked", report.linked, "lag_ms", lag, "pending", report.pending, "published",
        report.published, "received", report.received, "refused", report.refused, "malformed",
        report.malformed, "catch_ups", report.catch_ups, "summary",
        json_sprintf("link      %s to %s, with a lag of %lld ms", report.linked ? "up" : "down",
                     settings->redis ? settings->redis : "Redis", lag),
        json_sprintf("sent      %lld records, and %lld are pending", report.published,
                     report.pending),
        json_sprintf("received  %lld records; %lld refused, %lld malformed", report.received,
                     report.refused, report.malformed));

    return weir_reason_put(status, report.linked ? "cannot-publish" : report.reason_code, reason);
}

const struct weir_part weir_fleet_part = {.name = "fleet",
                                          .check = check,
                                          .start = start,
                                          .reload = reload,
                                          .stop = stop,
                                          .status = status};
