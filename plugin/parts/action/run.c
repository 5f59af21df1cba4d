// SPDX-License-Identifier: GPL-2.0-only
/* Takes an action's events from the queue, and tries each until it works or is given up. */
#include "core/log.h"
#include "parts/action/job.h"
#include "parts/action/service.h"

#define LONGEST_DELAY_MS 3600000
#define QUIET_SECONDS 60

static const char *text_of(const json_t *event, const char *key)
{
    return json_string_value(json_object_get(event, key)) ?: "?";
}

static void finish_event(struct weir_action_state *action)
{
    json_decref(action->event);
    action->event = NULL;
    action->finished = action->taken;
    action->waiting -= !!action->waiting;
    action->tries = 0;
}

/* If the file cannot be written, `finished` still keeps the event from being run again. */
static void drop_finished(struct weir_action_state *action)
{
    struct weir_action_queue *queue = action->service->queue;
    struct weir_error ignored;

    if (queue)
        weir_action_queue_finish(
            queue, weir_action_queue_drop(queue, action->name, action->finished, &ignored),
            &ignored);
}

static void on_ended(void *data, int status, const char *why)
{
    struct weir_action_state *action = data;
    const struct weir_action *settings = action->settings;
    bool again = status && status != WEIR_ACTION_REFUSED && action->tries < settings->retries;

    (void)weir_fail(&action->last_error, EIO, "%s", why);
    if (status && (!again || weir_is_due(&action->next_warning, QUIET_SECONDS)))
        weir_log(WEIR_LOG_WARNING, "action %s %s the %s of %s: %s", action->name,
                 again ? "will retry" : "gives up on", text_of(action->event, "event"),
                 text_of(action->event, "address"), why);
    if (again) {
        int64_t delay = WEIR_MIN(settings->retry_delay << action->tries, LONGEST_DELAY_MS);

        action->retry_at = weir_monotonic_seconds() + (double)delay / 1000;
        action->tries++;
        action->retried++;
        return;
    }
    action->failed += !!status;
    action->done += !status;
    finish_event(action);
    drop_finished(action);
    if (action->waiting)
        sd_event_source_set_time_relative(action->service->timer, 0);
}

int weir_action_advance(struct weir_action_state *action, struct weir_error *error)
{
    struct weir_action_service *service = action->service;
    struct weir_error why = {"out of memory"};

    if (action->process.pid || action->retry_at > weir_monotonic_seconds())
        return 0;
    if (!action->event) {
        int result = action->waiting ? weir_action_queue_next(service->queue, action->name,
                                                              &action->taken, &action->event, error)
                                     : 0;

        if (result <= 0)
            return result;
    }

    json_auto_t *job =
        json_pack("{s:O, s:O}", "setup", action->settings->setup, "event", action->event);

    if (!job || weir_action_process_start(&action->process, service->daemon->loop, job, on_ended,
                                          action, &why) < 0)
        on_ended(action, -1, why.text);
    return 0;
}
