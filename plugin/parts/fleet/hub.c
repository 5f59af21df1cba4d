// SPDX-License-Identifier: GPL-2.0-only
/* Reading from Redis. */
#include "parts/fleet/hub.h"

#include <string.h>

#define RETRY_SECONDS 1
#define BATCH "1000"
#define START "0-0"
/* After Redis has lost records, their origins get a start on the nodes that could stand in. */
#define RELAY_AFTER_SECONDS 2
#define RELAY_SPREAD_SECONDS 4

void weir_hub_init(struct weir_hub *hub, struct weir_fleet *fleet)
{
    *hub = (struct weir_hub){.fleet = fleet};
    hub->clock_offset = (double)weir_unix_ms() / 1e3 - weir_monotonic_seconds();
    snprintf(hub->records, WEIR_HUB_KEY_SIZE, "%s:records", fleet->settings.prefix);
    snprintf(hub->ends, WEIR_HUB_KEY_SIZE, "%s:ends", fleet->settings.prefix);
    snprintf(hub->stream, WEIR_HUB_KEY_SIZE, "%s:changes", fleet->settings.prefix);
}

static void set_id(char id[WEIR_HUB_ID_SIZE], const char *text)
{
    snprintf(id, WEIR_HUB_ID_SIZE, "%s", text);
}

/* An id is two numbers, and that is how strverscmp() reads it. */
static bool is_later(const char *id, const char *other)
{
    return strverscmp(id, other) > 0;
}

static int64_t redis_now(const struct weir_hub *hub)
{
    return (int64_t)((weir_monotonic_seconds() + hub->clock_offset) * 1000);
}

int64_t weir_hub_skew(const struct weir_hub *hub)
{
    return redis_now(hub) - weir_unix_ms();
}

int weir_hub_lose_track(struct weir_hub *hub, const char *why, struct weir_error *error)
{
    *hub->cursor = '\0';
    return weir_fail(error, ESTALE, "%s", why);
}

static int check_epoch(struct weir_hub *hub, const char *epoch, struct weir_error *error)
{
    if (*hub->epoch && strncmp(hub->epoch, epoch, WEIR_HUB_ID_SIZE - 1) != 0)
        return weir_hub_lose_track(hub, "it has lost its data", error);
    set_id(hub->epoch, epoch);
    return 0;
}

/* Redis looked at its clock at some time between question and answer. The offset moves only as far
 * as that demands, so a late answer shifts no ban. */
static int read_clock(struct weir_hub *hub, struct weir_error *error)
{
    double asked_at = weir_monotonic_seconds();
    WEIR_REPLY *time = NULL;
    int result = weir_redis_call(&hub->commands, WEIR_WORDS("TIME"), &time, error);

    if (result < 0)
        return result;

    double heard_at = hub->fleet->report.heard_at = weir_monotonic_seconds();
    double seconds = strtod(weir_reply_text(weir_reply_item(time, 0)), NULL) +
                     strtod(weir_reply_text(weir_reply_item(time, 1)), NULL) / 1e6;

    if (!(seconds > -1e10 && seconds < 1e11))
        return weir_fail(error, EPROTO, "its clock is wrong");
    hub->clock_offset = WEIR_MAX(hub->clock_offset, seconds - heard_at);
    hub->clock_offset = WEIR_MIN(hub->clock_offset, seconds - asked_at);
    return 0;
}

static uint64_t hash_allowed(const struct weir_hub *hub)
{
    const struct weir_prefixes *allowed = weir_bans_allowed(hub->fleet->bans);

    return weir_hash(allowed->items, allowed->count * sizeof(*allowed->items));
}

int weir_hub_beat(struct weir_hub *hub, struct weir_error *error)
{
    WEIR_REPLY *marks = NULL;
    int result = read_clock(hub, error);

    if (result < 0 ||
        (result =
             weir_redis_call(&hub->commands, WEIR_WORDS("HMGET", hub->records, "epoch", "last"),
                             &marks, error)) < 0 ||
        (result = check_epoch(hub, weir_reply_text(weir_reply_item(marks, 0)), error)) < 0)
        return result;

    bool behind = is_later(weir_reply_text(weir_reply_item(marks, 1)), hub->cursor);

    if (llabs(weir_hub_skew(hub) - hub->first_skew) > WEIR_CLOCK_STEP_MS)
        return weir_hub_lose_track(hub, "its clock or this host's was set", error);
    if (hash_allowed(hub) != hub->first_allowed)
        return weir_hub_lose_track(hub, "catching up, since the allow list has changed", error);
    if (behind && !strcmp(hub->awaited, hub->cursor))
        return weir_hub_lose_track(hub, "changes are missing from its stream", error);
    set_id(hub->awaited, behind ? hub->cursor : "");
    if (!behind)
        hub->fleet->report.lag_ms = 0;
    if (weir_monotonic_seconds() >
        hub->asked_at + (WEIR_HUB_BLOCK_MS + WEIR_REDIS_PATIENCE_MS) / 1e3)
        return weir_fail(error, ETIMEDOUT, "XREAD: no answer");
    return 0;
}

static int take_record(struct weir_hub *hub, const char *text, struct weir_records *records,
                       struct weir_error *error)
{
    int result = weir_records_parse(records, text, weir_hub_skew(hub), error);

    hub->fleet->report.malformed += result == -EBADMSG;
    return result == -EBADMSG ? 0 : result;
}

static int scan_some(struct weir_hub *hub, char place[WEIR_HUB_ID_SIZE], struct weir_error *error)
{
    WEIR_REPLY *page = NULL;
    WEIR_RECORDS(records);
    int result = weir_redis_call(
        &hub->commands, WEIR_WORDS("HSCAN", hub->records, place, "COUNT", BATCH), &page, error);
    const redisReply *pairs = weir_reply_item(page, 1);

    for (size_t i = 0; !result && i < weir_reply_count(pairs); i += 2) {
        const char *field = weir_reply_text(weir_reply_item(pairs, i));

        if (strcmp(field, "epoch") != 0 && strcmp(field, "last") != 0)
            result =
                take_record(hub, weir_reply_text(weir_reply_item(pairs, i + 1)), &records, error);
    }
    set_id(place, weir_reply_text(weir_reply_item(page, 0)));
    return result < 0 ? result : weir_fleet_merge(hub->fleet, &records, error);
}

/* The stream's end is noted first, so a change during the scan is met twice rather than never.
 * Whatever the scan does not show, Redis lacks. */
static int catch_up(struct weir_hub *hub, struct weir_error *error)
{
    struct weir_fleet *fleet = hub->fleet;
    WEIR_REPLY *marks = NULL;
    WEIR_REPLY *newest = NULL;
    char place[WEIR_HUB_ID_SIZE] = "0";
    int result = weir_redis_call(&hub->commands, WEIR_WORDS("HMGET", hub->records, "epoch", "last"),
                                 &marks, error);

    if (!result)
        result = weir_redis_call(&hub->commands,
                                 WEIR_WORDS("XREVRANGE", hub->stream, "+", "-", "COUNT", "1"),
                                 &newest, error);
    fleet->lacked_room = false;
    hub->first_skew = weir_hub_skew(hub);
    hub->first_allowed = hash_allowed(hub);
    if (!result && weir_fleet_publishes(&fleet->settings))
        result = weir_registry_finish(
            fleet->registry, weir_registry_resend(fleet->registry, WEIR_DELIVERED, error), error);
    while (!result && !(result = scan_some(hub, place, error)) && strcmp(place, "0") != 0)
        continue;
    if (!result)
        result = weir_registry_finish(fleet->registry,
                                      weir_registry_set_whole(fleet->registry, error), error);
    if (result < 0)
        return result;

    const char *last = weir_reply_text(weir_reply_item(marks, 1));
    const char *end = weir_reply_text(weir_reply_item(weir_reply_item(newest, 0), 0));

    set_id(hub->epoch, weir_reply_text(weir_reply_item(marks, 0)));
    set_id(hub->cursor, is_later(last, end) ? last : *end ? end : START);
    hub->relay_at =
        weir_monotonic_seconds() + RELAY_AFTER_SECONDS + RELAY_SPREAD_SECONDS * weir_chance();
    fleet->report.catch_ups++;
    return 0;
}

/* If the entry at the cursor is still there, neither a trim nor an older copy took any away. */
static int resume(struct weir_hub *hub, struct weir_error *error)
{
    WEIR_REPLY *entry = NULL;
    int result = *hub->cursor
                     ? weir_redis_call(&hub->commands,
                                       WEIR_WORDS("XRANGE", hub->stream, hub->cursor, hub->cursor),
                                       &entry, error)
                     : 0;

    if (result < 0 || weir_reply_count(entry))
        return result;
    *hub->cursor = '\0';
    return catch_up(hub, error);
}

static int ask_for_changes(struct weir_hub *hub, struct weir_error *error)
{
    char block[16];

    snprintf(block, sizeof(block), "%d", WEIR_HUB_BLOCK_MS);
    hub->asked_at = weir_monotonic_seconds();
    return weir_redis_send(
        &hub->reader,
        WEIR_WORDS("XREAD", "COUNT", BATCH, "BLOCK", block, "STREAMS", hub->stream, hub->cursor),
        error);
}

int weir_hub_connect(struct weir_hub *hub, struct weir_error *error)
{
    struct weir_fleet *fleet = hub->fleet;

    weir_redis_close(&hub->commands);

    int result = weir_redis_open(&hub->commands, &fleet->settings, fleet->stop_fd, error);

    if (!result)
        fleet->redis_address = weir_redis_address(&hub->commands);
    return result;
}

void weir_hub_defer_retry(struct weir_hub *hub)
{
    if (*hub->fleet->report.write_error.text)
        hub->write_at = weir_monotonic_seconds() + RETRY_SECONDS * (1 + weir_chance());
}

int weir_hub_join(struct weir_hub *hub, struct weir_error *error)
{
    struct weir_fleet *fleet = hub->fleet;
    int result = weir_hub_connect(hub, error);

    *hub->awaited = '\0';
    if (result < 0 || (result = read_clock(hub, error)) < 0 ||
        (result = weir_registry_finish(fleet->registry,
                                       weir_registry_resend(fleet->registry, WEIR_SENT, error),
                                       error)) < 0 ||
        (result = resume(hub, error)) < 0 ||
        (result = weir_redis_open(&hub->reader, &fleet->settings, fleet->stop_fd, error)) < 0)
        return result;
    weir_hub_defer_retry(hub);
    return ask_for_changes(hub, error);
}

void weir_hub_leave(struct weir_hub *hub)
{
    weir_redis_close(&hub->commands);
    weir_redis_close(&hub->reader);
}

static const char *field_of(const redisReply *entry, const char *name)
{
    const redisReply *fields = weir_reply_item(entry, 1);

    for (size_t i = 0; i < weir_reply_count(fields); i += 2) {
        if (!strcmp(weir_reply_text(weir_reply_item(fields, i)), name))
            return weir_reply_text(weir_reply_item(fields, i + 1));
    }
    return "";
}

/* Each entry names the one before it, which shows where the stream was trimmed. */
static int take_entries(struct weir_hub *hub, const redisReply *entries, struct weir_error *error)
{
    const char *id = hub->cursor;
    WEIR_RECORDS(records);
    int result = 0;

    for (size_t i = 0; !result && i < weir_reply_count(entries); i++) {
        const redisReply *entry = weir_reply_item(entries, i);

        if (is_later(field_of(entry, "previous"), id))
            return weir_hub_lose_track(hub, "its stream was trimmed past this node", error);
        if (*field_of(entry, "epoch"))
            result = check_epoch(hub, field_of(entry, "epoch"), error);
        if (!result)
            result = take_record(hub, field_of(entry, "record"), &records, error);
        id = weir_reply_text(weir_reply_item(entry, 0));
    }
    if (result < 0 || (result = weir_fleet_merge(hub->fleet, &records, error)) < 0 ||
        id == hub->cursor)
        return result;
    set_id(hub->cursor, id);
    hub->fleet->report.lag_ms =
        WEIR_MAX(redis_now(hub) - (strtoll(id, NULL, 10) & INT64_MAX / 2), 0);
    return 0;
}

int weir_hub_receive(struct weir_hub *hub, struct weir_error *error)
{
    WEIR_REPLY *streams = NULL;
    int result = weir_redis_take(&hub->reader, &streams, error);

    if (result < 0 || !streams)
        return result;
    result = take_entries(hub, weir_reply_item(weir_reply_item(streams, 0), 1), error);
    return result < 0 ? result : ask_for_changes(hub, error);
}
