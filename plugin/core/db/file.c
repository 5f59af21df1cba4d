// SPDX-License-Identifier: GPL-2.0-only
/* Makes, opens, migrates and replaces a database's file. */
#include "core/db/db.h"

#include "core/aside.h"
#include "core/db/reserve.h"
#include "core/db/salvage.h"
#include "core/db/wal.h"

#include <fcntl.h>
#include <string.h>
#include <sys/file.h>

#define BUSY_MS 60000
/* A file takes its name only when it is whole, so an empty one is always damaged. */
#define DRAFT ".new"

static int migrate(sqlite3 *db, const struct weir_db_format *format, bool is_draft,
                   struct weir_error *error)
{
    int version = weir_db_version(db, error);
    int result = WEIR_MIN(version, 0);

    if (version > (int)format->count)
        return weir_fail(error, EPROTO, "%s has format %d, and this weir reads up to %zu",
                         sqlite3_db_filename(db, "main"), version, format->count);
    if (!version && !is_draft)
        return weir_db_damage(db, "it has no format", error);
    for (; !result && version < (int)format->count; version++) {
        char *sql = sqlite3_mprintf("BEGIN IMMEDIATE; %s; PRAGMA user_version = %d; COMMIT",
                                    format->steps[version], version + 1);

        result = sql ? weir_db_exec(db, sql, error) : weir_fail(error, ENOMEM, "out of memory");
        sqlite3_free(sql);
    }
    return result;
}

/* Close it even after a failure. */
static int attach(const char *path, const struct weir_db_format *format, bool is_draft,
                  sqlite3 **db, struct weir_error *error)
{
    if (sqlite3_open_v2(path, db, SQLITE_OPEN_READWRITE, NULL) != SQLITE_OK)
        return weir_db_fail(*db, error);
    sqlite3_busy_timeout(*db, BUSY_MS);

    int result = migrate(*db, format, is_draft, error);

    /* A draft has no log, so that it is whole in one file. */
    if (result < 0 || is_draft)
        return result;
    return weir_db_exec(*db, "PRAGMA journal_mode = WAL; PRAGMA synchronous = NORMAL", error);
}

/* Goes on with a draft that is there: it may hold what was salvaged before a kill. */
static int open_draft(const char *draft, const struct weir_db_format *format, sqlite3 **db,
                      struct weir_error *error)
{
    *db = NULL;
    if (mknod(draft, S_IFREG | 0600, 0) < 0 && errno != EEXIST)
        return weir_fail_errno(error, "%s", draft);
    return attach(draft, format, true, db, error);
}

/* A log that outlived its file would be taken for that of the new one. */
static int install(const char *draft, const char *path, struct weir_error *error)
{
    weir_db_remove(path);
    return rename(draft, path) < 0 ? weir_fail_errno(error, "%s", path) : 0;
}

static int create(const char *path, const struct weir_db_format *format, struct weir_error *error)
{
    char draft[PATH_MAX];
    sqlite3 *db;
    int result = open_draft(weir_db_name(path, DRAFT, draft), format, &db, error);

    sqlite3_close(db);
    if (result == -EUCLEAN)
        weir_db_remove(draft);
    return result < 0 ? result : install(draft, path, error);
}

/* It does not open the file itself, since any close would drop SQLite's locks on it. */
static int open_file(const char *path, const struct weir_db_format *format, sqlite3 **db,
                     struct weir_error *error)
{
    char log[PATH_MAX];
    struct stat info;
    int result = access(path, F_OK) < 0 && errno == ENOENT ? create(path, format, error) : 0;

    if (result < 0)
        return result;
    if (access(path, R_OK | W_OK) < 0 || stat(path, &info) < 0)
        return weir_fail_errno(error, "%s", path);
    if (!info.st_size)
        return weir_fail(error, EUCLEAN, "%s: the file is empty", path);
    if (weir_wal_is_damaged(weir_db_name(path, "-wal", log)))
        return weir_fail(error, EUCLEAN, "%s: its write-ahead log is broken", path);
    if ((result = attach(path, format, false, db, error)) < 0) {
        sqlite3_close(*db);
        *db = NULL;
    }
    return result;
}

/* The folder's lock lets one process at a time make, migrate or replace a file. */
static int lock_folder(const char *state_dir, const struct weir_db_format *format,
                       char path[PATH_MAX], struct weir_error *error)
{
    snprintf(path, PATH_MAX, "%.3900s/%s", state_dir, format->name);
    if (weir_make_folders(state_dir, 0700) < 0)
        return weir_fail_errno(error, "cannot make state-dir %s", state_dir);

    WEIR_CLOSE int folder = open(state_dir, O_RDONLY | O_DIRECTORY | O_CLOEXEC);

    if (folder < 0 || flock(folder, LOCK_EX) < 0)
        return weir_fail_errno(error, "%s", path);
    return weir_take_fd(&folder);
}

int weir_db_open(const char *state_dir, const struct weir_db_format *format, sqlite3 **db,
                 struct weir_error *error)
{
    char path[PATH_MAX];
    WEIR_CLOSE int folder = lock_folder(state_dir, format, path, error);
    struct weir_error ignored;
    int result, spent = 0;

    *db = NULL;
    if (folder < 0)
        return folder;
    do
        result = open_file(path, format, db, error);
    while (result == -ENOSPC && spent++ < WEIR_RESERVE_SLICES && weir_reserve_spend(state_dir));
    weir_reserve_fill(state_dir, &ignored);
    return result;
}

static int fill_draft(const char *path, const char *draft, const struct weir_db_format *format,
                      void *data, struct weir_error *error)
{
    struct weir_salvage salvage = {.data = data};
    sqlite3 *db;

    weir_db_remove(draft);

    int result = open_draft(draft, format, &db, error);

    if (!result) {
        result = weir_db_salvage(path, db, format->tables, &salvage, error);
        if (!result && format->complete)
            result = format->complete(db, &salvage, error);
        result = weir_db_finish(db, result, error);
    }
    weir_db_close(db);
    return result;
}

int weir_db_replace(const char *state_dir, const struct weir_db_format *format, void *data,
                    struct weir_error *error)
{
    const struct weir_error damage = *error;
    char path[PATH_MAX], draft[PATH_MAX], kept[PATH_MAX], log[PATH_MAX], kept_log[PATH_MAX];
    WEIR_CLOSE int folder = lock_folder(state_dir, format, path, error);
    const char *why = strstr(damage.text, ": ");
    struct weir_error cause;

    if (folder < 0)
        return folder;

    int result = fill_draft(path, weir_db_name(path, DRAFT, draft), format, data, &cause);

    if (result < 0 || weir_set_aside(path, why ? why + 2 : damage.text, kept, &cause) < 0) {
        weir_db_remove(draft);
        return weir_fail(error, EIO, "%s; it cannot be replaced yet: %s", damage.text, cause.text);
    }
    (void)rename(weir_db_name(path, "-wal", log), weir_db_name(kept, "-wal", kept_log));
    return install(draft, path, error);
}
