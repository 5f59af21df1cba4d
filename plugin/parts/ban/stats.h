/* SPDX-License-Identifier: GPL-2.0-only */
/* Counts and samples the stored bans for monitoring. It takes no lock and writes nothing. */
#pragma once

#include "core/util.h"

#include <jansson.h>

/* Fails with ENOENT if nothing was ever stored, and else if the store cannot be read. */
int weir_ban_stats_check(const char *state_dir, struct weir_error *error);

/* Adds to the object, of the bans that have not expired: "count", the count in each of the
 * "jails", and the "latest" bans of this node. It reads every ban. Fails as the check does. */
int weir_ban_stats_read(const char *state_dir, json_t *stats, struct weir_error *error);
