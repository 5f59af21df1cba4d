/* SPDX-License-Identifier: GPL-2.0-only */
/* Binds and reads a ban as an SQLite row, for bans.db and fleet.db, whose tables both begin with
 * these columns. The ban's texts must not be NULL. */
#pragma once

#include "core/db/db.h"
#include "parts/ban/ban.h"

/* A prefix is the 17 bytes of struct weir_prefix. A ban without end expires at INT64_MAX. */
#define WEIR_BAN_COLUMNS "prefix, jail, origin, ports, protocols, reason, since, expires"

/* These bind the first three or all eight parameters, and return the statement. */
sqlite3_stmt *weir_ban_bind_key(sqlite3_stmt *statement, const struct weir_ban *ban);
sqlite3_stmt *weir_ban_bind_row(sqlite3_stmt *statement, const struct weir_ban *ban);

/* The texts last until the next step. False if the row holds no prefix. */
bool weir_ban_read_row(sqlite3_stmt *query, struct weir_ban *ban);

/* When the clock is set, moves a time by ?1 milliseconds, unless it is that which stands for never.
 * A ban that began after ?2, the time by the old clock, was dated by a better one and stays. */
#define WEIR_BAN_SHIFT(column, never)                                                              \
    column " = iif(" column " = " never ", " column ", max(" column " + ?1, 1))"
#define WEIR_BAN_SHIFTED                                                                           \
    WEIR_BAN_SHIFT("since", "0")                                                                   \
    ", " WEIR_BAN_SHIFT("expires", "9223372036854775807") " WHERE since <= ?2"

sqlite3_stmt *weir_ban_bind_step(sqlite3_stmt *statement, int64_t step_ms);
