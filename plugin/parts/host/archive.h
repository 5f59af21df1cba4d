/* SPDX-License-Identifier: GPL-2.0-only */
/* Loads and saves the profiles, and the recent alerts, in state-dir/host.db. */
#pragma once

#include "core/db/db.h"
#include "parts/host/recent.h"

struct weir_host_archive {
    char state_dir[PATH_MAX];
    sqlite3 *db; /* NULL if a reader found no file */
    int lock;    /* held by a writer, of which there is one at a time; else -1 */
    uint32_t left_out;
    struct weir_host_recent recent;
    uint64_t saved[WEIR_HOST_PROFILES];    /* a digest of each profile as the file has it */
    bool owned[WEIR_HOST_PROFILES];        /* its row, if it has one, was loaded or written here */
    json_t *libraries[WEIR_HOST_PROFILES]; /* see libraries.h; saved with it, but not exported */
};

/* Close it even after a failure. A writer fails with EBUSY if there is another, and replaces
 * a damaged file, now or at a save. */
int weir_host_archive_open(struct weir_host_archive *archive, const char *state_dir, bool write,
                           struct weir_error *error);
void weir_host_archive_close(struct weir_host_archive *archive);

/* Profiles that are damaged or find no room are counted in left_out, and stay in the file.
 * One is set aside before a new profile of its program replaces it. */
int weir_host_archive_load(struct weir_host_archive *archive, struct weir_host_profiles *profiles,
                           struct weir_error *error);

/* Writes all that have changed, in one transaction. */
int weir_host_archive_save(struct weir_host_archive *archive,
                           const struct weir_host_profiles *profiles, struct weir_error *error);

/* Writes the recent alerts alone. If that fails, the next save has them, and reports it. */
void weir_host_archive_save_recent(struct weir_host_archive *archive);

int weir_host_archive_delete(struct weir_host_archive *archive, uint32_t slot,
                             const struct weir_host_key *key, struct weir_error *error);

/* Visits the saved profiles with this path, or with NULL all, those that can alert first. A damaged
 * one comes as a NULL profile, with the reason in the error. */
typedef int weir_host_archive_visitor(const struct weir_host_profile *parsed, json_t *record,
                                      void *data, struct weir_error *error);
int weir_host_archive_each(sqlite3 *db, const char *path, weir_host_archive_visitor *visit,
                           void *data, struct weir_error *error);
