/* SPDX-License-Identifier: GPL-2.0-only */
/* EVE records of bans that wait until the daemon is idle. A record costs as much as its ban, and in
 * a flood the next bans matter more. */
#pragma once

#include "core/part.h"
#include "parts/ban/ban.h"

struct weir_postponed {
    struct weir_eve *eve;
    sd_event_source *idle;
    WEIR_VECTOR(struct weir_ban) bans;
    size_t written;
};

int weir_postponed_init(struct weir_postponed *records, const struct weir_daemon *daemon);

/* Writes the records that still wait. */
void weir_postponed_free(struct weir_postponed *records);

/* Whether the records of so many new bans should wait. They must if any waits, to keep the order.
 */
bool weir_postponed_should_wait(const struct weir_postponed *records, size_t count);
void weir_postponed_add(struct weir_postponed *records, const struct weir_ban *ban);
