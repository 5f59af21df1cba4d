/* SPDX-License-Identifier: GPL-2.0-only */
/* A look into the store of bans that takes no lock, and makes or changes nothing. */
#pragma once

#include "core/util.h"

#include <jansson.h>

/* Fails with ENOENT if nothing was ever stored, and else if the store cannot be read. */
int weir_census_check(const char *state_dir, struct weir_error *error);

/* Adds to the object, of the bans that have not expired: "count", the count in each of the
 * "jails", and the "latest" bans of this node. It reads every ban. Fails like the above. */
int weir_census_take(const char *state_dir, json_t *census, struct weir_error *error);
