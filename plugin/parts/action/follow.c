// SPDX-License-Identifier: GPL-2.0-only
/* From the history of bans and the store's changes to the actions' events. */
#include "core/log.h"
#include "parts/action/service.h"

#include <string.h>

/* An older ban was made while the actions were off, and is no news. */
#define NEWS_MS 3600000
#define LOOKUPS_A_TURN 256
#define STEP_NS 2000000000
#define QUIET_SECONDS 60

struct following {
    struct weir_action_service *service;
    struct weir_error *error;
    int64_t cursor;
};

json_t *weir_action_event(const struct weir_history_entry *entry, bool is_unban)
{
    char source[WEIR_PREFIX_SIZE], host[HOST_NAME_MAX + 1] = "";

    gethostname(host, HOST_NAME_MAX);

    json_t *event =
        json_pack("{s:s, s:o, s:s, s:I, s:o}", "event", is_unban ? "unban" : "ban", "host",
                  weir_json_text(host), "source", weir_prefix_text(&entry->source, source),
                  "failures", (json_int_t)entry->ban.failures, "lines", weir_history_lines(entry));

    json_object_update_new(event, weir_ban_json(&entry->ban));
    json_object_del(event, "origin");
    if (is_unban)
        json_object_set_new(event, "still_banned", json_false());
    return event;
}

static int push(struct weir_action_state *action, const json_t *event, struct weir_error *error)
{
    action->waiting++;
    return weir_action_queue_push(action->service->queue, action->name, event, error);
}

/* Queues the unban of a watched ban, if there is one. */
static int end_watch(struct weir_action_state *action, const struct weir_watched_ban *ban,
                     bool renewed, struct weir_error *error)
{
    json_auto_t *event = NULL;
    int result = weir_action_queue_unwatch(action->service->queue, ban, &event, error);

    if (result <= 0 || !action->settings->on_unban)
        return WEIR_MIN(result, 0);
    if ((result = weir_action_queue_watches(action->service->queue, ban, error)) < 0)
        return result;
    json_object_set_new(event, "event", json_string("unban"));
    json_object_set_new(event, "still_banned", json_boolean(result || renewed));
    return push(action, event, error);
}

static int queue_ban(struct weir_action_state *action, const struct weir_history_entry *entry,
                     struct weir_error *error)
{
    struct weir_watched_ban ban = {.prefix = entry->ban.prefix};

    if (action->waiting >= action->settings->queue) {
        action->dropped++;
        if (weir_is_due(&action->next_drop_warning, QUIET_SECONDS))
            weir_log(WEIR_LOG_WARNING, "action %s misses bans, since %u events wait in its queue",
                     action->name, action->waiting);
        return 0;
    }

    json_auto_t *event = weir_action_event(entry, false);

    memcpy(ban.action, action->name, sizeof(ban.action));
    snprintf(ban.jail, sizeof(ban.jail), "%s", entry->ban.jail);

    /* So that an action's bans and unbans of one address always alternate. */
    int result = action->settings->on_ban ? end_watch(action, &ban, true, error) : 0;

    if (!result && action->settings->on_unban)
        result = weir_action_queue_watch(action->service->queue, &ban, event, error);
    return result < 0 || !action->settings->on_ban ? result : push(action, event, error);
}

static int take_entry(const struct weir_history_entry *entry, void *data)
{
    struct following *following = data;
    const struct weir_action_service *service = following->service;
    bool is_news = entry->ban.since > weir_unix_ms() - NEWS_MS;
    int result = 0;

    following->cursor = entry->id;
    for (size_t i = 0; is_news && !result && i < service->actions.count; i++) {
        if (weir_action_is_for(service->actions.items[i]->settings, entry->ban.jail))
            result = queue_ban(service->actions.items[i], entry, following->error);
    }
    return result;
}

static int follow_history(struct weir_action_service *service, struct weir_error *error)
{
    struct following following = {service, error, 0};
    int64_t saved = 0, end = 0;
    int result = weir_action_queue_cursor(service->queue, &saved, error);

    if (result < 0 || (result = weir_history_end(&service->history, &end, error)) < 0 ||
        saved == end)
        return result;
    /* The first actions begin at the end. A history that ends too early is a new file. */
    following.cursor = saved < 0 ? end : saved > end ? 0 : saved;

    int64_t from = following.cursor;

    if ((result = weir_history_after(&service->history, from, take_entry, &following, error)) < 0)
        return result;
    if (following.cursor == from)
        following.cursor = WEIR_MIN(end, from + WEIR_BAN_BATCH);
    result = weir_action_queue_set_cursor(service->queue, following.cursor, error);
    return result < 0 ? result : following.cursor < end;
}

/* It only collects, since the bans' lock is held meanwhile. */
static int note_change(const struct weir_ban *ban, void *data)
{
    struct weir_prefixes *changed = data;

    return WEIR_PUSH(*changed, ban->prefix) ? 0 : -ENOMEM;
}

static int follow_changes(struct weir_action_service *service, struct weir_error *error)
{
    struct weir_prefixes changed = {0};
    int64_t booted_ns = weir_booted_ns();
    int result = weir_bans_changes(service->bans, &service->changes, note_change, &changed, error);

    if (!result || (result > 0 && llabs(booted_ns - service->booted_ns) > STEP_NS))
        result = weir_action_queue_make_due(service->queue, NULL, error);
    if (result >= 0)
        service->booted_ns = booted_ns;
    for (size_t i = 0; result >= 0 && i < changed.count; i++)
        result = weir_action_queue_make_due(service->queue, &changed.items[i], error);
    free(changed.items);
    return WEIR_MIN(result, 0);
}

static int note_end(const struct weir_ban *ban, void *end)
{
    *(int64_t *)end = weir_ban_end(ban);
    return 0;
}

/* An unban is queued even past the limit. It takes the place of a watched ban, so nothing grows. */
static int look_up(struct weir_action_service *service, const struct weir_watched_ban *ban,
                   int64_t now, struct weir_error *error)
{
    const struct weir_ban_filter filter = {.prefix = &ban->prefix, .jail = ban->jail, .origin = ""};
    struct weir_action_state *action = NULL;
    int64_t end = 0;

    for (size_t i = 0; i < service->actions.count; i++) {
        if (!strcmp(service->actions.items[i]->name, ban->action))
            action = service->actions.items[i];
    }
    if (!action)
        return weir_action_queue_put_off(service->queue, ban, INT64_MAX, error);

    int result = weir_bans_list(service->bans, &filter, note_end, &end, error);

    if (result > 0)
        return weir_action_queue_put_off(service->queue, ban, WEIR_MAX(end, now + 1), error);
    return result < 0 ? result : end_watch(action, ban, false, error);
}

static int follow_watched(struct weir_action_service *service, struct weir_error *error)
{
    struct weir_watched_ban ban;
    int64_t now = weir_unix_ms();
    int result = weir_action_queue_watches(service->queue, NULL, error);

    if (result <= 0) {
        service->changes = -1;
        return result;
    }
    result = follow_changes(service, error);
    for (int i = 0; !result && i < LOOKUPS_A_TURN; i++) {
        if ((result = weir_action_queue_due(service->queue, now, &ban, error)) <= 0)
            return result;
        result = look_up(service, &ban, now, error);
    }
    /* Whoever has the bans' lock goes first. */
    if (result == -ENOLCK)
        return 0;
    return result < 0 ? result : 1;
}

int weir_actions_follow(struct weir_action_service *service, struct weir_error *error)
{
    int more_bans = follow_history(service, error);
    int result = weir_action_queue_finish(service->queue, more_bans, error);

    if (result < 0)
        return result;

    int more_unbans = follow_watched(service, error);

    result = weir_action_queue_finish(service->queue, more_unbans, error);
    return result < 0 ? result : more_bans || more_unbans;
}
