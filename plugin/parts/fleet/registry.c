// SPDX-License-Identifier: GPL-2.0-only
#include "parts/fleet/registry.h"

#include "parts/ban/row.h"

#define COLUMNS WEIR_BAN_COLUMNS ", rank, keep, mine"
#define KEY "prefix = ?1 AND jail = ?2 AND origin = ?3"
#define BATCH "1000"

/* keep is -1 for ever. */
static const char *const steps[] = {
    "CREATE TABLE records (prefix BLOB, jail TEXT, origin TEXT, ports TEXT, protocols TEXT,"
    "    reason TEXT, since INTEGER, expires INTEGER, rank INTEGER, keep INTEGER, mine INTEGER,"
    "    delivery INTEGER, PRIMARY KEY (prefix, jail, origin)) WITHOUT ROWID;"
    "CREATE INDEX records_by_keep ON records (keep);"
    "CREATE INDEX records_pending ON records (delivery, mine) WHERE delivery > 0;"
    "CREATE TABLE state (cursor INTEGER, stepped INTEGER, salvaged INTEGER);"
    "INSERT INTO state VALUES (-1, NULL, 0)",
};

static int note_salvage(sqlite3 *db, const struct weir_salvage *salvage, struct weir_error *error)
{
    return weir_db_exec(db, "UPDATE state SET salvaged = 1", error);
}

static const struct weir_db_format format = {
    "fleet.db", steps, WEIR_COUNT(steps), {"records"}, note_salvage};

enum statement {
    COUNT_ALL, /* the first three are in the order of enum weir_registry_count */
    COUNT_TAKEN,
    COUNT_PENDING,
    GET,
    PAGE,
    UNSENT,
    PUT,
    MARK,
    DELETE,
    RESEND,
    SWEEP,
    CURSOR,
    SET_CURSOR,
    STEP,
    SET_STEPPED,
    SHIFT,
    SALVAGED,
    SET_WHOLE,
    STATEMENTS,
};

static const char *const sql[STATEMENTS] = {
    [COUNT_ALL] = "SELECT count(*) FROM records",
    [COUNT_TAKEN] = "SELECT count(*) FROM records WHERE NOT mine AND rank % 2 = 0 AND expires > ?",
    [COUNT_PENDING] = "SELECT count(*) FROM records WHERE delivery > 0",
    [GET] = "SELECT " COLUMNS " FROM records WHERE " KEY,
    [PAGE] = "SELECT " COLUMNS " FROM records WHERE (prefix, jail, origin) > (?, ?, ?)"
             "    ORDER BY prefix, jail, origin LIMIT " BATCH,
    [UNSENT] = "SELECT " COLUMNS
               " FROM records WHERE delivery > 0 AND delivery = 1 AND mine >= ? LIMIT " BATCH,
    [PUT] = "REPLACE INTO records VALUES (?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?)",
    [MARK] = "UPDATE records SET delivery = ?4 WHERE " KEY " AND delivery != ?4",
    [DELETE] = "DELETE FROM records WHERE " KEY,
    [RESEND] = "UPDATE records SET delivery = 1 WHERE delivery = ?",
    [SWEEP] = "DELETE FROM records WHERE keep BETWEEN 0 AND ?",
    [CURSOR] = "SELECT cursor FROM state",
    [SET_CURSOR] = "UPDATE state SET cursor = ?1 WHERE cursor != ?1",
    [STEP] = "SELECT ifnull(? - stepped, 0) FROM state",
    [SET_STEPPED] = "UPDATE state SET stepped = ?1 WHERE stepped IS NOT ?1",
    [SHIFT] = "UPDATE records SET " WEIR_BAN_SHIFT("keep", "-1") ", " WEIR_BAN_SHIFTED,
    [SALVAGED] = "SELECT salvaged FROM state",
    [SET_WHOLE] = "UPDATE state SET salvaged = 0 WHERE salvaged",
};

struct weir_registry {
    char state_dir[PATH_MAX];
    sqlite3 *db;
    sqlite3_stmt *statements[STATEMENTS];
};

static void close_file(struct weir_registry *registry)
{
    weir_db_close(registry->db);
    registry->db = NULL;
}

static int open_file(struct weir_registry *registry, bool check, struct weir_error *error)
{
    int result = weir_db_open(registry->state_dir, &format, &registry->db, error);

    if (!result)
        result = weir_db_prepare(registry->db, sql, registry->statements, STATEMENTS, error);
    if (!result && check)
        result = weir_db_check(registry->db, error);
    if (result < 0)
        close_file(registry);
    return result;
}

/* Only the daemon has this file, and the lock in run-dir admits one. */
static int open_or_replace(struct weir_registry *registry, bool check, struct weir_error *error)
{
    int result = open_file(registry, check, error);

    if (result == -EUCLEAN &&
        !(result = weir_db_replace(registry->state_dir, &format, NULL, error)))
        result = open_file(registry, false, error);
    return result;
}

int weir_registry_open(const char *state_dir, struct weir_registry **opened,
                       struct weir_error *error)
{
    struct weir_registry *registry = *opened = calloc(1, sizeof(*registry));

    if (!registry)
        return weir_fail(error, ENOMEM, "out of memory");
    snprintf(registry->state_dir, PATH_MAX, "%s", state_dir);
    return open_or_replace(registry, false, error);
}

int weir_registry_reopen(struct weir_registry *registry, struct weir_error *error)
{
    close_file(registry);
    return open_or_replace(registry, true, error);
}

void weir_registry_close(struct weir_registry *registry)
{
    if (registry)
        weir_db_close(registry->db);
    free(registry);
}

int weir_registry_finish(struct weir_registry *registry, int result, struct weir_error *error)
{
    return weir_db_finish(registry->db, result, error);
}

static sqlite3_stmt *with_key(struct weir_registry *registry, enum statement which,
                              const struct weir_ban *key)
{
    return weir_ban_bind_key(registry->statements[which], key);
}

static sqlite3_stmt *with_number(struct weir_registry *registry, enum statement which,
                                 int64_t number)
{
    sqlite3_bind_int64(registry->statements[which], 1, number);
    return registry->statements[which];
}

static int fetch(sqlite3_stmt *query, struct weir_fleet_records *found, struct weir_error *error)
{
    int result;

    while ((result = weir_db_step(query, error)) > 0) {
        struct weir_fleet_record record = {
            .rank = sqlite3_column_int64(query, 8),
            .keep = sqlite3_column_int64(query, 9),
            .mine = sqlite3_column_int(query, 10),
        };

        if (weir_ban_read_row(query, &record.ban) &&
            (result = weir_records_add(found, &record, error)) < 0)
            break;
    }
    sqlite3_reset(query);
    return result;
}

int weir_registry_get(struct weir_registry *registry, const struct weir_ban *key,
                      struct weir_fleet_records *found, struct weir_error *error)
{
    return fetch(with_key(registry, GET, key), found, error);
}

int weir_registry_page(struct weir_registry *registry, const struct weir_ban *after,
                       struct weir_fleet_records *found, struct weir_error *error)
{
    return fetch(with_key(registry, PAGE, after), found, error);
}

int weir_registry_unsent(struct weir_registry *registry, bool only_mine,
                         struct weir_fleet_records *found, struct weir_error *error)
{
    return fetch(with_number(registry, UNSENT, only_mine), found, error);
}

int weir_registry_put(struct weir_registry *registry, const struct weir_fleet_record *record,
                      enum weir_delivery delivery, struct weir_error *error)
{
    sqlite3_stmt *put = weir_ban_bind_row(registry->statements[PUT], &record->ban);

    sqlite3_bind_int64(put, 9, record->rank);
    sqlite3_bind_int64(put, 10, record->keep);
    sqlite3_bind_int(put, 11, record->mine);
    sqlite3_bind_int(put, 12, delivery);
    return weir_db_change(put, error);
}

int weir_registry_mark(struct weir_registry *registry, const struct weir_ban *key,
                       enum weir_delivery delivery, struct weir_error *error)
{
    sqlite3_bind_int(registry->statements[MARK], 4, delivery);
    return weir_db_change(with_key(registry, MARK, key), error);
}

int weir_registry_delete(struct weir_registry *registry, const struct weir_ban *key,
                         struct weir_error *error)
{
    return weir_db_change(with_key(registry, DELETE, key), error);
}

int weir_registry_resend(struct weir_registry *registry, enum weir_delivery delivery,
                         struct weir_error *error)
{
    return weir_db_change(with_number(registry, RESEND, delivery), error);
}

int weir_registry_sweep(struct weir_registry *registry, struct weir_error *error)
{
    return weir_db_change(with_number(registry, SWEEP, weir_unix_ms()), error);
}

static int read_number(sqlite3_stmt *query, int64_t *number, struct weir_error *error)
{
    int result = weir_db_step(query, error);

    *number = result > 0 ? sqlite3_column_int64(query, 0) : -1;
    sqlite3_reset(query);
    return WEIR_MIN(result, 0);
}

int weir_registry_count(struct weir_registry *registry, enum weir_registry_count which,
                        struct weir_error *error)
{
    sqlite3_stmt *query = which == WEIR_TAKEN ? with_number(registry, COUNT_TAKEN, weir_unix_ms())
                                              : registry->statements[which];
    int64_t count;
    int result = read_number(query, &count, error);

    return result < 0 ? result : (int)count;
}

int weir_registry_cursor(struct weir_registry *registry, int64_t *cursor, struct weir_error *error)
{
    return read_number(registry->statements[CURSOR], cursor, error);
}

int weir_registry_set_cursor(struct weir_registry *registry, int64_t cursor,
                             struct weir_error *error)
{
    return weir_db_change(with_number(registry, SET_CURSOR, cursor), error);
}

int weir_registry_follow_clock(struct weir_registry *registry, int64_t stepped_ms,
                               struct weir_error *error)
{
    int64_t step;
    int result = read_number(with_number(registry, STEP, stepped_ms), &step, error);

    if (!result && step)
        result = weir_db_change(weir_ban_bind_step(registry->statements[SHIFT], step), error);
    if (!result)
        result = weir_db_change(with_number(registry, SET_STEPPED, stepped_ms), error);
    return result < 0 ? result : step != 0;
}

int weir_registry_is_salvaged(struct weir_registry *registry, struct weir_error *error)
{
    int64_t salvaged;
    int result = read_number(registry->statements[SALVAGED], &salvaged, error);

    return result < 0 ? result : salvaged > 0;
}

int weir_registry_set_whole(struct weir_registry *registry, struct weir_error *error)
{
    return weir_db_change(registry->statements[SET_WHOLE], error);
}
