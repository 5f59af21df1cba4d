/* SPDX-License-Identifier: GPL-2.0-only */
/* Counters under stats.weir whose names are not known at the start. Suricata fixes its own list
 * at the first interval, so these are added to the table that its stats outputs are given. */
#pragma once

#include "suricata/engine/compat.h"

void weir_stats_init(void);

/* Takes {part: {name: number}}, at any depth, and replaces the counters of those parts. */
void weir_stats_update(const json_t *parts);

/* For Suricata's stats thread. The first fixes the values that the second adds to the table. */
void weir_stats_begin_interval(void);
int weir_stats_log(StatsLogger log, ThreadVars *thread, void *output, const StatsTable *table);
