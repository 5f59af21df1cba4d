// SPDX-License-Identifier: GPL-2.0-only
/* The actions, as a part of the daemon. It learns of bans from files, so no jail waits for it. */
#include "core/log.h"
#include "core/reason.h"
#include "parts/action/service.h"

#include <string.h>

#define TICK_US 200000
#define LOCK_WAIT_SECONDS 0.02

static int check(const struct weir_settings *settings, struct weir_error *error)
{
    WEIR_ACTIONS(actions);
    int result = weir_actions_read(&actions, settings->tree, error);

    return result < 0 ? result : actions.count > 0;
}

static void close_queue(struct weir_action_service *service)
{
    weir_action_queue_close(service->queue);
    service->queue = NULL;
    service->queue_fits = false;
    /* A new file may number its events anew. */
    for (size_t i = 0; i < service->actions.count; i++)
        service->actions.items[i]->taken = service->actions.items[i]->finished = 0;
}

static int fit_queue(struct weir_action_service *service, struct weir_error *error)
{
    json_auto_t *names = json_array();
    int result = 0;

    for (size_t i = 0; result >= 0 && i < service->actions.count; i++) {
        struct weir_action_state *action = service->actions.items[i];

        json_array_append_new(names, json_string(action->name));
        result = weir_action_queue_count(service->queue, action->name, action->finished, error);
        action->waiting = WEIR_MAX(result, 0);
    }
    if (result >= 0)
        result = weir_action_queue_keep_only(service->queue, names, error);
    return weir_action_queue_finish(service->queue, result, error);
}

static int open_files(struct weir_action_service *service, struct weir_error *error)
{
    const struct weir_settings *settings = service->daemon->settings;
    const struct weir_lock_wait wait = {.seconds = LOCK_WAIT_SECONDS};
    int result = 0;

    if (service->queue && weir_action_queue_moved(service->queue))
        close_queue(service);
    if (!service->queue)
        result = weir_action_queue_open(settings->state_dir, &service->queue, error);
    if (!result && !service->queue_fits)
        result = fit_queue(service, error);
    if (!result && !service->bans)
        result = weir_bans_open_waiting(settings, wait, &service->bans, error);
    return result;
}

/* What is queued is run even while nothing can be added, as on a full disk. */
static int work(struct weir_action_service *service, struct weir_error *error)
{
    int result = open_files(service, error);

    if (!result)
        result = weir_actions_follow(service, error);
    for (size_t i = 0; result != -EUCLEAN && service->queue && i < service->actions.count; i++) {
        int advanced = weir_action_advance(service->actions.items[i], error);

        result = advanced < 0 ? advanced : result;
    }
    service->queue_fits = result >= 0;
    if (result < 0)
        service->changes = -1;
    if (result == -EUCLEAN) {
        close_queue(service);
        return weir_action_queue_replace(service->daemon->settings->state_dir, error) < 0 ? -EIO
                                                                                          : 1;
    }
    return result;
}

static int on_timer(sd_event_source *source, uint64_t now, void *data)
{
    struct weir_action_service *service = data;
    struct weir_error error;
    int result = service->actions.count ? work(service, &error) : 0;

    if (result < 0 && !*service->trouble.text)
        weir_log(WEIR_LOG_WARNING, "actions wait: %s", error.text);
    service->trouble = result < 0 ? error : (struct weir_error){""};
    sd_event_source_set_time_relative(source, result > 0 ? 0 : TICK_US);
    return sd_event_source_set_enabled(source, SD_EVENT_ONESHOT);
}

static void free_action(struct weir_action_state *action)
{
    weir_action_process_stop(&action->process);
    json_decref(action->event);
    free(action);
}

static int add_missing(struct weir_action_service *service, const struct weir_action *settings)
{
    for (size_t i = 0; i < service->actions.count; i++) {
        struct weir_action_state *action = service->actions.items[i];

        if (!strcmp(action->name, settings->name)) {
            action->settings = settings;
            action->retry_at = 0;
            *action->last_error.text = '\0';
            return 0;
        }
    }

    struct weir_action_state *action = malloc(sizeof(*action));

    if (!action || !WEIR_PUSH(service->actions, action)) {
        free(action);
        return -ENOMEM;
    }
    *action = (struct weir_action_state){.service = service, .settings = settings};
    snprintf(action->name, sizeof(action->name), "%s", settings->name);
    return 0;
}

/* An action keeps its queue, its counters and its process under the same name. */
static int reload(void *state, struct weir_error *error)
{
    struct weir_action_service *service = state;
    size_t kept = 0;

    weir_actions_free(&service->settings);
    for (size_t i = 0; i < service->actions.count; i++)
        service->actions.items[i]->settings = NULL;

    int result = weir_actions_read(&service->settings, service->daemon->settings->tree, error);

    for (size_t i = 0; !result && i < service->settings.count; i++) {
        if (add_missing(service, &service->settings.items[i]) < 0)
            result = weir_fail(error, ENOMEM, "out of memory");
    }
    for (size_t i = 0; i < service->actions.count; i++) {
        if (!result && service->actions.items[i]->settings)
            service->actions.items[kept++] = service->actions.items[i];
        else
            free_action(service->actions.items[i]);
    }
    service->actions.count = kept;
    service->queue_fits = false;
    weir_bans_close(service->bans);
    service->bans = NULL;
    /* At the first start this finds the history's end, before the jails can add to it. */
    on_timer(service->timer, 0, service);
    return result;
}

static void stop(void *state)
{
    struct weir_action_service *service = state;

    sd_event_source_disable_unref(service->timer);
    while (service->actions.count)
        free_action(service->actions.items[--service->actions.count]);
    free((void *)service->actions.items);
    weir_actions_free(&service->settings);
    weir_action_queue_close(service->queue);
    weir_history_close(&service->history);
    weir_bans_close(service->bans);
    free(service);
}

static int start(const struct weir_daemon *daemon, void **state, struct weir_error *error)
{
    struct weir_action_service *service = *state = malloc(sizeof(*service));

    if (!service)
        return weir_fail(error, ENOMEM, "out of memory");
    *service = (struct weir_action_service){.daemon = daemon, .changes = -1};
    weir_history_init(&service->history, daemon->settings->state_dir);

    int result = sd_event_add_time(daemon->loop, &service->timer, CLOCK_MONOTONIC, UINT64_MAX, 1000,
                                   on_timer, service);

    result = result < 0 ? weir_fail(error, -result, "event loop: %s", strerror(-result))
                        : reload(service, error);
    if (result < 0)
        stop(service);
    return result;
}

/* Or the next action to be added would get what waited, and the bans that were made meanwhile. */
static void left_off(const struct weir_settings *settings)
{
    struct weir_error error;

    if (weir_action_queue_clear(settings->state_dir, &error) < 0)
        weir_log(WEIR_LOG_WARNING, "cannot forget the removed actions: %s", error.text);
}

static json_t *describe(const struct weir_action_state *action, json_t *totals, json_t *summary)
{
    json_t *counters = json_pack("{s:I, s:I, s:I, s:I, s:I}", "done", action->done, "failed",
                                 action->failed, "retried", action->retried, "dropped",
                                 action->dropped, "waiting", (json_int_t)action->waiting);
    const char *name;
    json_t *value;

    json_object_foreach (counters, name, value)
        json_object_set_new(totals, name,
                            json_integer(json_integer_value(json_object_get(totals, name)) +
                                         json_integer_value(value)));
    json_object_set_new(counters, "last_error", weir_json_text(action->last_error.text));
    json_array_append_new(summary, json_sprintf("%s: %lld done, %lld failed, %lld dropped, %u wait",
                                                action->name, action->done, action->failed,
                                                action->dropped, action->waiting));
    return counters;
}

static json_t *status(void *state)
{
    const struct weir_action_service *service = state;
    json_t *actions = json_object(), *totals = json_object(), *summary = json_array();
    struct weir_error reason = service->trouble;
    bool active = !*reason.text && service->actions.count;

    if (!service->actions.count)
        (void)weir_fail(&reason, EINVAL, "its settings could not be taken");
    for (size_t i = 0; i < service->actions.count; i++) {
        const struct weir_action_state *action = service->actions.items[i];

        json_object_set_new(actions, action->name, describe(action, totals, summary));
        if (!*reason.text && *action->last_error.text)
            (void)weir_fail(&reason, EIO, "the last try of %s failed: %s", action->name,
                            action->last_error.text);
    }

    json_t *status =
        json_pack("{s:b, s:b, s:o, s:o, s:o}", "active", active, "partial", active && *reason.text,
                  "actions", actions, "counters", totals, "summary", summary);

    return weir_reason_put(status,
                           active                   ? "action-failed"
                           : service->actions.count ? "store"
                                                    : "not-started",
                           reason.text);
}

const struct weir_part weir_action_part = {.name = "action",
                                           .check = check,
                                           .start = start,
                                           .reload = reload,
                                           .stop = stop,
                                           .left_off = left_off,
                                           .status = status};
