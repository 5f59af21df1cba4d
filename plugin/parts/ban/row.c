// SPDX-License-Identifier: GPL-2.0-only
#include "parts/ban/row.h"

#include <string.h>

/* How far a ban's start may lie ahead although the same clock dated it. */
#define AHEAD_MS 60000

sqlite3_stmt *weir_ban_bind_key(sqlite3_stmt *statement, const struct weir_ban *ban)
{
    sqlite3_bind_blob(statement, 1, &ban->prefix, sizeof(ban->prefix), SQLITE_STATIC);
    sqlite3_bind_text(statement, 2, ban->jail, -1, SQLITE_STATIC);
    sqlite3_bind_text(statement, 3, ban->origin, -1, SQLITE_STATIC);
    return statement;
}

sqlite3_stmt *weir_ban_bind_row(sqlite3_stmt *statement, const struct weir_ban *ban)
{
    sqlite3_bind_text(statement, 4, ban->ports, -1, SQLITE_STATIC);
    sqlite3_bind_text(statement, 5, ban->protocols, -1, SQLITE_STATIC);
    sqlite3_bind_text(statement, 6, ban->reason, (int)strnlen(ban->reason, WEIR_REASON_SIZE),
                      SQLITE_STATIC);
    sqlite3_bind_int64(statement, 7, ban->since);
    sqlite3_bind_int64(statement, 8, weir_ban_end(ban));
    return weir_ban_bind_key(statement, ban);
}

sqlite3_stmt *weir_ban_bind_step(sqlite3_stmt *statement, int64_t step_ms)
{
    sqlite3_bind_int64(statement, 1, step_ms);
    sqlite3_bind_int64(statement, 2, weir_unix_ms() - step_ms + AHEAD_MS);
    return statement;
}

bool weir_ban_read_row(sqlite3_stmt *query, struct weir_ban *ban)
{
    int64_t expires = sqlite3_column_int64(query, 7);

    *ban = (struct weir_ban){
        .jail = weir_db_text(query, 1),
        .origin = weir_db_text(query, 2),
        .ports = weir_db_text(query, 3),
        .protocols = weir_db_text(query, 4),
        .reason = weir_db_text(query, 5),
        .since = sqlite3_column_int64(query, 6),
        .expires = expires == INT64_MAX ? WEIR_FOREVER : expires,
    };
    return weir_db_prefix(query, 0, &ban->prefix);
}
