/* SPDX-License-Identifier: GPL-2.0-only */
/* A ban in an SQLite table that begins with these columns. Its texts must not be NULL. */
#pragma once

#include "ban/ban.h"
#include "core/db.h"

/* A prefix is the 17 bytes of struct weir_prefix. A ban without end expires at INT64_MAX. */
#define WEIR_BAN_COLUMNS "prefix, jail, origin, ports, protocols, reason, since, expires"

/* These bind the first three or all eight parameters, and return the statement. */
sqlite3_stmt *weir_ban_bind_key(sqlite3_stmt *statement, const struct weir_ban *ban);
sqlite3_stmt *weir_ban_bind_row(sqlite3_stmt *statement, const struct weir_ban *ban);

/* The texts last until the next step. False if the row holds no prefix. */
bool weir_ban_read_row(sqlite3_stmt *query, struct weir_ban *ban);
