// SPDX-License-Identifier: GPL-2.0-only
#include "parts/ban/history.h"

#include "parts/ban/row.h"

#include <string.h>

#define ENTRIES_KEPT "65536"
/* The jails must not wait long for a command that was stopped in the midst of a write. */
#define BUSY_MS 500

static const char *const steps[] = {
    "CREATE TABLE history (prefix BLOB, jail TEXT, origin TEXT, ports TEXT, protocols TEXT,"
    "    reason TEXT, since INTEGER, expires INTEGER, failures INTEGER, source BLOB, lines TEXT,"
    "    id INTEGER PRIMARY KEY);"
    "CREATE INDEX history_by_prefix ON history (prefix)",
};

static const struct weir_db_format format = {
    .name = "history.db", .steps = steps, .count = WEIR_COUNT(steps), .tables = {"history"}};

enum statement {
    ADD,
    TRIM,
    OF_PREFIX,
    AFTER,
    END,
    STATEMENTS,
};

#define COLUMNS WEIR_BAN_COLUMNS ", failures, source, lines"

static const char *const sql[STATEMENTS] = {
    [ADD] = "INSERT INTO history (" COLUMNS ") VALUES (?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?)",
    [TRIM] = "DELETE FROM history WHERE id <= (SELECT max(id) FROM history) - " ENTRIES_KEPT,
    [OF_PREFIX] = "SELECT " COLUMNS ", id FROM history WHERE prefix = ? ORDER BY id DESC",
    [AFTER] = "SELECT " COLUMNS ", id FROM history WHERE id > ? ORDER BY id LIMIT ?",
    [END] = "SELECT max(id) FROM history",
};

_Static_assert(WEIR_COUNT(((struct weir_history *)0)->statements) == STATEMENTS, "the header");

void weir_history_init(struct weir_history *history, const char *state_dir)
{
    *history = (struct weir_history){0};
    snprintf(history->state_dir, PATH_MAX, "%s", state_dir);
}

void weir_history_close(struct weir_history *history)
{
    weir_db_close(history->db);
    history->db = NULL;
}

/* After damage, the next call finds a sound file. */
static int finish(struct weir_history *history, int result, struct weir_error *error)
{
    struct weir_error damage;

    if (result != -EUCLEAN)
        return result;
    damage = *error;
    weir_history_close(history);
    weir_db_replace(history->state_dir, &format, NULL, &damage);
    return -EIO;
}

/* Returns 1, or 0 if there is no file and none is to be made. */
static int open_file(struct weir_history *history, bool make, struct weir_error *error)
{
    char path[PATH_MAX];

    if (history->db && !weir_db_moved(history->db))
        return 1;
    weir_history_close(history);
    snprintf(path, sizeof(path), "%.3900s/%s", history->state_dir, format.name);
    if (!make && access(path, F_OK) < 0 && errno == ENOENT)
        return 0;

    int result = weir_db_open(history->state_dir, &format, &history->db, error);

    if (result == -EUCLEAN && !(result = weir_db_replace(history->state_dir, &format, NULL, error)))
        result = weir_db_open(history->state_dir, &format, &history->db, error);
    if (!result)
        result = weir_db_prepare(history->db, sql, history->statements, STATEMENTS, error);
    if (result < 0) {
        weir_history_close(history);
        return result;
    }
    sqlite3_busy_timeout(history->db, BUSY_MS);
    return 1;
}

static int add(sqlite3_stmt *insert, const struct weir_history_entry *entry,
               struct weir_error *error)
{
    struct weir_ban ban;

    if (!weir_ban_copy(&ban, &entry->ban))
        return weir_fail(error, ENOMEM, "out of memory");
    weir_ban_bind_row(insert, &ban);
    sqlite3_bind_int64(insert, 9, ban.failures);
    sqlite3_bind_blob(insert, 10, &entry->source, sizeof(entry->source), SQLITE_STATIC);
    sqlite3_bind_text(insert, 11, entry->lines, -1, SQLITE_STATIC);

    int result = weir_db_change(insert, error);

    weir_ban_free_copy(&ban);
    return result;
}

int weir_history_add(struct weir_history *history, const struct weir_history_entry *entries,
                     size_t count, struct weir_error *error)
{
    int result = count ? open_file(history, true, error) : 0;

    if (result <= 0)
        return finish(history, result, error);
    for (size_t i = 0; result >= 0 && i < count; i++)
        result = add(history->statements[ADD], &entries[i], error);
    if (result >= 0)
        result = weir_db_change(history->statements[TRIM], error);
    return finish(history, weir_db_finish(history->db, result, error), error);
}

static int visit_rows(struct weir_history *history, sqlite3_stmt *query,
                      weir_history_visitor *visit, void *data, struct weir_error *error)
{
    int result;

    while ((result = weir_db_step(query, error)) > 0) {
        struct weir_history_entry entry = {.id = sqlite3_column_int64(query, 11),
                                           .lines = weir_db_text(query, 10)};

        if (!weir_ban_read_row(query, &entry.ban) || !weir_db_prefix(query, 9, &entry.source))
            continue;
        entry.ban.failures = sqlite3_column_int64(query, 8);
        if ((result = visit(&entry, data))) {
            sqlite3_reset(query);
            return WEIR_MIN(result, 0);
        }
    }
    return finish(history, result, error);
}

int weir_history_of(struct weir_history *history, const struct weir_prefix *prefix,
                    weir_history_visitor *visit, void *data, struct weir_error *error)
{
    int result = open_file(history, false, error);

    if (result <= 0)
        return finish(history, result, error);
    sqlite3_bind_blob(history->statements[OF_PREFIX], 1, prefix, sizeof(*prefix), SQLITE_STATIC);
    return visit_rows(history, history->statements[OF_PREFIX], visit, data, error);
}

int weir_history_after(struct weir_history *history, int64_t id, weir_history_visitor *visit,
                       void *data, struct weir_error *error)
{
    int result = open_file(history, false, error);

    if (result <= 0)
        return finish(history, result, error);
    sqlite3_bind_int64(history->statements[AFTER], 1, id);
    sqlite3_bind_int(history->statements[AFTER], 2, WEIR_BAN_BATCH);
    return visit_rows(history, history->statements[AFTER], visit, data, error);
}

int weir_history_end(struct weir_history *history, int64_t *id, struct weir_error *error)
{
    int result = open_file(history, false, error);

    *id = 0;
    if (result <= 0 || (result = weir_db_step(history->statements[END], error)) <= 0)
        return finish(history, result, error);
    *id = sqlite3_column_int64(history->statements[END], 0);
    sqlite3_reset(history->statements[END]);
    return 0;
}

json_t *weir_history_lines(const struct weir_history_entry *entry)
{
    json_t *lines = json_array();

    for (const char *at = entry->lines, *end; at && (end = strchr(at, '\n')); at = end + 1)
        json_array_append_new(lines, weir_json_bytes(at, end - at));
    return lines;
}
