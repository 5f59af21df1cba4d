// SPDX-License-Identifier: GPL-2.0-only
#include "parts/ban/stats.h"

#include "parts/ban/row.h"

#include <string.h>

#define JAILS_MAX 65536
#define BUSY_MS 2000

/* GROUP BY would sort a name for each ban. */
static const char jail_of_each[] = "SELECT jail FROM bans WHERE +expires > ?";

static const char latest[] =
    "SELECT " WEIR_BAN_COLUMNS " FROM (SELECT max(id) AS id, prefix, jail, origin FROM"
    "    (SELECT * FROM changes ORDER BY id DESC LIMIT 4096) GROUP BY prefix, jail, origin)"
    "    CROSS JOIN bans USING (prefix, jail, origin) WHERE +expires > ? ORDER BY id DESC LIMIT "
    "100";

static void close_db(sqlite3 *const *db)
{
    weir_db_close(*db);
}

#define CLOSE_DB __attribute__((cleanup(close_db)))

static int open_db(const char *state_dir, sqlite3 **db, struct weir_error *error)
{
    char path[PATH_MAX + sizeof("/bans.db")];
    struct stat file;

    snprintf(path, sizeof(path), "%s/bans.db", state_dir);
    if (access(path, R_OK) < 0 || stat(path, &file) < 0)
        return weir_fail_errno(error, "%s%s", errno == EACCES ? "bans need root: " : "", path);
    if (!file.st_size)
        return weir_fail(error, ENOENT, "%s is empty", path);
    if (sqlite3_open_v2(path, db, SQLITE_OPEN_READONLY, NULL) != SQLITE_OK)
        return weir_db_fail(*db, error);
    sqlite3_busy_timeout(*db, BUSY_MS);
    /* So that it needs no folder to sort in. */
    return weir_db_exec(*db, "PRAGMA temp_store = MEMORY; SELECT count FROM state", error);
}

static int begin(sqlite3 *db, const char *sql, sqlite3_stmt **query, struct weir_error *error)
{
    if (sqlite3_prepare_v2(db, sql, -1, query, NULL) != SQLITE_OK)
        return weir_db_fail(db, error);
    return sqlite3_bind_int64(*query, 1, weir_unix_ms());
}

static void count_jail(json_t *jails, const char *name)
{
    json_t *count = json_object_get(jails, name);

    if (count)
        json_integer_set(count, json_integer_value(count) + 1);
    else if (json_object_size(jails) < JAILS_MAX)
        json_object_set_new(jails, name, json_integer(1));
}

static int count_jails(sqlite3 *db, json_t *stats, struct weir_error *error)
{
    json_t *jails = json_object();
    json_int_t all = 0;
    sqlite3_stmt *query;
    int result = begin(db, jail_of_each, &query, error);

    for (; result >= 0 && (result = weir_db_step(query, error)) > 0; all++)
        count_jail(jails, weir_db_text(query, 0));
    json_object_update_new(stats, json_pack("{s:I, s:o}", "count", all, "jails", jails));
    return result;
}

static int list_latest(sqlite3 *db, json_t *stats, struct weir_error *error)
{
    json_t *bans = json_array();
    struct weir_ban ban;
    sqlite3_stmt *query;
    int result = begin(db, latest, &query, error);

    while (result >= 0 && (result = weir_db_step(query, error)) > 0) {
        if (weir_ban_read_row(query, &ban))
            json_array_append_new(bans, weir_ban_json(&ban));
    }
    json_object_set_new(stats, "latest", bans);
    return result;
}

int weir_ban_stats_check(const char *state_dir, struct weir_error *error)
{
    CLOSE_DB sqlite3 *db = NULL;

    return open_db(state_dir, &db, error);
}

int weir_ban_stats_read(const char *state_dir, json_t *stats, struct weir_error *error)
{
    CLOSE_DB sqlite3 *db = NULL;
    int result = open_db(state_dir, &db, error);

    if (!result)
        result = count_jails(db, stats, error);
    return result < 0 ? result : list_latest(db, stats, error);
}
