/* SPDX-License-Identifier: GPL-2.0-only */
/* Counters under stats.weir whose names are not known at the start. Suricata fixes its own list
 * at the first interval, so these are added to the table that its stats outputs are given. */
#pragma once

#include <jansson.h>

/* Before the outputs are opened. `refresh` is called before each interval's counters are read. */
void weir_stats_register(void (*refresh)(int last));

/* Takes {part: {name: number}}, at any depth, and replaces the counters of those parts. */
void weir_stats_update(const json_t *parts);
