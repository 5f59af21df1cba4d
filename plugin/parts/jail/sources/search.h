/* SPDX-License-Identifier: GPL-2.0-only */
/* Finds and opens a pattern's files on a thread, since a network file system may never answer. */
#pragma once

#define WEIR_MAX_LOG_FILES 4096

/*
 * Starts the thread. Returns a socket for weir_wire_receive, or -1 and sets errno. A file comes
 * with the text "WATCH PATH", and a failure with no descriptor. The socket ends with the search,
 * and may be closed earlier. Unless inotify_fd is negative, the files and their folders are
 * watched.
 */
int weir_search_start(const char *pattern, int inotify_fd);
