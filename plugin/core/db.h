/* SPDX-License-Identifier: GPL-2.0-only */
/* State that is kept in SQLite files in state-dir. */
#pragma once

#include "core/address.h"

#include <sqlite3.h>

/* Opens or makes state_dir/name, for root alone. steps[n] is the SQL that takes the format from
 * version n to n + 1, so a released step never changes. A file that is damaged, or of a later
 * version, is refused and left as it is. A commit survives a kill at any moment; a power cut may
 * undo the last ones. */
int weir_db_open(const char *state_dir, const char *name, const char *const *steps, size_t count,
                 sqlite3 **db, struct weir_error *error);

/* Also finalizes its statements. */
void weir_db_close(sqlite3 *db);

int weir_db_prepare(sqlite3 *db, const char *const *sql, sqlite3_stmt **statements, size_t count,
                    struct weir_error *error);

/* Fails with the file's name and SQLite's last error. */
int weir_db_fail(sqlite3 *db, struct weir_error *error);

int weir_db_exec(sqlite3 *db, const char *sql, struct weir_error *error);

/* Steps a statement. Returns 1 for a row. At the end (0) or on an error, it is reset. */
int weir_db_step(sqlite3_stmt *statement, struct weir_error *error);

/* A column as text, which is empty for NULL. */
const char *weir_db_text(sqlite3_stmt *statement, int column);

/* False if the column is not a blob that holds a prefix. */
bool weir_db_prefix(sqlite3_stmt *statement, int column, struct weir_prefix *prefix);

/* Runs a statement in a transaction, which it begins if there is none. */
int weir_db_change(sqlite3_stmt *statement, struct weir_error *error);

/* Ends that transaction: with a commit, unless result is an error. Returns 0 or the error. */
int weir_db_finish(sqlite3 *db, int result, struct weir_error *error);
