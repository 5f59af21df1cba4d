// SPDX-License-Identifier: GPL-2.0-only
#include "parts/action/queue.h"

#include "core/db/db.h"

static const char *const steps[] = {
    "CREATE TABLE events (id INTEGER PRIMARY KEY AUTOINCREMENT, action TEXT, event TEXT);"
    "CREATE INDEX events_by_action ON events (action);"
    "CREATE TABLE watched (prefix BLOB, action TEXT, jail TEXT, due INTEGER, event TEXT,"
    "    PRIMARY KEY (prefix, action, jail));"
    "CREATE INDEX watched_by_due ON watched (due);"
    "CREATE TABLE cursor (one INTEGER PRIMARY KEY, id INTEGER)",
};

static const struct weir_db_format format = {.name = "actions.db",
                                             .steps = steps,
                                             .count = WEIR_COUNT(steps),
                                             .tables = {"watched", "events", "cursor"}};

enum statement {
    CURSOR,
    SET_CURSOR,
    KEEP_EVENTS,
    KEEP_WATCHED,
    PUSH,
    COUNT,
    NEXT,
    DROP,
    WATCH,
    WATCHED,
    UNWATCH,
    WATCHES,
    WATCHES_ANY,
    DUE,
    PUT_OFF,
    MAKE_DUE,
    MAKE_ALL_DUE,
    STATEMENTS,
};

#define ONE_BAN " WHERE prefix = ?1 AND action = ?2 AND jail = ?3"
#define UNKNOWN " WHERE action NOT IN (SELECT value FROM json_each(?))"

static const char *const sql[STATEMENTS] = {
    [CURSOR] = "SELECT ifnull(max(id), -1) FROM cursor",
    [SET_CURSOR] = "REPLACE INTO cursor VALUES (1, ?)",
    [KEEP_EVENTS] = "DELETE FROM events" UNKNOWN,
    [KEEP_WATCHED] = "DELETE FROM watched" UNKNOWN,
    [PUSH] = "INSERT INTO events (action, event) VALUES (?, ?)",
    [COUNT] = "SELECT count(*) FROM events WHERE action = ? AND id > ?",
    [NEXT] = "SELECT event, id FROM events WHERE action = ? AND id > ? ORDER BY id LIMIT 1",
    [DROP] = "DELETE FROM events WHERE action = ? AND id <= ?",
    [WATCH] = "REPLACE INTO watched VALUES (?, ?, ?, 0, ?)",
    [WATCHED] = "SELECT event FROM watched" ONE_BAN,
    [UNWATCH] = "DELETE FROM watched" ONE_BAN,
    [WATCHES] = "SELECT EXISTS (SELECT 1 FROM watched WHERE prefix = ?1 AND action = ?2)",
    [WATCHES_ANY] = "SELECT EXISTS (SELECT 1 FROM watched)",
    [DUE] = "SELECT prefix, action, jail FROM watched WHERE due <= ? ORDER BY due LIMIT 1",
    [PUT_OFF] = "UPDATE watched SET due = ?4" ONE_BAN,
    [MAKE_DUE] = "UPDATE watched SET due = 0 WHERE prefix = ?",
    [MAKE_ALL_DUE] = "UPDATE watched SET due = 0 WHERE due > 0",
};

struct weir_action_queue {
    sqlite3 *db;
    sqlite3_stmt *statements[STATEMENTS];
};

int weir_action_queue_open(const char *state_dir, struct weir_action_queue **opened,
                           struct weir_error *error)
{
    struct weir_action_queue *queue = *opened = calloc(1, sizeof(*queue));
    int result = queue ? weir_db_open(state_dir, &format, &queue->db, error)
                       : weir_fail(error, ENOMEM, "out of memory");

    if (!result)
        result = weir_db_prepare(queue->db, sql, queue->statements, STATEMENTS, error);
    if (result < 0) {
        weir_action_queue_close(queue);
        *opened = NULL;
    }
    return result;
}

void weir_action_queue_close(struct weir_action_queue *queue)
{
    if (queue)
        weir_db_close(queue->db);
    free(queue);
}

bool weir_action_queue_moved(struct weir_action_queue *queue)
{
    return weir_db_moved(queue->db);
}

int weir_action_queue_replace(const char *state_dir, struct weir_error *error)
{
    return weir_db_replace(state_dir, &format, NULL, error);
}

int weir_action_queue_finish(struct weir_action_queue *queue, int result, struct weir_error *error)
{
    return weir_db_finish(queue->db, result, error);
}

static int read_number(sqlite3_stmt *query, int64_t *number, struct weir_error *error)
{
    int result = weir_db_step(query, error);

    *number = result > 0 ? sqlite3_column_int64(query, 0) : 0;
    sqlite3_reset(query);
    return result < 0 ? result : (int)WEIR_MIN(WEIR_MAX(*number, 0), INT_MAX);
}

static int change_with_json(sqlite3_stmt *statement, int index, const json_t *value,
                            struct weir_error *error)
{
    char *text = json_dumps(value, JSON_COMPACT);

    if (!text)
        return weir_fail(error, ENOMEM, "out of memory");
    sqlite3_bind_text(statement, index, text, -1, free);
    return weir_db_change(statement, error);
}

/* An event that is damaged reads as an empty one, which its action refuses. */
static int read_event(sqlite3_stmt *query, json_t **event, int64_t *id, struct weir_error *error)
{
    int result = weir_db_step(query, error);

    if (result <= 0)
        return result;
    *event = json_loads(weir_db_text(query, 0), 0, NULL) ?: json_object();
    if (id)
        *id = sqlite3_column_int64(query, 1);
    sqlite3_reset(query);
    return 1;
}

int weir_action_queue_cursor(struct weir_action_queue *queue, int64_t *id, struct weir_error *error)
{
    int result = read_number(queue->statements[CURSOR], id, error);

    return WEIR_MIN(result, 0);
}

int weir_action_queue_set_cursor(struct weir_action_queue *queue, int64_t id,
                                 struct weir_error *error)
{
    sqlite3_bind_int64(queue->statements[SET_CURSOR], 1, id);
    return weir_db_change(queue->statements[SET_CURSOR], error);
}

int weir_action_queue_keep_only(struct weir_action_queue *queue, const json_t *names,
                                struct weir_error *error)
{
    int result = change_with_json(queue->statements[KEEP_EVENTS], 1, names, error);

    return result < 0 ? result : change_with_json(queue->statements[KEEP_WATCHED], 1, names, error);
}

int weir_action_queue_clear(const char *state_dir, struct weir_error *error)
{
    char path[PATH_MAX + NAME_MAX];
    sqlite3 *db = NULL;

    snprintf(path, sizeof(path), "%s/%s", state_dir, format.name);
    if (access(path, F_OK) < 0)
        return 0;

    int result = weir_db_open(state_dir, &format, &db, error);

    if (result < 0)
        return result;
    result = weir_db_exec(db, "DELETE FROM cursor; DELETE FROM events; DELETE FROM watched", error);
    weir_db_close(db);
    return result;
}

static sqlite3_stmt *of_action(struct weir_action_queue *queue, enum statement which,
                               const char *action, int64_t id)
{
    sqlite3_bind_text(queue->statements[which], 1, action, -1, SQLITE_STATIC);
    sqlite3_bind_int64(queue->statements[which], 2, id);
    return queue->statements[which];
}

int weir_action_queue_push(struct weir_action_queue *queue, const char *action, const json_t *event,
                           struct weir_error *error)
{
    return change_with_json(of_action(queue, PUSH, action, 0), 2, event, error);
}

int weir_action_queue_count(struct weir_action_queue *queue, const char *action, int64_t after,
                            struct weir_error *error)
{
    return read_number(of_action(queue, COUNT, action, after), &(int64_t){0}, error);
}

int weir_action_queue_next(struct weir_action_queue *queue, const char *action, int64_t *id,
                           json_t **event, struct weir_error *error)
{
    return read_event(of_action(queue, NEXT, action, *id), event, id, error);
}

int weir_action_queue_drop(struct weir_action_queue *queue, const char *action, int64_t up_to,
                           struct weir_error *error)
{
    return weir_db_change(of_action(queue, DROP, action, up_to), error);
}

static sqlite3_stmt *of_ban(struct weir_action_queue *queue, enum statement which,
                            const struct weir_watched_ban *ban)
{
    sqlite3_stmt *statement = queue->statements[which];

    sqlite3_bind_blob(statement, 1, &ban->prefix, sizeof(ban->prefix), SQLITE_STATIC);
    sqlite3_bind_text(statement, 2, ban->action, -1, SQLITE_STATIC);
    if (which != WATCHES)
        sqlite3_bind_text(statement, 3, ban->jail, -1, SQLITE_STATIC);
    return statement;
}

int weir_action_queue_watch(struct weir_action_queue *queue, const struct weir_watched_ban *ban,
                            const json_t *event, struct weir_error *error)
{
    return change_with_json(of_ban(queue, WATCH, ban), 4, event, error);
}

int weir_action_queue_unwatch(struct weir_action_queue *queue, const struct weir_watched_ban *ban,
                              json_t **event, struct weir_error *error)
{
    int result = read_event(of_ban(queue, WATCHED, ban), event, NULL, error);

    if (result <= 0)
        return result;
    result = weir_db_change(of_ban(queue, UNWATCH, ban), error);
    return result < 0 ? result : 1;
}

int weir_action_queue_watches(struct weir_action_queue *queue, const struct weir_watched_ban *ban,
                              struct weir_error *error)
{
    return read_number(ban ? of_ban(queue, WATCHES, ban) : queue->statements[WATCHES_ANY],
                       &(int64_t){0}, error);
}

int weir_action_queue_due(struct weir_action_queue *queue, int64_t now,
                          struct weir_watched_ban *ban, struct weir_error *error)
{
    sqlite3_stmt *query = queue->statements[DUE];

    sqlite3_bind_int64(query, 1, now);

    int result = weir_db_step(query, error);

    if (result <= 0)
        return result;

    bool sound = weir_db_prefix(query, 0, &ban->prefix);

    snprintf(ban->action, sizeof(ban->action), "%s", weir_db_text(query, 1));
    snprintf(ban->jail, sizeof(ban->jail), "%s", weir_db_text(query, 2));
    sqlite3_reset(query);
    return sound ? 1 : weir_db_damage(queue->db, "a watched ban has no address", error);
}

int weir_action_queue_put_off(struct weir_action_queue *queue, const struct weir_watched_ban *ban,
                              int64_t until, struct weir_error *error)
{
    sqlite3_bind_int64(of_ban(queue, PUT_OFF, ban), 4, until);
    return weir_db_change(queue->statements[PUT_OFF], error);
}

int weir_action_queue_make_due(struct weir_action_queue *queue, const struct weir_prefix *prefix,
                               struct weir_error *error)
{
    if (prefix)
        sqlite3_bind_blob(queue->statements[MAKE_DUE], 1, prefix, sizeof(*prefix), SQLITE_STATIC);
    return weir_db_change(queue->statements[prefix ? MAKE_DUE : MAKE_ALL_DUE], error);
}
