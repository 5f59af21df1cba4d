// SPDX-License-Identifier: GPL-2.0-only
#include "suricata/engine/stats.h"

#define NAME_ROOM 256
#define NAME_BYTES "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789_-"

static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static json_t *latest;

/* Used by Suricata's stats thread alone. */
static json_t *present, *previous; /* by dotted name */

void weir_stats_init(void)
{
    latest = json_object();
}

void weir_stats_update(const json_t *parts)
{
    json_auto_t *copy = json_deep_copy(parts);

    /* The offload's counters are the plugin's own. */
    json_object_del(copy, "offload");
    pthread_mutex_lock(&lock);
    json_object_update(latest, copy);
    json_object_clear(copy);
    pthread_mutex_unlock(&lock);
}

/* Suricata makes an object of each dot, so a key such as a jail's name must have none. */
static void flatten(json_t *object, char name[NAME_ROOM], size_t used)
{
    const char *key;
    json_t *value;

    json_object_foreach (object, key, value) {
        size_t end = used + snprintf(name + used, NAME_ROOM - used, ".%s", key);

        if (!*key || end >= NAME_ROOM)
            continue;
        for (size_t at = used + 1; at < end; at++) {
            if (!strchr(NAME_BYTES, name[at]))
                name[at] = '_';
        }
        if (json_is_integer(value))
            json_object_set_new(present, name, json_integer(json_integer_value(value)));
        else if (json_is_object(value))
            flatten(value, name, end);
    }
}

void weir_stats_begin_interval(void)
{
    char name[NAME_ROOM] = "weir";

    json_decref(previous);
    previous = present;
    present = json_object();
    pthread_mutex_lock(&lock);
    flatten(latest, name, strlen(name));
    pthread_mutex_unlock(&lock);
}

static void copy_records(StatsTable *wider, const StatsTable *table)
{
    StatsRecord *record = wider->stats + table->nstats;
    const char *name;
    json_t *value;

    memcpy(wider->stats, table->stats, table->nstats * sizeof(*record));
    for (size_t thread = 0; table->tstats && thread < table->ntstats; thread++)
        memcpy(wider->tstats + thread * wider->nstats, table->tstats + thread * table->nstats,
               table->nstats * sizeof(*record));
    json_object_foreach (present, name, value)
        *record++ = (StatsRecord){.name = name,
                                  .short_name = strrchr(name, '.') + 1,
                                  .tm_name = "Total",
                                  .value = json_integer_value(value),
                                  .pvalue = json_integer_value(json_object_get(previous, name))};
}

int weir_stats_log(StatsLogger log, ThreadVars *thread, void *output, const StatsTable *table)
{
    StatsTable wider = *table;

    wider.nstats += json_object_size(present);

    /* The totals, and then a row for each thread. */
    WEIR_FREE StatsRecord *records =
        calloc((size_t)wider.nstats * (1 + wider.ntstats), sizeof(*records));

    if (!records)
        return log(thread, output, table);
    wider.stats = records;
    wider.tstats = table->tstats ? records + wider.nstats : NULL;
    copy_records(&wider, table);
    return log(thread, output, &wider);
}
