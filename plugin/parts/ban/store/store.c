// SPDX-License-Identifier: GPL-2.0-only
#include "parts/ban/store/store.h"

#include "core/state_file.h"
#include "parts/ban/row.h"

#include <string.h>

#define CHANGES_KEPT "65536"
#define READ_BUSY_MS 2000

static const char *const steps[] = {
    "CREATE TABLE bans (prefix BLOB, jail TEXT, origin TEXT, ports TEXT NOT NULL,"
    "    protocols TEXT NOT NULL, reason TEXT NOT NULL, since INTEGER NOT NULL,"
    "    expires INTEGER NOT NULL, PRIMARY KEY (prefix, jail, origin)) WITHOUT ROWID;"
    "CREATE INDEX bans_by_expiry ON bans (expires);"
    "CREATE TABLE changes (id INTEGER PRIMARY KEY, prefix BLOB, jail TEXT, origin TEXT);"
    "CREATE TABLE allow (prefix BLOB, source INTEGER, PRIMARY KEY (prefix, source)) WITHOUT ROWID;"
    "CREATE TABLE state (token INTEGER, settings_token INTEGER, count INTEGER, interfaces TEXT,"
    "    attach INTEGER, capacity INTEGER, source INTEGER, step_from INTEGER, step_to INTEGER,"
    "    stepped INTEGER);"
    "INSERT INTO state VALUES (random(), random(), 0, '', 0, 0, 0, 0, 0, 0)",
    /* Version 2 has new values, which an earlier weir would take for damage or pass over: the
     * protocol "incoming", and WEIR_ALLOW_TIMED. */
    "",
};

const struct weir_db_format weir_store_format = {.name = "bans.db",
                                                 .steps = steps,
                                                 .count = WEIR_COUNT(steps),
                                                 .tables = {"allow", "bans", "state"}};

enum statement {
    READ_STATE,
    PUT_STATE,
    PUT,
    DELETE,
    LIST,
    LIST_ONE,
    EXPIRED,
    LOG,
    TRIM_LOG,
    LOG_BOUNDS,
    READ_LOG,
    READ_ALLOWED,
    ALLOW,
    DISALLOW,
    READ_SETUP,
    PUT_SETUP,
    SHIFT,
    PUT_STEP,
    STATEMENTS,
};

/* The plus keeps SQLite from using the index of expiries, and then sorting. */
#define PICKED "jail = ifnull(?2, jail) AND origin = ifnull(?3, origin) AND +expires > ?4"

static const char *const sql[STATEMENTS] = {
    [READ_STATE] = "SELECT token, settings_token, count, step_from, step_to, stepped FROM state",
    [PUT_STATE] = "UPDATE state SET token = ?, settings_token = ?, count = ?",
    [PUT] = "REPLACE INTO bans (" WEIR_BAN_COLUMNS ") VALUES (?, ?, ?, ?, ?, ?, ?, ?)",
    [DELETE] = "DELETE FROM bans WHERE prefix = ? AND jail = ? AND origin = ?",
    [LIST] =
        "SELECT " WEIR_BAN_COLUMNS " FROM bans WHERE prefix >= ?1 AND " PICKED " ORDER BY prefix",
    [LIST_ONE] = "SELECT " WEIR_BAN_COLUMNS " FROM bans WHERE prefix = ?1 AND " PICKED,
    [EXPIRED] = "SELECT " WEIR_BAN_COLUMNS " FROM bans WHERE expires <= ?",
    [LOG] = "INSERT INTO changes (prefix, jail, origin) VALUES (?, ?, ?)",
    [TRIM_LOG] = "DELETE FROM changes WHERE id <= (SELECT max(id) FROM changes) - " CHANGES_KEPT,
    [LOG_BOUNDS] = "SELECT (SELECT min(id) FROM changes), (SELECT max(id) FROM changes)",
    [READ_LOG] =
        "SELECT " WEIR_BAN_COLUMNS " FROM changes LEFT JOIN bans USING (prefix, jail, origin)"
        "    WHERE id > ? AND id <= ? ORDER BY id",
    [READ_ALLOWED] = "SELECT prefix FROM allow WHERE source & ?",
    [ALLOW] = "REPLACE INTO allow VALUES (?, ?)",
    [DISALLOW] = "DELETE FROM allow WHERE prefix = ? AND source = ?",
    [READ_SETUP] = "SELECT interfaces, attach, capacity, source FROM state",
    [PUT_SETUP] = "UPDATE state SET interfaces = ?, attach = ?, capacity = ?, source = ?",
    [SHIFT] = "UPDATE bans SET " WEIR_BAN_SHIFTED,
    [PUT_STEP] = "UPDATE state SET step_from = ?, step_to = ?, stepped = stepped + ?",
};

struct weir_store {
    sqlite3 *db;
    sqlite3_stmt *statements[STATEMENTS];
    struct weir_store_state state;
};

static int open_to_read(const char *state_dir, const struct weir_db_format *format, sqlite3 **db,
                        struct weir_error *error)
{
    char path[PATH_MAX];

    if (sqlite3_open_v2(weir_state_path(state_dir, format->name, path), db, SQLITE_OPEN_READONLY,
                        NULL))
        return weir_db_fail(*db, error);
    return sqlite3_busy_timeout(*db, READ_BUSY_MS);
}

static int open_with(typeof(weir_db_open) *open_db, const char *state_dir,
                     struct weir_store **opened, struct weir_error *error)
{
    struct weir_store *store = *opened = calloc(1, sizeof(*store));

    if (!store)
        return weir_fail(error, ENOMEM, "out of memory");

    int result = open_db(state_dir, &weir_store_format, &store->db, error);

    if (!result)
        result = weir_db_prepare(store->db, sql, store->statements, STATEMENTS, error);
    if (result < 0) {
        weir_store_close(store);
        *opened = NULL;
    }
    return result;
}

int weir_store_open(const char *state_dir, struct weir_store **store, struct weir_error *error)
{
    return open_with(weir_db_open, state_dir, store, error);
}

int weir_store_open_to_read(const char *state_dir, struct weir_store **store,
                            struct weir_error *error)
{
    return open_with(open_to_read, state_dir, store, error);
}

void weir_store_close(struct weir_store *store)
{
    if (store)
        weir_db_close(store->db);
    free(store);
}

bool weir_store_moved(struct weir_store *store)
{
    return weir_db_moved(store->db);
}

int weir_store_check(struct weir_store *store, struct weir_error *error)
{
    return weir_db_check(store->db, error);
}

int weir_store_corrupt(struct weir_store *store, const char *why, struct weir_error *error)
{
    return weir_db_damage(store->db, why, error);
}

const struct weir_store_state *weir_store_state(const struct weir_store *store)
{
    return &store->state;
}

/* Steps to the one row of the state table. */
static int read_row(sqlite3_stmt *query, struct weir_error *error)
{
    int result = weir_db_step(query, error);

    return result ? result : weir_db_damage(sqlite3_db_handle(query), "its state is lost", error);
}

int weir_store_read_state(struct weir_store *store, struct weir_error *error)
{
    sqlite3_stmt *query = store->statements[READ_STATE];
    int result = read_row(query, error);

    if (result < 0)
        return result;
    store->state =
        (struct weir_store_state){sqlite3_column_int64(query, 0), sqlite3_column_int64(query, 1),
                                  sqlite3_column_int64(query, 2), sqlite3_column_int64(query, 3),
                                  sqlite3_column_int64(query, 4), sqlite3_column_int64(query, 5)};
    return sqlite3_reset(query);
}

static int change(struct weir_store *store, enum statement which, struct weir_error *error)
{
    return weir_db_change(store->statements[which], error);
}

int weir_store_finish(struct weir_store *store, int result, struct weir_error *error)
{
    sqlite3_stmt *update = store->statements[PUT_STATE];
    struct weir_error ignored;

    if (result >= 0 && sqlite3_get_autocommit(store->db))
        return 0;
    sqlite3_randomness(sizeof(store->state.token), &store->state.token);
    sqlite3_bind_int64(update, 1, store->state.token);
    sqlite3_bind_int64(update, 2, store->state.settings_token);
    sqlite3_bind_int64(update, 3, store->state.count);
    if (result >= 0 && !(result = change(store, PUT_STATE, error)))
        result = change(store, TRIM_LOG, error);
    result = weir_db_finish(store->db, result, error);
    if (result < 0)
        weir_store_read_state(store, &ignored);
    return result;
}

static int log_change(struct weir_store *store, const struct weir_ban *ban,
                      struct weir_error *error)
{
    return weir_db_change(weir_ban_bind_key(store->statements[LOG], ban), error);
}

int weir_store_put(struct weir_store *store, const struct weir_ban *ban, bool is_new,
                   struct weir_error *error)
{
    int result = weir_db_change(weir_ban_bind_row(store->statements[PUT], ban), error);

    store->state.count += is_new;
    return result < 0 || *ban->origin ? result : log_change(store, ban, error);
}

int weir_store_delete(struct weir_store *store, const struct weir_ban *ban, bool expired,
                      struct weir_error *error)
{
    int result = weir_db_change(weir_ban_bind_key(store->statements[DELETE], ban), error);

    if (result < 0 || !sqlite3_changes(store->db))
        return result;
    store->state.count--;
    result = expired ? 0 : log_change(store, ban, error);
    return result < 0 ? result : 1;
}

int weir_store_shift_times(struct weir_store *store, int64_t from, int64_t known, int64_t to,
                           struct weir_error *error)
{
    sqlite3_stmt *note = store->statements[PUT_STEP];
    int64_t step_ms = (to - known) / WEIR_NS_PER_MS;
    int result = weir_db_change(weir_ban_bind_step(store->statements[SHIFT], step_ms), error);

    sqlite3_bind_int64(note, 1, from);
    sqlite3_bind_int64(note, 2, to);
    sqlite3_bind_int64(note, 3, step_ms);
    result = weir_store_finish(store, result < 0 ? result : weir_db_change(note, error), error);
    return result < 0 ? result : weir_store_read_state(store, error);
}

static int visit_rows(sqlite3_stmt *query, weir_ban_visitor *visit, void *data,
                      struct weir_error *error)
{
    int result;

    while ((result = weir_db_step(query, error)) > 0) {
        struct weir_ban ban;

        if (weir_ban_read_row(query, &ban) && (result = visit(&ban, data)))
            break;
    }
    sqlite3_reset(query);
    return WEIR_MIN(result, 0);
}

int weir_store_list(struct weir_store *store, const struct weir_ban_filter *filter,
                    const struct weir_prefix *from, int64_t after, weir_ban_visitor *visit,
                    void *data, struct weir_error *error)
{
    struct weir_ban key = {.jail = filter->jail, .origin = filter->origin};

    if (filter->prefix || from)
        key.prefix = filter->prefix ? *filter->prefix : *from;

    sqlite3_stmt *query =
        weir_ban_bind_key(store->statements[filter->prefix ? LIST_ONE : LIST], &key);

    sqlite3_bind_int64(query, 4, after);
    return visit_rows(query, visit, data, error);
}

int weir_store_expired(struct weir_store *store, int64_t now, weir_ban_visitor *visit, void *data,
                       struct weir_error *error)
{
    sqlite3_bind_int64(store->statements[EXPIRED], 1, now);
    return visit_rows(store->statements[EXPIRED], visit, data, error);
}

int weir_store_changes(struct weir_store *store, int64_t *cursor, weir_ban_visitor *visit,
                       void *data, struct weir_error *error)
{
    sqlite3_stmt *bounds = store->statements[LOG_BOUNDS], *query = store->statements[READ_LOG];
    int result = read_row(bounds, error);

    if (result < 0)
        return result;

    int64_t first = sqlite3_column_int64(bounds, 0), last = sqlite3_column_int64(bounds, 1);
    bool whole = *cursor >= 0 && *cursor >= first - 1 && *cursor <= last;

    sqlite3_reset(bounds);
    sqlite3_bind_int64(query, 1, *cursor);
    sqlite3_bind_int64(query, 2, last);
    result = whole ? visit_rows(query, visit, data, error) : 0;
    if (result < 0)
        return result;
    *cursor = last;
    return whole;
}

int weir_store_read_allowed(struct weir_store *store, int sources, struct weir_prefix_set *set,
                            struct weir_error *error)
{
    sqlite3_stmt *query = store->statements[READ_ALLOWED];
    struct weir_prefix prefix;
    int result;

    set->list.count = 0;
    sqlite3_bind_int(query, 1, sources);
    while ((result = weir_db_step(query, error)) > 0) {
        if (weir_db_prefix(query, 0, &prefix) && !WEIR_PUSH(set->list, prefix)) {
            result = weir_fail(error, ENOMEM, "out of memory");
            break;
        }
    }
    sqlite3_reset(query);
    weir_prefix_set_sort(set);
    return result;
}

static int change_settings(struct weir_store *store, enum statement which, struct weir_error *error)
{
    sqlite3_randomness(sizeof(store->state.settings_token), &store->state.settings_token);
    return change(store, which, error);
}

int weir_store_allow(struct weir_store *store, const struct weir_prefix *prefix,
                     enum weir_allow_source source, bool allowed, struct weir_error *error)
{
    enum statement which = allowed ? ALLOW : DISALLOW;

    sqlite3_bind_blob(store->statements[which], 1, prefix, sizeof(*prefix), SQLITE_STATIC);
    sqlite3_bind_int(store->statements[which], 2, source);
    return change_settings(store, which, error);
}

int weir_store_read_setup(struct weir_store *store, struct weir_ban_setup *setup,
                          struct weir_error *error)
{
    sqlite3_stmt *query = store->statements[READ_SETUP];
    struct weir_names *names = &setup->interfaces;
    int result = read_row(query, error);

    if (result < 0)
        return result;
    *setup = (struct weir_ban_setup){.attach = sqlite3_column_int(query, 1),
                                     .capacity = sqlite3_column_int(query, 2),
                                     .source = sqlite3_column_int64(query, 3)};
    for (const char *at = weir_db_text(query, 0); *at && names->count < WEIR_NAMES_MAX;) {
        size_t size = strcspn(at, " ");

        memcpy(names->items[names->count++], at, WEIR_MIN(size, IF_NAMESIZE - 1));
        at += size + !!at[size];
    }
    return sqlite3_reset(query);
}

int weir_store_put_setup(struct weir_store *store, const struct weir_ban_setup *setup,
                         struct weir_error *error)
{
    sqlite3_stmt *update = store->statements[PUT_SETUP];
    char names[sizeof(setup->interfaces.items) + 1] = "", *end = names;

    for (size_t i = 0; i < setup->interfaces.count; i++)
        end += sprintf(end, "%s ", setup->interfaces.items[i]);
    sqlite3_bind_text(update, 1, names, -1, SQLITE_STATIC);
    sqlite3_bind_int64(update, 2, setup->attach);
    sqlite3_bind_int64(update, 3, setup->capacity);
    sqlite3_bind_int64(update, 4, (int64_t)setup->source);
    return change_settings(store, PUT_SETUP, error);
}
