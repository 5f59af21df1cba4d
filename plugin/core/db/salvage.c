// SPDX-License-Identifier: GPL-2.0-only
#include "core/db/salvage.h"

#include <fcntl.h>
#include <limits.h>
#include <string.h>
#include <sys/sendfile.h>

#define PAGE_BYTES 4096
#define PAGE_COUNT_AT 28
#define SCRATCH ".copy"

static int copy_file(const char *path, const char *ending, struct weir_error *error)
{
    char from[PATH_MAX], to[PATH_MAX];
    ssize_t copied = -1;

    WEIR_CLOSE int in = open(weir_db_name(path, ending, from), O_RDONLY | O_CLOEXEC);

    if (in < 0)
        return errno == ENOENT ? 0 : weir_fail_errno(error, "%s", from);
    snprintf(to, sizeof(to), "%.4000s" SCRATCH "%s", path, ending);

    WEIR_CLOSE int out = open(to, O_WRONLY | O_CREAT | O_TRUNC | O_CLOEXEC, 0600);

    while (out >= 0 && (copied = sendfile(out, in, NULL, INT_MAX)) > 0)
        continue;
    /* A block that the disk cannot read ends the copy, as if the file ended there. */
    return copied < 0 && errno != EIO ? weir_fail_errno(error, "%s", to) : 0;
}

/* The first page holds the header and the schema, and is alike in all files of one format. */
static int graft_first_page(const char *copy, sqlite3 *fresh, struct weir_error *error)
{
    sqlite3_int64 size = 0;
    unsigned char *pages = sqlite3_serialize(fresh, "main", &size, 0);
    WEIR_CLOSE int fd = open(copy, O_WRONLY | O_CLOEXEC);
    int result = 0;

    if (size >= PAGE_BYTES && pages)
        memset(pages + PAGE_COUNT_AT, 0, sizeof(uint32_t)); /* "go by the file's size" */
    if (size < PAGE_BYTES || !pages || fd < 0 || write(fd, pages, PAGE_BYTES) != PAGE_BYTES)
        result = weir_fail_errno(error, "%s", copy);
    sqlite3_free(pages);
    return result;
}

/* With writable_schema, SQLite also reads a file that is shorter than its header says. */
static int open_copy(const char *copy, sqlite3 **db, struct weir_error *error)
{
    if (sqlite3_open_v2(copy, db, SQLITE_OPEN_READWRITE, NULL) != SQLITE_OK)
        return weir_db_fail(*db, error);
    sqlite3_db_config(*db, SQLITE_DBCONFIG_NO_CKPT_ON_CLOSE, 1, NULL);
    sqlite3_db_config(*db, SQLITE_DBCONFIG_WRITABLE_SCHEMA, 1, NULL);
    return weir_db_exec(*db, "PRAGMA cell_size_check = ON", error);
}

static int prepare(sqlite3 *db, const char *verb, const char *table, const char *rest,
                   sqlite3_stmt **statement, struct weir_error *error)
{
    char sql[256];

    snprintf(sql, sizeof(sql), "%s %s %s", verb, table, rest);
    return sqlite3_prepare_v2(db, sql, -1, statement, NULL) ? weir_db_fail(db, error) : 0;
}

static bool has_tables(sqlite3 *db, const char *const *tables)
{
    struct weir_error ignored;

    for (; *tables; tables++) {
        WEIR_STATEMENT(query);

        if (prepare(db, "SELECT * FROM", *tables, "", &query, &ignored) < 0)
            return false;
    }
    return true;
}

/* Returns 1 if it read to the end of the table. */
static int copy_rows(sqlite3 *old, sqlite3 *fresh, const char *table, struct weir_error *error)
{
    static const char marks[] = "?,?,?,?,?,?,?,?,?,?,?,?,?,?,?,?";
    WEIR_STATEMENT(query);
    WEIR_STATEMENT(insert);
    char values[sizeof(marks) + sizeof("VALUES ()")];
    int step = prepare(old, "SELECT * FROM", table, "", &query, error);
    int columns = sqlite3_column_count(query);

    snprintf(values, sizeof(values), "VALUES (%.*s)", 2 * columns - 1, marks);
    if (!step)
        step = prepare(fresh, "INSERT OR IGNORE INTO", table, values, &insert, error);
    while (step >= 0 && (step = weir_db_step(query, error)) > 0) {
        for (int i = 0; i < columns; i++)
            sqlite3_bind_value(insert, i + 1, sqlite3_column_value(query, i));

        int result = weir_db_change(insert, error);

        if (result < 0)
            return result;
    }
    return step == -ENOSPC ? step : step == 0;
}

/* What lies between two damaged pages of one table is out of reach. */
static int copy_table(sqlite3 *old, sqlite3 *fresh, const char *table, struct weir_error *error)
{
    sqlite3_exec(old, "PRAGMA reverse_unordered_selects = OFF", NULL, NULL, NULL);

    int result = copy_rows(old, fresh, table, error);

    if (result)
        return result;
    sqlite3_exec(old, "PRAGMA reverse_unordered_selects = ON", NULL, NULL, NULL);
    result = copy_rows(old, fresh, table, error);
    return WEIR_MIN(result, 0);
}

static int open_readable(const char *path, const char *copy, sqlite3 *fresh,
                         const char *const *tables, sqlite3 **old, struct weir_error *error)
{
    char log[PATH_MAX];
    int result = copy_file(path, "", error);

    if (result < 0 || (result = copy_file(path, "-wal", error)) < 0)
        return result;
    result = open_copy(copy, old, error);
    /* A later weir has migrated it while this one had it open. */
    if (!result && weir_db_version(*old, error) > weir_db_version(fresh, error))
        return weir_fail(error, EPROTO, "it has a later format than this weir reads");
    if (!result && has_tables(*old, tables))
        return 0;
    /* The first try may have removed the log's copy. */
    sqlite3_close(*old);
    *old = NULL;
    unlink(weir_db_name(copy, "-shm", log));
    if ((result = copy_file(path, "-wal", error)) < 0 ||
        (result = graft_first_page(copy, fresh, error)) < 0)
        return result;
    return open_copy(copy, old, error);
}

int weir_db_salvage(const char *path, sqlite3 *fresh, const char *const *tables,
                    struct weir_salvage *salvage, struct weir_error *error)
{
    char copy[PATH_MAX];
    sqlite3 *old = NULL;

    weir_db_remove(weir_db_name(path, SCRATCH, copy));

    int result = open_readable(path, copy, fresh, tables, &old, error);
    bool readable = !result;

    result = result == -EUCLEAN ? 0 : result;
    for (size_t i = 0; readable && result >= 0 && tables[i]; i++)
        salvage->whole[i] = (result = copy_table(old, fresh, tables[i], error)) > 0;
    sqlite3_close(old);
    weir_db_remove(copy);
    return WEIR_MIN(result, 0);
}
