/* SPDX-License-Identifier: GPL-2.0-only */
/* Asks the daemon's parts and each Suricata for their status. core/status.h is the other side. */
#pragma once

#include "core/rundir.h"

#include <jansson.h>

/* Appends the status of everything that runs to the array. All are asked at once, and have so many
 * seconds, usually WEIR_ANSWER_SECONDS. One that stays silent is listed as the part "unknown". */
int weir_ask_parts(const char *run_dir, double seconds, json_t *statuses, struct weir_error *error);

/* Appends a status of the part "state", if damaged files were set aside. */
void weir_add_damage_status(const char *state_dir, json_t *statuses);

bool weir_status_is_of(const json_t *status, const char *part);
