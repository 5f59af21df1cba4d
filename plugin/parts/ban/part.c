// SPDX-License-Identifier: GPL-2.0-only
/* The daemon's ban service: restores bans, reclaims expired ones, and follows interfaces. */
#include "core/part.h"
#include "core/log.h"
#include "core/reason.h"
#include "parts/ban/ban.h"
#include "parts/ban/schedule.h"

#include <string.h>

#define MAINTAIN_US 500000
#define LOCK_WAIT_SECONDS 0.5

struct ban_service {
    const struct weir_daemon *daemon;
    struct weir_bans *bans;
    struct weir_ban_schedule schedule;
    sd_event_source *timer;
    struct weir_error last_error;
    bool restored;  /* since the settings were taken */
    json_t *status; /* the latest, for while the lock is taken */
};

static int check(const struct weir_settings *settings, struct weir_error *error)
{
    struct weir_ban_settings own;
    int result = weir_ban_settings_read(settings, &own, error);

    weir_ban_settings_free(&own);
    if (result < 0 || own.given)
        return result < 0 ? result : 1;
    return weir_node_get(settings->tree, "jails") || weir_node_get(settings->tree, "fleet")
               ? WEIR_PART_SERVES
               : 0;
}

static void log_result(struct ban_service *service, int result, const struct weir_error *error)
{
    if (result == -ENOLCK && !weir_bans_finds_lock_taken(service->bans, WEIR_LOCK_LONG_SECONDS))
        return;
    if (result < 0 && strcmp(error->text, service->last_error.text) != 0)
        weir_log(WEIR_LOG_WARNING, "%s", error->text);
    service->last_error = result < 0 ? *error : (struct weir_error){""};
}

static int restore(struct ban_service *service, struct weir_error *error)
{
    int result = weir_bans_restore(service->bans, error);

    service->restored = result != -ENOLCK;
    return result;
}

static int on_timer(sd_event_source *source, uint64_t now, void *data)
{
    struct ban_service *service = data;
    struct weir_error error;
    int result =
        service->restored ? weir_bans_maintain(service->bans, &error) : restore(service, &error);

    log_result(service, result, &error);
    weir_ban_schedule_tick(&service->schedule);
    sd_event_source_set_time_relative(source, result >= WEIR_BAN_BATCH ? 0 : MAINTAIN_US);
    return sd_event_source_set_enabled(source, SD_EVENT_ONESHOT);
}

static int reload(void *state, struct weir_error *error)
{
    struct ban_service *service = state;
    struct weir_bans *fresh;
    const struct weir_lock_wait wait = {.seconds = LOCK_WAIT_SECONDS};
    int result = weir_bans_open_waiting(service->daemon->settings, wait, &fresh, error);

    weir_ban_schedule_take(&service->schedule, service->daemon->settings);
    if (result < 0)
        return result;
    weir_bans_close(service->bans);
    service->bans = fresh;
    result = restore(service, error);
    if (result != -ENETDOWN && result != -ENOLCK)
        return result;
    /* At boot, the interface may come later. The timer tries again. */
    log_result(service, result, error);
    return 0;
}

static void stop(void *state)
{
    struct ban_service *service = state;

    sd_event_source_disable_unref(service->timer);
    weir_ban_schedule_stop(&service->schedule);
    weir_bans_close(service->bans);
    json_decref(service->status);
    free(service);
}

static int start(const struct weir_daemon *daemon, void **state, struct weir_error *error)
{
    struct ban_service *service = *state = calloc(1, sizeof(*service));

    if (!service)
        return weir_fail(error, ENOMEM, "out of memory");
    service->daemon = daemon;

    int result = reload(service, error);

    if (!result && sd_event_add_time_relative(daemon->loop, &service->timer, CLOCK_MONOTONIC,
                                              MAINTAIN_US, 0, on_timer, service) < 0)
        result = weir_fail(error, ENOMEM, "out of memory");
    if (result < 0)
        stop(service);
    return result;
}

static json_t *status(void *state)
{
    struct ban_service *service = state;
    struct weir_error error;
    json_t *found = weir_bans_status(service->bans, &error);
    bool waits = !found && weir_bans_finds_lock_taken(service->bans, 0);

    if (!waits) {
        json_decref(service->status);
        service->status = found;
    }

    json_t *status = service->status ? json_copy(service->status) : json_object();

    if (!service->status ||
        (waits && weir_bans_finds_lock_taken(service->bans, WEIR_LOCK_LONG_SECONDS))) {
        json_object_set_new(status, "active", json_false());
        json_object_set_new(status, "partial", json_false());
        weir_reason_put(status, waits ? "lock-held" : "store", error.text);
    }
    return status;
}

const struct weir_part weir_ban_part = {.name = "ban",
                                        .check = check,
                                        .start = start,
                                        .reload = reload,
                                        .stop = stop,
                                        .status = status};
