/* SPDX-License-Identifier: GPL-2.0-only */
/* What writers and readers share: the sockets in a channel's directory, and who is behind one. */
#pragma once

#include <dirent.h>
#include <stdbool.h>
#include <stdint.h>
#include <sys/socket.h>

#define WEIRLOG_SUFFIX ".sock"
#define WEIRLOG_MAX_NAME 32
#define WEIRLOG_FILE_SIZE (WEIRLOG_MAX_NAME + sizeof(WEIRLOG_SUFFIX))
#define WEIRLOG_MS INT64_C(1000000)

/* In nanoseconds. */
int64_t weirlog_now(void);
int64_t weirlog_deadline(int timeout_ms);

/* The absolute path, to be freed, so that the program may change its directory. */
char *weirlog_channel_path(const char *channel);

/* The file name of the next reader's socket, or NULL. */
const char *weirlog_channel_next(DIR *directory);

/* Each returns a socket that never blocks. */
int weirlog_channel_connect(const char *channel, const char *file);
int weirlog_channel_bind(const char *channel, const char *file);

/* Whether the other end is root, this process's user, that user or a member of that group. */
bool weirlog_channel_admits(int fd, uid_t user, gid_t group, struct ucred *peer);
