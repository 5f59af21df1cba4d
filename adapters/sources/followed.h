/* SPDX-License-Identifier: GPL-2.0-only */
/* The files that the worker follows, and what becomes of each when logs are rotated. */
#pragma once

#include "parts/jail/sources/files.h"
#include "sources/logfile.h"

struct weir_followed {
    struct weir_logfile file;
    struct weir_jail_set jails; /* of its stream */
    struct weir_jail_set found_for;
    int watch;
    bool matching; /* a glob found it last time */
    bool placed;   /* where reading starts has been decided */
    bool due, has_problem;
    double active_at; /* when it last grew or matched */
};

struct weir_following {
    struct weir_source *source;
    const struct weir_globs *globs;
    int inotify_fd;
    WEIR_VECTOR(struct weir_followed) files; /* oldest first, so that a rotation keeps the order */
    struct weir_jail_set served;
    bool started;
};

/* Asks the daemon for the files that match now. */
void weir_following_scan(struct weir_following *following);

/* Picks up the unread end of files that were renamed or copied unseen. */
void weir_following_scan_rotated(struct weir_following *following);

/* Reads the next part of one file, and returns its size. Clears due at the end. */
size_t weir_following_read(struct weir_following *following, size_t index);

/* Closes the files that no longer match and no longer grow. */
void weir_following_retire(struct weir_following *following);

/* Drops the stored positions of files that are not followed. */
void weir_following_forget_others(struct weir_following *following);

void weir_following_free(struct weir_following *following);
