// SPDX-License-Identifier: GPL-2.0-only
#include "stand_ins.h"

#include "worker/filter/filter.h"
#include "worker/source.h"

struct worker worker;
struct store store;

const json_t *__wrap_weir_source_positions(struct weir_source *source)
{
    return worker.positions;
}

void __wrap_weir_source_save(struct weir_source *source, const char *name, const char *position)
{
    CHECK(!json_object_set_new(worker.positions, name, json_string(position)));
}

void __wrap_weir_stream_deliver(struct weir_stream *stream, const struct weir_line *lines,
                                size_t count, enum weir_arrival arrival)
{
    for (size_t i = 0; i < count; i++)
        CHECK(lines[i].length > WEIR_FILTER_MAX_LINE ||
              !memchr(lines[i].text, '\n', lines[i].length));
    worker.lines += count;
}

uint64_t *__wrap_weir_source_counters(struct weir_source *source)
{
    static uint64_t counters[WEIR_MAX_SOURCE_COUNTERS];

    return counters;
}

void __wrap_weir_source_problem(struct weir_source *source, const char *subject,
                                const char *problem)
{
}

void __wrap_weir_source_damaged(struct weir_source *source, const char *name, const char *subject)
{
    worker.damaged = true;
}

struct weir_stream *__wrap_weir_stream_open(struct weir_source *source,
                                            const struct weir_jail_set *jails)
{
    return (struct weir_stream *)&worker;
}

void __wrap_weir_stream_close(struct weir_stream *stream)
{
}

static bool picks(const struct weir_ban_filter *filter, const struct weir_ban *ban)
{
    return (!filter->prefix || !memcmp(filter->prefix, &ban->prefix, sizeof(ban->prefix))) &&
           (!filter->jail || !strcmp(filter->jail, ban->jail)) &&
           (!filter->origin || !strcmp(filter->origin, ban->origin));
}

struct weir_ban *find_ban(const struct weir_ban_filter *filter)
{
    for (size_t i = 0; i < store.count; i++) {
        if (picks(filter, &store.items[i]))
            return &store.items[i];
    }
    return NULL;
}

int remove_bans(const struct weir_ban_filter *filter)
{
    int count = 0;

    for (struct weir_ban *ban; (ban = find_ban(filter)); count++) {
        weir_ban_free_copy(ban);
        *ban = store.items[--store.count];
    }
    return count;
}

void put_ban(const struct weir_ban *ban)
{
    struct weir_ban copy;

    CHECK(weir_ban_copy(&copy, ban));
    remove_bans(&(struct weir_ban_filter){&copy.prefix, copy.jail, copy.origin});
    CHECK(WEIR_PUSH(store, copy));
}

/* The jail "full" has no room. */
int __wrap_weir_bans_add(struct weir_bans *bans, const struct weir_ban *list, size_t count,
                         weir_ban_refusal *refused, void *data, struct weir_error *error)
{
    int added = 0;

    for (size_t i = 0; i < count; i++) {
        struct weir_error why;
        int code = weir_ban_check_fields(list[i].jail, list[i].ports, list[i].protocols, &why);

        if (!code && !strcmp(list[i].jail, "full"))
            code = weir_fail(&why, ENOSPC, "there is no room");
        if (code)
            refused(i, code, why.text, data);
        else
            put_ban(&list[i]);
        added += !code;
    }
    return added;
}

int __wrap_weir_bans_remove(struct weir_bans *bans, const struct weir_ban_filter *filters,
                            size_t count, bool *found, struct weir_error *error)
{
    int removed = 0;

    for (size_t i = 0; i < count; i++)
        removed += remove_bans(&filters[i]);
    return removed;
}

int __wrap_weir_bans_check_settings(const struct weir_bans *bans, struct weir_error *error)
{
    return 0;
}

int __wrap_weir_bans_restore(struct weir_bans *bans, struct weir_error *error)
{
    return 0;
}
