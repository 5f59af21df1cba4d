/* SPDX-License-Identifier: GPL-2.0-only */
/* State that is kept in SQLite files in state-dir. */
#pragma once

#include "core/util.h"

#include <sqlite3.h>

/* Opens or makes state_dir/name, for root alone. steps[n] is the SQL that takes the format from
 * version n to n + 1, so a released step never changes. A file that is damaged, or of a later
 * version, is refused and left as it is. A commit survives a kill at any moment; a power cut may
 * undo the last ones. */
int weir_db_open(const char *state_dir, const char *name, const char *const *steps, size_t count,
                 sqlite3 **db, struct weir_error *error);

/* Fails with the file's name and SQLite's last error. */
int weir_db_fail(sqlite3 *db, struct weir_error *error);

int weir_db_exec(sqlite3 *db, const char *sql, struct weir_error *error);

/* Steps a statement. Returns 1 for a row. At the end (0) or on an error, it is reset. */
int weir_db_step(sqlite3_stmt *statement, struct weir_error *error);
