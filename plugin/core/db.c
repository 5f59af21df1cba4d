// SPDX-License-Identifier: GPL-2.0-only
#include "core/db.h"

#include <fcntl.h>
#include <limits.h>
#include <string.h>
#include <sys/file.h>

#define BUSY_MS 60000

int weir_db_fail(sqlite3 *db, struct weir_error *error)
{
    int code = sqlite3_errcode(db);
    bool damaged = code == SQLITE_CORRUPT || code == SQLITE_NOTADB;
    bool of_system = code == SQLITE_IOERR || code == SQLITE_CANTOPEN;
    const char *path = db ? sqlite3_db_filename(db, "main") : NULL;

    return weir_fail(error, code == SQLITE_FULL ? ENOSPC : EIO, "%s: %s%s%s",
                     path ? path : "SQLite", sqlite3_errmsg(db),
                     damaged     ? "; move it aside to start afresh"
                     : of_system ? ": "
                                 : "",
                     of_system ? strerror(sqlite3_system_errno(db)) : "");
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

static int read_version(sqlite3 *db, struct weir_error *error)
{
    sqlite3_stmt *query;

    if (sqlite3_prepare_v2(db, "PRAGMA user_version", -1, &query, NULL) != SQLITE_OK)
        return weir_db_fail(db, error);

    int result = weir_db_step(query, error);

    if (result > 0)
        result = sqlite3_column_int(query, 0) & INT_MAX;
    sqlite3_finalize(query);
    return result;
}

static int migrate(sqlite3 *db, const char *const *steps, size_t count, struct weir_error *error)
{
    int version = read_version(db, error);
    int result = WEIR_MIN(version, 0);

    if (version > (int)count)
        return weir_fail(error, EPROTO, "%s has format %d, and this weir reads up to %zu",
                         sqlite3_db_filename(db, "main"), version, count);
    if (!result)
        result = weir_db_exec(db, "PRAGMA journal_mode = WAL; PRAGMA synchronous = NORMAL", error);
    for (; !result && version < (int)count; version++) {
        char *sql = sqlite3_mprintf("BEGIN IMMEDIATE; %s; PRAGMA user_version = %d; COMMIT",
                                    steps[version], version + 1);

        result = sql ? weir_db_exec(db, sql, error) : weir_fail(error, ENOMEM, "out of memory");
        sqlite3_free(sql);
    }
    return result;
}

int weir_db_open(const char *state_dir, const char *name, const char *const *steps, size_t count,
                 sqlite3 **db, struct weir_error *error)
{
    char path[PATH_MAX + NAME_MAX];

    *db = NULL;
    snprintf(path, sizeof(path), "%s/%s", state_dir, name);
    if (weir_make_folders(state_dir, 0700) < 0)
        return weir_fail_errno(error, "cannot make state-dir %s", state_dir);

    /* The file is made without opening it, since any close would drop SQLite's locks on it. The
     * folder's lock lets one process at a time make or migrate it. */
    WEIR_CLOSE int folder = open(state_dir, O_RDONLY | O_DIRECTORY | O_CLOEXEC);

    if (folder < 0 || flock(folder, LOCK_EX) < 0 ||
        (mknod(path, S_IFREG | 0600, 0) < 0 && errno != EEXIST) || access(path, R_OK | W_OK) < 0)
        return weir_fail_errno(error, "%s", path);

    int result = sqlite3_open_v2(path, db, SQLITE_OPEN_READWRITE, NULL) == SQLITE_OK
                     ? sqlite3_busy_timeout(*db, BUSY_MS)
                     : weir_db_fail(*db, error);

    if (!result)
        result = migrate(*db, steps, count, error);
    if (result < 0) {
        sqlite3_close(*db);
        *db = NULL;
    }
    return result;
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
    return WEIR_MIN(result, 0);
}
