/* SPDX-License-Identifier: GPL-2.0-only */
/* One-shot timers. A reader with more to read sets one to 0, to yield to the other readers. */
#pragma once

#include <systemd/sd-event.h>

#define WEIR_SECOND UINT64_C(1000000)

static inline int weir_timer_add(sd_event *loop, sd_event_source **timer, uint64_t microseconds,
                                 sd_event_time_handler_t handler, void *context)
{
    return sd_event_add_time_relative(loop, timer, CLOCK_MONOTONIC, microseconds, 1, handler,
                                      context);
}

/* Makes the timer fire after that time at the latest. */
static inline void weir_timer_within(sd_event_source *timer, uint64_t microseconds)
{
    uint64_t now = 0, due = 0;

    sd_event_now(sd_event_source_get_event(timer), CLOCK_MONOTONIC, &now);
    sd_event_source_get_time(timer, &due);
    if (sd_event_source_get_enabled(timer, NULL) > 0 && due <= now + microseconds)
        return;
    sd_event_source_set_time(timer, now + microseconds);
    sd_event_source_set_enabled(timer, SD_EVENT_ONESHOT);
}
