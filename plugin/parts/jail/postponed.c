// SPDX-License-Identifier: GPL-2.0-only
#include "parts/jail/postponed.h"

#define BURST 16
#define MAX_WAITING 262144
#define A_TURN 32
#define DELAY_US 2000000 /* lets the server and the worker have the CPU meanwhile */

static void write_some(struct weir_postponed *records, size_t count)
{
    for (; count && records->written < records->bans.count; count--) {
        struct weir_ban *ban = &records->bans.items[records->written++];

        weir_ban_record(records->eve, WEIR_BAN_ADDED, ban);
        weir_ban_free_copy(ban);
    }
    if (records->written == records->bans.count) {
        free(records->bans.items);
        *records = (struct weir_postponed){.eve = records->eve, .idle = records->idle};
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

    int result = sd_event_add_time(daemon->loop, &records->idle, CLOCK_MONOTONIC, UINT64_MAX, 0,
                                   on_idle, records);

    return result < 0 ? result
                      : sd_event_source_set_priority(records->idle, SD_EVENT_PRIORITY_IDLE);
}

void weir_postponed_free(struct weir_postponed *records)
{
    write_some(records, SIZE_MAX);
    sd_event_source_disable_unref(records->idle);
}

bool weir_postponed_should_wait(const struct weir_postponed *records, size_t count)
{
    return count >= BURST || records->bans.count;
}

void weir_postponed_add(struct weir_postponed *records, const struct weir_ban *ban)
{
    struct weir_ban copy;

    if (records->bans.count == MAX_WAITING)
        write_some(records, SIZE_MAX);
    if (!records->bans.count) {
        sd_event_source_set_time_relative(records->idle, DELAY_US);
        sd_event_source_set_enabled(records->idle, SD_EVENT_ON);
    }
    if (WEIR_RESERVE(records->bans, records->bans.count + 1) && weir_ban_copy(&copy, ban))
        records->bans.items[records->bans.count++] = copy;
    else
        weir_ban_record(records->eve, WEIR_BAN_ADDED, ban);
}
