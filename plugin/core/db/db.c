// SPDX-License-Identifier: GPL-2.0-only
#include "core/db/db.h"

#include <string.h>

int weir_db_damage(sqlite3 *db, const char *why, struct weir_error *error)
{
    int result = weir_fail(error, EUCLEAN, "%s: %s", sqlite3_db_filename(db, "main"), why);

    /* Or closing it would write the log into it. */
    sqlite3_db_config(db, SQLITE_DBCONFIG_NO_CKPT_ON_CLOSE, 1, NULL);
    return result;
}

/* Our statements are sound, so a plain error says that the header or the schema is not. */
static bool is_damage(int code)
{
    return code == SQLITE_CORRUPT || code == SQLITE_NOTADB || code == SQLITE_ERROR;
}

int weir_db_fail(sqlite3 *db, struct weir_error *error)
{
    int code = sqlite3_errcode(db);
    int cause = code == SQLITE_IOERR || code == SQLITE_CANTOPEN ? sqlite3_system_errno(db) : 0;
    const char *path = db ? sqlite3_db_filename(db, "main") : NULL;

    if (path && is_damage(code))
        return weir_db_damage(db, sqlite3_errmsg(db), error);
    if (code == SQLITE_FULL || cause == ENOSPC || cause == EDQUOT)
        return weir_fail(error, ENOSPC, "%s: %s", path ? path : "SQLite", strerror(ENOSPC));
    return weir_fail(error, EIO, "%s: %s%s%s", path ? path : "SQLite", sqlite3_errmsg(db),
                     cause ? ": " : "", cause ? strerror(cause) : "");
}

int weir_db_exec(sqlite3 *db, const char *sql, struct weir_error *error)
{
    return sqlite3_exec(db, sql, NULL, NULL, NULL) == SQLITE_OK ? 0 : weir_db_fail(db, error);
}

int weir_db_step(sqlite3_stmt *statement, struct weir_error *error)
{
    int code = sqlite3_step(statement);

    if (code == SQLITE_ROW)
        return 1;

    int result = code == SQLITE_DONE ? 0 : weir_db_fail(sqlite3_db_handle(statement), error);

    sqlite3_reset(statement);
    return result;
}

bool weir_db_moved(sqlite3 *db)
{
    int moved = 0;

    sqlite3_file_control(db, "main", SQLITE_FCNTL_HAS_MOVED, &moved);
    return moved;
}

int weir_db_version(sqlite3 *db, struct weir_error *error)
{
    WEIR_STATEMENT(query);
    int result = sqlite3_prepare_v2(db, "PRAGMA user_version", -1, &query, NULL) == SQLITE_OK
                     ? weir_db_step(query, error)
                     : weir_db_fail(db, error);

    return result > 0 ? sqlite3_column_int(query, 0) & INT_MAX : result;
}

int weir_db_check(sqlite3 *db, struct weir_error *error)
{
    WEIR_STATEMENT(query);

    sqlite3_db_release_memory(db);

    int result = sqlite3_prepare_v2(db, "PRAGMA integrity_check(1)", -1, &query, NULL) == SQLITE_OK
                     ? weir_db_step(query, error)
                     : weir_db_fail(db, error);

    if (result > 0 && strcmp(weir_db_text(query, 0), "ok") != 0)
        return weir_db_damage(db, sqlite3_errstr(SQLITE_CORRUPT), error);
    return WEIR_MIN(result, 0);
}

void weir_db_close(sqlite3 *db)
{
    while (db && sqlite3_next_stmt(db, NULL))
        sqlite3_finalize(sqlite3_next_stmt(db, NULL));
    sqlite3_close(db);
}

int weir_db_prepare(sqlite3 *db, const char *const *sql, sqlite3_stmt **statements, size_t count,
                    struct weir_error *error)
{
    for (size_t i = 0; i < count; i++) {
        if (sqlite3_prepare_v3(db, sql[i], -1, SQLITE_PREPARE_PERSISTENT, &statements[i], NULL) !=
            SQLITE_OK)
            return weir_db_fail(db, error);
    }
    return 0;
}

const char *weir_db_text(sqlite3_stmt *statement, int column)
{
    const char *text = (const char *)sqlite3_column_text(statement, column);

    return text ? text : "";
}

bool weir_db_prefix(sqlite3_stmt *statement, int column, struct weir_prefix *prefix)
{
    const struct weir_prefix *blob = sqlite3_column_blob(statement, column);

    if (!blob || sqlite3_column_bytes(statement, column) != sizeof(*blob) || blob->length > 128)
        return false;
    *prefix = *blob;
    return true;
}

int weir_db_change(sqlite3_stmt *statement, struct weir_error *error)
{
    sqlite3 *db = sqlite3_db_handle(statement);
    int result = sqlite3_get_autocommit(db) ? weir_db_exec(db, "BEGIN IMMEDIATE", error) : 0;

    return result < 0 ? result : weir_db_step(statement, error);
}

int weir_db_finish(sqlite3 *db, int result, struct weir_error *error)
{
    if (result >= 0 && !sqlite3_get_autocommit(db))
        result = weir_db_exec(db, "COMMIT", error);
    if (result < 0)
        sqlite3_exec(db, "ROLLBACK", NULL, NULL, NULL);
    /* After a checkpoint, the next try writes over the log and needs no new room for it. */
    if (result == -ENOSPC)
        sqlite3_wal_checkpoint(db, NULL);
    return WEIR_MIN(result, 0);
}

const char *weir_db_name(const char *path, const char *ending, char name[PATH_MAX])
{
    snprintf(name, PATH_MAX, "%.4000s%s", path, ending);
    return name;
}

void weir_db_remove(const char *path)
{
    static const char *const endings[] = {"-wal", "-shm", "-journal", ""};
    char name[PATH_MAX];

    for (size_t i = 0; i < WEIR_COUNT(endings); i++)
        unlink(weir_db_name(path, endings[i], name));
}
