// SPDX-License-Identifier: GPL-2.0-only
#include "parts/host/archive.h"

#include "core/aside.h"
#include "core/log.h"
#include "core/text.h"
#include "parts/host/record.h"

#include <fcntl.h>
#include <poll.h>
#include <string.h>
#include <sys/file.h>

#define FILE_NAME "host.db"
#define COLUMNS "executable, interpreter, image, state, calls, record"
#define KEY "(executable, interpreter, image) = (?, ?, ?)"
#define LOCK_TRIES 30

static const char *const steps[] = {
    "CREATE TABLE profiles (executable BLOB NOT NULL, interpreter BLOB NOT NULL,"
    " image INTEGER NOT NULL, state INTEGER NOT NULL, calls INTEGER NOT NULL,"
    " record TEXT NOT NULL, PRIMARY KEY (executable, interpreter, image))",
    "CREATE TABLE alerts (place INTEGER PRIMARY KEY, id TEXT NOT NULL, record TEXT NOT NULL)",
};

static const struct weir_db_format format = {
    FILE_NAME, steps, WEIR_COUNT(steps), {"profiles", "alerts"}, NULL};

static int prepare(sqlite3 *db, const char *sql, sqlite3_stmt **statement, struct weir_error *error)
{
    return sqlite3_prepare_v2(db, sql, -1, statement, NULL) ? weir_db_fail(db, error) : 0;
}

/* A command holds the lock for a moment only, so it is worth a short wait. */
static int take_lock(struct weir_host_archive *archive, const char *state_dir,
                     struct weir_error *error)
{
    char path[PATH_MAX + NAME_MAX];

    snprintf(path, sizeof(path), "%s/host.lock", state_dir);
    if (weir_make_folders(state_dir, 0700) < 0 ||
        (archive->lock = open(path, O_RDWR | O_CREAT | O_CLOEXEC, 0600)) < 0)
        return weir_fail_errno(error, "%s", path);
    for (int tries = 0; flock(archive->lock, LOCK_EX | LOCK_NB) < 0; poll(NULL, 0, 100)) {
        if (++tries == LOCK_TRIES)
            return weir_fail(error, EBUSY, "another weir is using the profiles in %s", state_dir);
    }
    return 0;
}

static int open_sound(struct weir_host_archive *archive, struct weir_error *error)
{
    int result = weir_db_open(archive->state_dir, &format, &archive->db, error);

    if (!result)
        result = weir_db_check(archive->db, error);
    return result ? result
                  : weir_db_exec(archive->db,
                                 "SELECT " COLUMNS " FROM profiles LIMIT 0;"
                                 "SELECT place, id, record FROM alerts LIMIT 0",
                                 error);
}

/* For a writer. What it holds in memory makes up for what a damaged file has lost. */
static int reopen(struct weir_host_archive *archive, struct weir_error *error)
{
    memset(archive->saved, 0, sizeof(archive->saved));
    archive->recent.unsaved = json_object_size(archive->recent.entries);
    sqlite3_close(archive->db);

    int result = open_sound(archive, error);

    if (result != -EUCLEAN)
        return result;
    sqlite3_close(archive->db);
    archive->db = NULL;
    result = weir_db_replace(archive->state_dir, &format, NULL, error);
    return result < 0 ? result : open_sound(archive, error);
}

static int make_sound(struct weir_host_archive *archive, struct weir_error *error)
{
    bool sound = archive->db && !weir_db_moved(archive->db) && !weir_db_check(archive->db, error);

    return sound ? 0 : reopen(archive, error);
}

/* For a reader, who does not hold the lock. */
static int leave_damaged(int result, struct weir_error *error)
{
    const struct weir_error damage = *error;

    return result == -EUCLEAN
               ? weir_fail(
                     error, EIO,
                     "%s; the detector sets it aside and salvages it when it next starts or saves",
                     damage.text)
               : result;
}

int weir_host_archive_open(struct weir_host_archive *archive, const char *state_dir, bool write,
                           struct weir_error *error)
{
    char path[PATH_MAX + NAME_MAX];
    int result;

    memset(archive, 0, sizeof(*archive));
    archive->lock = -1;
    archive->recent.entries = json_object();
    snprintf(path, sizeof(path), "%s/" FILE_NAME, state_dir);
    if (!write && access(path, F_OK) < 0)
        return errno == ENOENT ? 0 : weir_fail_errno(error, "%s", path);
    snprintf(archive->state_dir, PATH_MAX, "%s", state_dir);
    if (!write)
        return leave_damaged(open_sound(archive, error), error);
    result = take_lock(archive, state_dir, error);
    return result < 0 ? result : reopen(archive, error);
}

void weir_host_archive_close(struct weir_host_archive *archive)
{
    for (size_t slot = 0; slot < WEIR_HOST_PROFILES; slot++)
        json_decref(archive->libraries[slot]);
    json_decref(archive->recent.entries);
    sqlite3_close(archive->db);
    weir_cleanup_close(&archive->lock);
}

static int visit_row(sqlite3_stmt *row, weir_host_archive_visitor *visit, void *data,
                     struct weir_error *error)
{
    const char *text = (const char *)sqlite3_column_text(row, 1);
    json_auto_t *record = text ? json_loads(text, 0, NULL) : NULL;
    struct weir_host_profile parsed;
    struct weir_error reason;

    if (weir_host_record_read(&parsed, record, &reason) == 0)
        return visit(&parsed, record, data, error);
    (void)weir_fail(error, EINVAL, "%s: %s: %s",
                    sqlite3_db_filename(sqlite3_db_handle(row), "main"),
                    sqlite3_column_text(row, 0), reason.text);
    return visit(NULL, NULL, data, error);
}

int weir_host_archive_each(sqlite3 *db, const char *path, weir_host_archive_visitor *visit,
                           void *data, struct weir_error *error)
{
    WEIR_STATEMENT(rows);
    int result;

    if (!db)
        return 0;
    result =
        prepare(db,
                path ? "SELECT executable, record FROM profiles WHERE executable = ?"
                     : "SELECT executable, record FROM profiles ORDER BY state DESC, calls DESC",
                &rows, error);
    if (!result && path)
        sqlite3_bind_blob(rows, 1, path, (int)strlen(path), SQLITE_STATIC);
    while (!result && (result = weir_db_step(rows, error)) > 0)
        result = visit_row(rows, visit, data, error);
    return result;
}

/* Nothing is learned without a change to the counts, or to the number of acceptances. */
static uint64_t digest(const struct weir_host_profile *profile)
{
    return weir_hash(profile, offsetof(struct weir_host_profile, call)) ^ profile->script_version ^
           weir_hash(&profile->facts, offsetof(struct weir_host_facts, told));
}

struct loading {
    struct weir_host_archive *archive;
    struct weir_host_profiles *profiles;
    json_t *started[WEIR_HOST_PROFILES];
};

static int load_one(const struct weir_host_profile *parsed, json_t *record, void *data,
                    struct weir_error *error)
{
    struct loading *loading = data;
    struct weir_host_profile *profile =
        parsed ? weir_host_record_install(loading->profiles, parsed) : NULL;

    if (!parsed)
        weir_log(WEIR_LOG_WARNING, "%s", error->text);
    if (!profile) {
        loading->archive->left_out++;
        return 0;
    }

    uint32_t slot = weir_host_slot(loading->profiles, profile);
    json_t *libraries = json_object_get(record, "libraries");

    loading->started[slot] = json_incref(json_object_get(record, "started"));
    if (json_is_object(libraries) && !loading->archive->libraries[slot])
        loading->archive->libraries[slot] = json_incref(libraries);
    return 0;
}

static int load_recent(struct weir_host_archive *archive, struct weir_error *error)
{
    WEIR_STATEMENT(rows);
    int result = prepare(archive->db, "SELECT id, record FROM alerts ORDER BY place", &rows, error);

    while (result >= 0 && (result = weir_db_step(rows, error)) > 0) {
        json_auto_t *entry = json_loads(weir_db_text(rows, 1), 0, NULL);

        if (json_is_object(entry) && json_object_size(archive->recent.entries) < WEIR_HOST_RECENT)
            json_object_set(archive->recent.entries, weir_db_text(rows, 0), entry);
    }
    return result;
}

int weir_host_archive_load(struct weir_host_archive *archive, struct weir_host_profiles *profiles,
                           struct weir_error *error)
{
    WEIR_FREE struct loading *loading = calloc(1, sizeof(*loading));
    int result;

    if (!loading)
        return weir_fail(error, ENOMEM, "out of memory");
    loading->archive = archive;
    loading->profiles = profiles;
    result = weir_host_archive_each(archive->db, NULL, load_one, loading, error);
    WEIR_HOST_EACH (profile, profiles) {
        uint32_t slot = weir_host_slot(profiles, profile);

        weir_host_record_link(profiles, profile, loading->started[slot]);
        json_decref(loading->started[slot]);
        archive->saved[slot] = digest(profile);
        archive->owned[slot] = true;
    }
    return result < 0 || !archive->db ? result : load_recent(archive, error);
}

static void bind_key(sqlite3_stmt *statement, const struct weir_host_key *key)
{
    sqlite3_bind_blob(statement, 1, key->path, (int)strlen(key->path), SQLITE_STATIC);
    sqlite3_bind_blob(statement, 2, key->interpreter, (int)strlen(key->interpreter), SQLITE_STATIC);
    sqlite3_bind_int64(statement, 3, (sqlite3_int64)key->image);
}

/* A row that was not loaded is all that is left of its profile. `weir host import` reads the copy.
 */
static int keep_unloaded(struct weir_host_archive *archive, const struct weir_host_key *key,
                         struct weir_error *error)
{
    WEIR_STATEMENT(row);
    char path[PATH_MAX + NAME_MAX];
    int result = prepare(archive->db, "SELECT record FROM profiles WHERE " KEY, &row, error);

    if (result < 0)
        return result;
    bind_key(row, key);
    if ((result = weir_db_step(row, error)) <= 0)
        return result;
    snprintf(path, sizeof(path), "%s/host-profile", archive->state_dir);

    WEIR_CLOSE int fd = open(path, O_WRONLY | O_CREAT | O_TRUNC | O_CLOEXEC, 0600);

    if (fd < 0 || dprintf(fd, "%s\n", weir_db_text(row, 0)) < 0 || fsync(fd) < 0)
        return weir_fail_errno(error, "%s", path);
    archive->left_out--;
    return weir_set_aside(path, "a saved profile that could not be loaded", NULL, error);
}

static int save_one(sqlite3_stmt *insert, const struct weir_host_profiles *profiles,
                    const struct weir_host_profile *profile, json_t *libraries,
                    struct weir_error *error)
{
    json_auto_t *record = weir_host_record_write(profiles, profile);

    json_object_set(record, "libraries", libraries);

    char *text = json_dumps(record, JSON_COMPACT);

    if (!text)
        return weir_fail(error, ENOMEM, "out of memory");
    bind_key(insert, &profile->key);
    sqlite3_bind_int(insert, 4, (int)profile->state);
    sqlite3_bind_int64(insert, 5, (sqlite3_int64)profile->calls);
    sqlite3_bind_text(insert, 6, text, -1, free);
    return weir_db_change(insert, error);
}

static int write_recent(struct weir_host_archive *archive, struct weir_error *error)
{
    WEIR_STATEMENT(clear);
    WEIR_STATEMENT(insert);
    const char *id;
    json_t *entry;
    int result;

    if ((result = prepare(archive->db, "DELETE FROM alerts", &clear, error)) < 0 ||
        (result = prepare(archive->db, "INSERT INTO alerts (id, record) VALUES (?, ?)", &insert,
                          error)) < 0 ||
        (result = weir_db_change(clear, error)) < 0)
        return result;
    json_object_foreach (archive->recent.entries, id, entry) {
        sqlite3_bind_text(insert, 1, id, -1, SQLITE_STATIC);
        sqlite3_bind_text(insert, 2, json_dumps(entry, JSON_COMPACT), -1, free);
        if ((result = weir_db_change(insert, error)) < 0)
            return result;
    }
    return 0;
}

void weir_host_archive_save_recent(struct weir_host_archive *archive)
{
    struct weir_error ignored;

    archive->recent.has_new_fact = false;
    if (archive->db && archive->recent.unsaved)
        archive->recent.unsaved =
            weir_db_finish(archive->db, write_recent(archive, &ignored), &ignored) < 0;
}

int weir_host_archive_save(struct weir_host_archive *archive,
                           const struct weir_host_profiles *profiles, struct weir_error *error)
{
    WEIR_STATEMENT(insert);
    int result = make_sound(archive, error);

    if (result < 0 ||
        (result = prepare(archive->db, "REPLACE INTO profiles VALUES (?, ?, ?, ?, ?, ?)", &insert,
                          error)) < 0)
        return result;
    WEIR_HOST_EACH (profile, profiles) {
        uint32_t slot = weir_host_slot(profiles, profile);
        uint64_t now = digest(profile);

        if (archive->left_out && !archive->owned[slot])
            result = keep_unloaded(archive, &profile->key, error);
        if (!result && now != archive->saved[slot])
            result = save_one(insert, profiles, profile, archive->libraries[slot], error);
        if (result < 0)
            break;
        archive->saved[slot] = now;
        archive->owned[slot] = true;
    }
    if (result >= 0 && archive->recent.unsaved)
        result = write_recent(archive, error);
    if ((result = weir_db_finish(archive->db, result, error)) < 0)
        memset(archive->saved, 0, sizeof(archive->saved));
    else
        archive->recent.unsaved = false;
    return result;
}

int weir_host_archive_delete(struct weir_host_archive *archive, uint32_t slot,
                             const struct weir_host_key *key, struct weir_error *error)
{
    WEIR_STATEMENT(statement);
    int result = archive->db ? 0 : reopen(archive, error);

    if (!result)
        result = prepare(archive->db, "DELETE FROM profiles WHERE " KEY, &statement, error);
    if (result < 0)
        return result;
    bind_key(statement, key);
    if ((result = weir_db_step(statement, error)) < 0)
        return result;
    json_decref(archive->libraries[slot]);
    archive->libraries[slot] = NULL;
    archive->saved[slot] = archive->owned[slot] = 0;
    return 0;
}
