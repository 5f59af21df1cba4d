// SPDX-License-Identifier: GPL-2.0-only
/* Writes the registry's unsent records to Redis. */
#include "parts/fleet/replica.h"

#include "core/log.h"

#include <string.h>

#define RECORDS_MAX "4000000"

/* Takes a new epoch and the stream's length, then a field, a score and a text for each record.
 * Redis undoes nothing when it refuses a command, and a record in the stream counts as delivered.
 * So every other kind of write is tried before XADD. */
static const char script[] =
    "local records, ends, stream = KEYS[1], KEYS[2], KEYS[3]\n"
    "local now = redis.call('TIME')[1] * 1000\n"
    "for _, field in ipairs(redis.call('ZRANGEBYSCORE', ends, 0, now, 'LIMIT', 0, #ARGV + 100)) "
    "do\n"
    "  redis.call('HDEL', records, field)\n"
    "  redis.call('ZREM', ends, field)\n"
    "end\n"
    "redis.call('HSETNX', records, 'epoch', ARGV[1])\n"
    "local epoch = redis.call('HGET', records, 'epoch')\n"
    "local last = redis.call('HGET', records, 'last') or '0-0'\n"
    "redis.call('HSET', records, 'last', last)\n"
    "local function rank(text) return tonumber(string.match(text or '', '^%d+')) or 0 end\n"
    "local refused = 0\n"
    "for i = 3, #ARGV, 3 do\n"
    "  local field, score, text = ARGV[i], ARGV[i + 1], ARGV[i + 2]\n"
    "  local old = redis.call('HGET', records, field)\n"
    "  if not old and redis.call('HLEN', records) >= " RECORDS_MAX " then\n"
    "    refused = refused + 1\n"
    "  elseif rank(text) > rank(old) then\n"
    "    redis.call('ZADD', ends, score, field)\n"
    "    last = redis.call('XADD', stream, 'MAXLEN', '~', ARGV[2], '*',\n"
    "                      'epoch', epoch, 'previous', last, 'record', text)\n"
    "    redis.call('HSET', records, field, text, 'last', last)\n"
    "  end\n"
    "end\n"
    "return refused\n";

struct command_words {
    char **items;
    size_t count, room;
    bool short_of_memory;
};

static void free_words(struct command_words *words)
{
    for (size_t i = 0; i < words->count; i++)
        free(words->items[i]);
    free((void *)words->items);
}

/* Takes over the word, and keeps NULL after the last. */
static void take_word(struct command_words *words, char *word)
{
    if (word && WEIR_RESERVE(*words, words->count + 2)) {
        words->items[words->count++] = word;
        return;
    }
    free(word);
    words->short_of_memory = true;
}

__attribute__((format(printf, 2, 3))) static void add_word(struct command_words *words,
                                                           const char *format, ...)
{
    char *word;
    va_list args;

    va_start(args, format);
    take_word(words, vasprintf(&word, format, args) < 0 ? NULL : word);
    va_end(args);
}

static void add_record(struct command_words *words, const struct weir_fleet_record *record,
                       int64_t skew)
{
    char address[WEIR_PREFIX_SIZE];

    add_word(words, "%s\t%s\t%s", weir_prefix_text(&record->ban.prefix, address), record->ban.jail,
             record->ban.origin);
    add_word(words, "%lld",
             record->keep == WEIR_FOREVER ? -1LL : WEIR_MAX(record->keep + skew, 1LL));
    take_word(words, weir_record_text(record, skew));
}

static bool is_shared(const struct weir_fleet *fleet, const struct weir_fleet_record *record)
{
    return record->mine || weir_fleet_jails_have(&fleet->settings.publish, record->ban.jail);
}

static int send_records(struct weir_replica *replica, const struct weir_fleet_records *records,
                        struct weir_error *error)
{
    const char *const start[] = {"EVAL",           script,        "3",
                                 replica->records, replica->ends, replica->stream};
    __attribute__((cleanup(free_words))) struct command_words words = {0};
    WEIR_REPLY *refused = NULL;
    size_t count = 0;

    for (size_t i = 0; i < WEIR_COUNT(start); i++)
        add_word(&words, "%s", start[i]);
    add_word(&words, "%08x%08x", arc4random(), arc4random());
    add_word(&words, "%u", replica->fleet->settings.stream_length);
    for (size_t i = 0; i < records->count; i++) {
        if (is_shared(replica->fleet, &records->items[i])) {
            add_record(&words, &records->items[i], weir_replica_skew(replica));
            count++;
        }
    }
    if (words.short_of_memory || !count)
        return count ? weir_fail(error, ENOMEM, "out of memory") : 0;

    int result =
        weir_redis_call(&replica->commands, (const char *const *)words.items, &refused, error);

    if (result < 0)
        return result;
    replica->fleet->report.published += (json_int_t)count;
    return refused->integer
               ? weir_fail(error, ENOSPC, "it holds " RECORDS_MAX " records, and takes no more")
               : 0;
}

/* Reports why writes fail, or with NULL that no record waits any more. */
static void report_write(struct weir_replica *replica, const struct weir_error *cause)
{
    struct weir_error *shown = &replica->fleet->report.write_error, now = {""};
    const char *redis = replica->fleet->settings.redis;

    if (cause)
        weir_fail(&now, EIO, "cannot publish to Redis at %s: %s", redis, cause->text);
    if (cause && strcmp(now.text, shown->text) != 0)
        weir_log(WEIR_LOG_WARNING, "%s", now.text);
    else if (!cause && *shown->text)
        weir_log(WEIR_LOG_NOTICE, "publishing to Redis at %s again", redis);
    *shown = now;
    weir_replica_defer_retry(replica);
}

/* Returns 1 if Redis has taken them, and 0 if it has refused. */
static int try_write(struct weir_replica *replica, const struct weir_fleet_records *records,
                     struct weir_error *error)
{
    /* After a failover, only a new connection leads to the server that takes writes. */
    int result =
        *replica->fleet->report.write_error.text ? weir_replica_connect(replica, error) : 0;

    if (result < 0 || (result = send_records(replica, records, error)) == -ECANCELED)
        return result;
    report_write(replica, result < 0 ? error : NULL);
    if (result == -EREMOTEIO || result == -ENOSPC)
        return 0;
    return result < 0 ? result : 1;
}

/* A record counts as delivered only once it has been read back. */
int weir_replica_publish(struct weir_replica *replica, struct weir_error *error)
{
    struct weir_fleet *fleet = replica->fleet;
    WEIR_RECORDS(records);

    if (!weir_fleet_publishes(&fleet->settings) || weir_monotonic_seconds() < replica->write_at)
        return 0;

    int result = weir_registry_unsent(fleet->registry, weir_monotonic_seconds() < replica->relay_at,
                                      &records, error);

    if (!result && !records.count)
        report_write(replica, NULL);
    else if (!result)
        result = try_write(replica, &records, error);

    size_t taken = result > 0 ? records.count : 0;

    result = WEIR_MIN(result, 0);
    for (size_t i = 0; !result && i < taken; i++)
        result = weir_registry_mark(
            fleet->registry, &records.items[i].ban,
            is_shared(fleet, &records.items[i]) ? WEIR_SENT : WEIR_DELIVERED, error);
    result = weir_registry_finish(fleet->registry, result, error);
    return result < 0 ? result : (int)taken;
}
