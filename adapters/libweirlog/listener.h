/* SPDX-License-Identifier: GPL-2.0-only */
/* A reader's socket in the channel's directory. */
#pragma once

#include "channel.h"

#include <sys/types.h>

struct weirlog_listener {
    int fd, directory_fd;
    char file[WEIRLOG_FILE_SIZE];
    ino_t inode;
};

int weirlog_listener_open(struct weirlog_listener *listener, const char *channel, const char *name,
                          gid_t writers);
void weirlog_listener_close(struct weirlog_listener *listener);

/* For weir's daemon, which listens as root and reads as another user. Takes the listener over. */
struct weirlog_reader;
int weirlog_reader_adopt(struct weirlog_reader **reader, struct weirlog_listener *listener,
                         gid_t writers);
