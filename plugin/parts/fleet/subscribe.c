// SPDX-License-Identifier: GPL-2.0-only
/* Reads from Redis: a catch-up from the hash of records, and then the stream of changes. */
#include "parts/fleet/replica.h"

#include <string.h>

#define RETRY_SECONDS 1
#define BATCH "1000"
#define START "0-0"
/* After Redis has lost records, their origins get a start on the nodes that could stand in. */
#define RELAY_AFTER_SECONDS 2
#define RELAY_SPREAD_SECONDS 4

void weir_replica_init(struct weir_replica *replica, struct weir_fleet *fleet)
{
    *replica = (struct weir_replica){.fleet = fleet};
    replica->clock_offset = (double)weir_unix_ms() / 1e3 - weir_monotonic_seconds();
    snprintf(replica->records, WEIR_REPLICA_KEY_SIZE, "%s:records", fleet->settings.prefix);
    snprintf(replica->ends, WEIR_REPLICA_KEY_SIZE, "%s:ends", fleet->settings.prefix);
    snprintf(replica->stream, WEIR_REPLICA_KEY_SIZE, "%s:changes", fleet->settings.prefix);
}

static void set_id(char id[WEIR_REPLICA_ID_SIZE], const char *text)
{
    snprintf(id, WEIR_REPLICA_ID_SIZE, "%s", text);
}

/* An id is two numbers, and that is how strverscmp() reads it. */
static bool is_later(const char *id, const char *other)
{
    return strverscmp(id, other) > 0;
}

static int64_t redis_now(const struct weir_replica *replica)
{
    return (int64_t)((weir_monotonic_seconds() + replica->clock_offset) * 1000);
}

int64_t weir_replica_skew(const struct weir_replica *replica)
{
    return redis_now(replica) - weir_unix_ms();
}

int weir_replica_force_catch_up(struct weir_replica *replica, const char *why,
                                struct weir_error *error)
{
    *replica->cursor = '\0';
    return weir_fail(error, ESTALE, "%s", why);
}

static int check_epoch(struct weir_replica *replica, const char *epoch, struct weir_error *error)
{
    if (*replica->epoch && strncmp(replica->epoch, epoch, WEIR_REPLICA_ID_SIZE - 1) != 0)
        return weir_replica_force_catch_up(replica, "it has lost its data", error);
    set_id(replica->epoch, epoch);
    return 0;
}

/* Redis looked at its clock at some time between question and answer. The offset moves only as far
 * as that demands, so a late answer shifts no ban. */
static int read_clock(struct weir_replica *replica, struct weir_error *error)
{
    double asked_at = weir_monotonic_seconds();
    WEIR_REPLY *time = NULL;
    int result = weir_redis_call(&replica->commands, WEIR_WORDS("TIME"), &time, error);

    if (result < 0)
        return result;

    double heard_at = replica->fleet->report.heard_at = weir_monotonic_seconds();
    double seconds = strtod(weir_reply_text(weir_reply_item(time, 0)), NULL) +
                     strtod(weir_reply_text(weir_reply_item(time, 1)), NULL) / 1e6;

    if (!(seconds > -1e10 && seconds < 1e11))
        return weir_fail(error, EPROTO, "its clock is wrong");
    replica->clock_offset = WEIR_MAX(replica->clock_offset, seconds - heard_at);
    replica->clock_offset = WEIR_MIN(replica->clock_offset, seconds - asked_at);
    return 0;
}

static uint64_t hash_allowed(const struct weir_replica *replica)
{
    const struct weir_prefixes *allowed = &weir_bans_allowed(replica->fleet->bans)->list;

    return weir_hash(allowed->items, allowed->count * sizeof(*allowed->items));
}

int weir_replica_heartbeat(struct weir_replica *replica, struct weir_error *error)
{
    WEIR_REPLY *marks = NULL;
    int result = read_clock(replica, error);

    if (result < 0 ||
        (result = weir_redis_call(&replica->commands,
                                  WEIR_WORDS("HMGET", replica->records, "epoch", "last"), &marks,
                                  error)) < 0 ||
        (result = check_epoch(replica, weir_reply_text(weir_reply_item(marks, 0)), error)) < 0)
        return result;

    bool behind = is_later(weir_reply_text(weir_reply_item(marks, 1)), replica->cursor);

    if (llabs(weir_replica_skew(replica) - replica->first_skew) > WEIR_CLOCK_STEP_MS)
        return weir_replica_force_catch_up(replica, "its clock or this host's was set", error);
    if (hash_allowed(replica) != replica->first_allowed)
        return weir_replica_force_catch_up(replica, "catching up, since the allow list has changed",
                                           error);
    if (behind && !strcmp(replica->awaited, replica->cursor))
        return weir_replica_force_catch_up(replica, "changes are missing from its stream", error);
    set_id(replica->awaited, behind ? replica->cursor : "");
    if (!behind)
        replica->fleet->report.lag_ms = 0;
    if (weir_monotonic_seconds() >
        replica->asked_at + (WEIR_REPLICA_BLOCK_MS + WEIR_REDIS_TIMEOUT_MS) / 1e3)
        return weir_fail(error, ETIMEDOUT, "XREAD: no answer");
    return 0;
}

static int take_record(struct weir_replica *replica, const char *text,
                       struct weir_fleet_records *records, struct weir_error *error)
{
    int result = weir_records_parse(records, text, weir_replica_skew(replica), error);

    replica->fleet->report.malformed += result == -EBADMSG;
    return result == -EBADMSG ? 0 : result;
}

static int scan_some(struct weir_replica *replica, char place[WEIR_REPLICA_ID_SIZE],
                     struct weir_error *error)
{
    WEIR_REPLY *page = NULL;
    WEIR_RECORDS(records);
    int result =
        weir_redis_call(&replica->commands,
                        WEIR_WORDS("HSCAN", replica->records, place, "COUNT", BATCH), &page, error);
    const redisReply *pairs = weir_reply_item(page, 1);

    for (size_t i = 0; !result && i < weir_reply_count(pairs); i += 2) {
        const char *field = weir_reply_text(weir_reply_item(pairs, i));

        if (strcmp(field, "epoch") != 0 && strcmp(field, "last") != 0)
            result = take_record(replica, weir_reply_text(weir_reply_item(pairs, i + 1)), &records,
                                 error);
    }
    set_id(place, weir_reply_text(weir_reply_item(page, 0)));
    return result < 0 ? result : weir_fleet_merge(replica->fleet, &records, error);
}

/* The stream's end is noted first, so a change during the scan is met twice rather than never.
 * Whatever the scan does not show, Redis lacks. */
static int catch_up(struct weir_replica *replica, struct weir_error *error)
{
    struct weir_fleet *fleet = replica->fleet;
    WEIR_REPLY *marks = NULL;
    WEIR_REPLY *newest = NULL;
    char place[WEIR_REPLICA_ID_SIZE] = "0";
    int result = weir_redis_call(
        &replica->commands, WEIR_WORDS("HMGET", replica->records, "epoch", "last"), &marks, error);

    if (!result)
        result = weir_redis_call(&replica->commands,
                                 WEIR_WORDS("XREVRANGE", replica->stream, "+", "-", "COUNT", "1"),
                                 &newest, error);
    fleet->lacked_room = false;
    replica->first_skew = weir_replica_skew(replica);
    replica->first_allowed = hash_allowed(replica);
    if (!result && weir_fleet_publishes(&fleet->settings))
        result = weir_registry_finish(
            fleet->registry, weir_registry_resend(fleet->registry, WEIR_DELIVERED, error), error);
    while (!result && !(result = scan_some(replica, place, error)) && strcmp(place, "0") != 0)
        continue;
    if (!result)
        result = weir_registry_finish(fleet->registry,
                                      weir_registry_set_whole(fleet->registry, error), error);
    if (result < 0)
        return result;

    const char *last = weir_reply_text(weir_reply_item(marks, 1));
    const char *end = weir_reply_text(weir_reply_item(weir_reply_item(newest, 0), 0));

    set_id(replica->epoch, weir_reply_text(weir_reply_item(marks, 0)));
    set_id(replica->cursor, is_later(last, end) ? last : *end ? end : START);
    replica->relay_at = weir_monotonic_seconds() + RELAY_AFTER_SECONDS +
                        RELAY_SPREAD_SECONDS * weir_random_fraction();
    fleet->report.catch_ups++;
    return 0;
}

/* If the entry at the cursor is still there, neither a trim nor an older copy took any away. */
static int resume(struct weir_replica *replica, struct weir_error *error)
{
    WEIR_REPLY *entry = NULL;
    int result = *replica->cursor ? weir_redis_call(&replica->commands,
                                                    WEIR_WORDS("XRANGE", replica->stream,
                                                               replica->cursor, replica->cursor),
                                                    &entry, error)
                                  : 0;

    if (result < 0 || weir_reply_count(entry))
        return result;
    *replica->cursor = '\0';
    return catch_up(replica, error);
}

static int ask_for_changes(struct weir_replica *replica, struct weir_error *error)
{
    char block[16];

    snprintf(block, sizeof(block), "%d", WEIR_REPLICA_BLOCK_MS);
    replica->asked_at = weir_monotonic_seconds();
    return weir_redis_send(&replica->reader,
                           WEIR_WORDS("XREAD", "COUNT", BATCH, "BLOCK", block, "STREAMS",
                                      replica->stream, replica->cursor),
                           error);
}

int weir_replica_connect(struct weir_replica *replica, struct weir_error *error)
{
    struct weir_fleet *fleet = replica->fleet;

    weir_redis_close(&replica->commands);

    int result = weir_redis_open(&replica->commands, &fleet->settings, fleet->stop_fd, error);

    if (!result)
        fleet->redis_address = weir_redis_address(&replica->commands);
    return result;
}

void weir_replica_defer_retry(struct weir_replica *replica)
{
    if (*replica->fleet->report.write_error.text)
        replica->write_at = weir_monotonic_seconds() + RETRY_SECONDS * (1 + weir_random_fraction());
}

int weir_replica_join(struct weir_replica *replica, struct weir_error *error)
{
    struct weir_fleet *fleet = replica->fleet;
    int result = weir_replica_connect(replica, error);

    *replica->awaited = '\0';
    if (result < 0 || (result = read_clock(replica, error)) < 0 ||
        (result = weir_registry_finish(fleet->registry,
                                       weir_registry_resend(fleet->registry, WEIR_SENT, error),
                                       error)) < 0 ||
        (result = resume(replica, error)) < 0 ||
        (result = weir_redis_open(&replica->reader, &fleet->settings, fleet->stop_fd, error)) < 0)
        return result;
    weir_replica_defer_retry(replica);
    return ask_for_changes(replica, error);
}

void weir_replica_leave(struct weir_replica *replica)
{
    weir_redis_close(&replica->commands);
    weir_redis_close(&replica->reader);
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
static int take_entries(struct weir_replica *replica, const redisReply *entries,
                        struct weir_error *error)
{
    const char *id = replica->cursor;
    WEIR_RECORDS(records);
    int result = 0;

    for (size_t i = 0; !result && i < weir_reply_count(entries); i++) {
        const redisReply *entry = weir_reply_item(entries, i);

        if (is_later(field_of(entry, "previous"), id))
            return weir_replica_force_catch_up(replica, "its stream was trimmed past this node",
                                               error);
        if (*field_of(entry, "epoch"))
            result = check_epoch(replica, field_of(entry, "epoch"), error);
        if (!result)
            result = take_record(replica, field_of(entry, "record"), &records, error);
        id = weir_reply_text(weir_reply_item(entry, 0));
    }
    if (result < 0 || (result = weir_fleet_merge(replica->fleet, &records, error)) < 0 ||
        id == replica->cursor)
        return result;
    set_id(replica->cursor, id);
    replica->fleet->report.lag_ms =
        WEIR_MAX(redis_now(replica) - (strtoll(id, NULL, 10) & INT64_MAX / 2), 0);
    return 0;
}

int weir_replica_receive(struct weir_replica *replica, struct weir_error *error)
{
    WEIR_REPLY *streams = NULL;
    int result = weir_redis_take(&replica->reader, &streams, error);

    if (result < 0 || !streams)
        return result;
    result = take_entries(replica, weir_reply_item(weir_reply_item(streams, 0), 1), error);
    return result < 0 ? result : ask_for_changes(replica, error);
}
