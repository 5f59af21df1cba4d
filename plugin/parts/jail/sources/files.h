/* SPDX-License-Identifier: GPL-2.0-only */
/* Root's half of the file source: it finds, opens and watches the jails' files. */
#pragma once

#include "parts/jail/sources/kind.h"

struct weir_glob {
    const char *pattern;
    struct weir_jail_set jails;
    struct weir_jail_set chosen_by; /* those of them that do not have it from their preset */
    int search;                     /* one that has not ended, or -1 */
};

struct weir_globs {
    struct weir_glob *items;
    size_t count, room;
    struct weir_jail_set
        with_fallback; /* the jails that read the journal while they have no file */
    int inotify_fd;
    bool timed_out; /* in the last round, so the next waits less */
};

enum weir_globs_request {
    WEIR_GLOBS_INOTIFY,
    WEIR_GLOBS_MATCHING,
    WEIR_GLOBS_ROTATED, /* what logrotate may have made of those: auth.log.1, auth.log-20250101 */
};

/* What the name of a passed descriptor says. */
struct weir_glob_match {
    size_t glob;
    int watch; /* negative if there is none */
    const char *path;
};

extern const struct weir_source_kind weir_files_source;

struct weir_glob_match weir_globs_parse(const char *name);

/* Whether the path is the original's with a suffix that logrotate may have added. */
bool weir_is_rotated_name(const char *path, const char *original);
