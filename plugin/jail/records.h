/* SPDX-License-Identifier: GPL-2.0-only */
/* EVE records of bans that wait until the daemon is idle. A record costs as much as its ban, and in
 * a flood the next bans matter more. */
#pragma once

#include "ban/ban.h"
#include "core/part.h"

struct weir_records {
    struct weir_eve *eve;
    sd_event_source *idle;
    WEIR_VECTOR(struct weir_ban) bans;
    size_t written;
};

int weir_records_init(struct weir_records *records, const struct weir_daemon *daemon);

/* Writes those that still wait. */
void weir_records_free(struct weir_records *records);

/* Whether the records of so many new bans should wait. None may overtake another. */
bool weir_records_should_wait(const struct weir_records *records, size_t count);
void weir_records_add(struct weir_records *records, const struct weir_ban *ban);
