// SPDX-License-Identifier: GPL-2.0-only
#include "parts/fleet/record.h"

#include <string.h>

#define TEXT_MAX 16384
/* Lua counts exactly up to twice this. */
#define RANK_MAX (1LL << 52)

int weir_records_add(struct weir_fleet_records *records, const struct weir_fleet_record *record,
                     struct weir_error *error)
{
    if (!WEIR_RESERVE(*records, records->count + 1))
        return weir_fail(error, ENOMEM, "out of memory");
    records->items[records->count] = *record;
    if (!weir_ban_copy(&records->items[records->count].ban, &record->ban))
        return weir_fail(error, ENOMEM, "out of memory");
    records->count++;
    return 0;
}

void weir_records_free(struct weir_fleet_records *records)
{
    for (size_t i = 0; i < records->count; i++)
        weir_ban_free_copy(&records->items[i].ban);
    free(records->items);
    *records = (struct weir_fleet_records){0};
}

static void shift(struct weir_fleet_record *record, int64_t by)
{
    int64_t *times[] = {&record->ban.since, &record->ban.expires, &record->keep};

    for (size_t i = 0; i < WEIR_COUNT(times); i++)
        *times[i] = *times[i] == WEIR_FOREVER ? WEIR_FOREVER : WEIR_MAX(*times[i] + by, 1);
}

char *weir_record_text(const struct weir_fleet_record *record, int64_t skew)
{
    struct weir_fleet_record shifted = *record;
    char *text;

    shift(&shifted, skew);

    json_auto_t *object = weir_ban_json(&shifted.ban);

    json_object_set_new(object, "format", json_integer(WEIR_RECORD_FORMAT));
    json_object_set_new(object, "keep_ms", json_integer(shifted.keep));

    WEIR_FREE char *json = json_dumps(object, JSON_COMPACT | JSON_REAL_PRECISION(15));

    return json && asprintf(&text, "%lld %s", (long long)record->rank, json) > 0 ? text : NULL;
}

int weir_records_parse(struct weir_fleet_records *records, const char *text, int64_t skew,
                       struct weir_error *error)
{
    char *rest;
    struct weir_fleet_record record = {.rank = strtoll(text, &rest, 10)};
    json_auto_t *object = strnlen(text, TEXT_MAX) < TEXT_MAX ? json_loads(rest, 0, NULL) : NULL;
    const struct weir_ban *ban = &record.ban;

    record.keep = json_integer_value(json_object_get(object, "keep_ms"));
    if (json_integer_value(json_object_get(object, "format")) != WEIR_RECORD_FORMAT ||
        record.rank < 1 || record.rank > RANK_MAX || record.keep < WEIR_FOREVER ||
        record.keep > RANK_MAX || weir_ban_from_json(object, &record.ban, error) < 0 ||
        !ban->expires || !weir_ban_is_name(ban->origin) ||
        weir_ban_check_fields(ban->jail, ban->ports, ban->protocols, error) < 0)
        return -EBADMSG;
    shift(&record, -skew);
    return weir_records_add(records, &record, error);
}
