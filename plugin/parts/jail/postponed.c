// SPDX-License-Identifier: GPL-2.0-only
#include "parts/jail/postponed.h"

#include "core/log.h"

#include <string.h>

#define BURST 16
#define MAX_WAITING 262144
#define A_TURN 128
#define DELAY_US 2000000 /* lets the server and the worker have the CPU meanwhile */

static void announce(const struct weir_postponed *records, const struct weir_ban *ban)
{
    char prefix[WEIR_PREFIX_SIZE], length[WEIR_DURATION_SIZE] = "ever";

    if (ban->expires != WEIR_FOREVER)
        weir_duration_text((ban->expires - ban->since) / 1000 * 1000, length);
    /* Without the line, so that no jail that reads this log takes it for a failure. */
    weir_log(WEIR_LOG_NOTICE, "jail %s banned %s for %s, at failure %u", ban->jail,
             weir_prefix_text(&ban->prefix, prefix), length, ban->failures);
    if (ban->unrecorded)
        weir_ban_record(records->eve, WEIR_BAN_ADDED, ban);
}

static void write_now(struct weir_postponed *records, const struct weir_history_entry *entries,
                      size_t count)
{
    struct weir_error error;
    bool fails = weir_history_add(&records->history, entries, count, &error) < 0;

    if (fails && !records->history_fails)
        weir_log(WEIR_LOG_WARNING, "bans hold, but run no actions and leave no history: %s",
                 error.text);
    records->history_fails = fails;
    for (size_t i = 0; i < count; i++)
        announce(records, &entries[i].ban);
}

static void write_some(struct weir_postponed *records, size_t count)
{
    count = WEIR_MIN(count, records->bans.count - records->written);
    if (!count)
        return;
    write_now(records, records->bans.items + records->written, count);
    for (; count; count--) {
        struct weir_history_entry *entry = &records->bans.items[records->written++];

        weir_ban_free_copy(&entry->ban);
        free((void *)entry->lines);
    }
    if (records->written == records->bans.count) {
        free(records->bans.items);
        records->bans.items = NULL;
        records->bans.count = records->bans.room = records->written = 0;
    }
}

static int on_idle(sd_event_source *source, uint64_t now, void *data)
{
    struct weir_postponed *records = data;

    write_some(records, A_TURN);
    return sd_event_source_set_enabled(source, records->bans.count ? SD_EVENT_ON : SD_EVENT_OFF);
}

int weir_postponed_init(struct weir_postponed *records, const struct weir_daemon *daemon)
{
    *records = (struct weir_postponed){.eve = daemon->eve};
    weir_history_init(&records->history, daemon->settings->state_dir);

    int result = sd_event_add_time(daemon->loop, &records->idle, CLOCK_MONOTONIC, UINT64_MAX, 0,
                                   on_idle, records);

    return result < 0 ? result
                      : sd_event_source_set_priority(records->idle, SD_EVENT_PRIORITY_IDLE);
}

void weir_postponed_free(struct weir_postponed *records)
{
    write_some(records, SIZE_MAX);
    weir_history_close(&records->history);
    sd_event_source_disable_unref(records->idle);
}

bool weir_postponed_should_wait(const struct weir_postponed *records, size_t count)
{
    return count >= BURST || records->bans.count;
}

void weir_postponed_add(struct weir_postponed *records, const struct weir_history_entry *entry)
{
    struct weir_history_entry copy = *entry;

    if (records->bans.count == MAX_WAITING)
        write_some(records, SIZE_MAX);
    if (!entry->ban.unrecorded || !WEIR_RESERVE(records->bans, records->bans.count + 1) ||
        !weir_ban_copy(&copy.ban, &entry->ban)) {
        write_now(records, entry, 1);
        return;
    }
    if (!records->bans.count) {
        sd_event_source_set_time_relative(records->idle, DELAY_US);
        sd_event_source_set_enabled(records->idle, SD_EVENT_ON);
    }
    copy.lines = entry->lines ? strdup(entry->lines) : NULL;
    records->bans.items[records->bans.count++] = copy;
}
