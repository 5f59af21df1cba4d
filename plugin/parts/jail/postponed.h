/* SPDX-License-Identifier: GPL-2.0-only */
/* Records each ban of a jail: in the log, in the history and as an EVE record. In a flood that
 * waits until the daemon is idle, since it costs more than the ban, and the next bans matter more.
 */
#pragma once

#include "core/part.h"
#include "parts/ban/history.h"

struct weir_postponed {
    struct weir_eve *eve;
    sd_event_source *idle;
    struct weir_history history;
    bool history_fails;
    WEIR_VECTOR(struct weir_history_entry) bans;
    size_t written;
};

int weir_postponed_init(struct weir_postponed *records, const struct weir_daemon *daemon);

/* Writes the records that still wait. */
void weir_postponed_free(struct weir_postponed *records);

/* Whether the records of so many new bans should wait. They must if any waits, to keep the order.
 */
bool weir_postponed_should_wait(const struct weir_postponed *records, size_t count);

/* A ban that is marked as unrecorded waits. Any other has its EVE record, and gets the rest now. */
void weir_postponed_add(struct weir_postponed *records, const struct weir_history_entry *entry);
