/* SPDX-License-Identifier: GPL-2.0-only */
/* State that is kept in SQLite files in state-dir. */
#pragma once

#include "core/address.h"

#include <limits.h>
#include <sqlite3.h>

#define WEIR_DB_TABLES 4

struct weir_salvage {
    bool whole[WEIR_DB_TABLES]; /* for each of the format's tables: all its rows could be read */
    void *data;
};

struct weir_db_format {
    const char *name; /* in state-dir */
    /* steps[n] is the SQL that takes it from version n to n + 1. A released step never changes. */
    const char *const *steps;
    size_t count;
    const char *tables[WEIR_DB_TABLES + 1]; /* those that are worth salvaging */
    /* Makes the salvaged rows consistent with each other. May be NULL. */
    int (*complete)(sqlite3 *fresh, const struct weir_salvage *salvage, struct weir_error *error);
};

/* Opens or makes the file, for root alone. One of a later version is refused. A commit survives a
 * kill at any moment; a power cut may undo the last ones.
 *
 * Here and below, -EUCLEAN means that the file is damaged, and -ENOSPC that the disk is full. */
int weir_db_open(const char *state_dir, const struct weir_db_format *format, sqlite3 **db,
                 struct weir_error *error);

/* Renames a damaged file, and replaces it with one that has the rows that could be salvaged. On
 * entry, error describes the damage. Hold the writers' lock, and close the database first. */
int weir_db_replace(const char *state_dir, const struct weir_db_format *format, void *data,
                    struct weir_error *error);

/* Whether the open file was removed or replaced. */
bool weir_db_moved(sqlite3 *db);

int weir_db_version(sqlite3 *db, struct weir_error *error);

/* Reads the whole file, past SQLite's cache. */
int weir_db_check(sqlite3 *db, struct weir_error *error);

/* A path with an ending, such as that of the log. */
const char *weir_db_name(const char *path, const char *ending, char name[PATH_MAX]);

/* Removes the file, and those that SQLite keeps beside it. */
void weir_db_remove(const char *path);

static inline void weir_cleanup_statement(sqlite3_stmt **statement)
{
    sqlite3_finalize(*statement);
}

#define WEIR_STATEMENT(name)                                                                       \
    __attribute__((cleanup(weir_cleanup_statement))) sqlite3_stmt *name = NULL

/* Also finalizes the database's prepared statements. */
void weir_db_close(sqlite3 *db);

int weir_db_prepare(sqlite3 *db, const char *const *sql, sqlite3_stmt **statements, size_t count,
                    struct weir_error *error);

/* Fails with the file's name and SQLite's last error. */
int weir_db_fail(sqlite3 *db, struct weir_error *error);

/* Fails for damage that SQLite does not see. */
int weir_db_damage(sqlite3 *db, const char *why, struct weir_error *error);

int weir_db_exec(sqlite3 *db, const char *sql, struct weir_error *error);

/* Steps a statement. Returns 1 for a row. At the end (0) or on an error, it is reset. */
int weir_db_step(sqlite3_stmt *statement, struct weir_error *error);

/* A column as text, which is empty for NULL. */
const char *weir_db_text(sqlite3_stmt *statement, int column);

/* False if the column is not a blob that holds a prefix. */
bool weir_db_prefix(sqlite3_stmt *statement, int column, struct weir_prefix *prefix);

/* Runs a statement in a transaction, which it begins if there is none. */
int weir_db_change(sqlite3_stmt *statement, struct weir_error *error);

/* Ends the open transaction: with a commit, unless result is an error. Returns 0 or the error. */
int weir_db_finish(sqlite3 *db, int result, struct weir_error *error);
