/* SPDX-License-Identifier: GPL-2.0-only */
/* What the plugin tells of itself: its counters, its status and the report of `weir verify`.
 * These work in any Suricata. */
#pragma once

#include "core/util.h"

#include <jansson.h>

/* One of stats.weir.offload. */
struct weir_counter {
    const char *name;
    uint64_t (*read)(void);
};

/* Ended by a NULL name. */
extern const struct weir_counter weir_offload_counters[];

json_t *weir_status(void);

/* Writes the file that offload.report names. Takes over the findings, which may be NULL. */
void weir_write_report(json_t *findings);

/* Turns the offload off, and says why in the log and, for a live run, in `weir status`. */
void weir_disable_offload(const struct weir_error *reason, bool live);
