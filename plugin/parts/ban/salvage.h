/* SPDX-License-Identifier: GPL-2.0-only */
#pragma once

#include "core/db/db.h"

#define WEIR_SALVAGED_TABLES {"allow", "bans", "state"}

/* Makes a sound store of what could be read from a damaged one. */
int weir_bans_complete_salvage(sqlite3 *db, const struct weir_salvage *salvage,
                               struct weir_error *error);
