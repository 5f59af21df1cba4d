// SPDX-License-Identifier: GPL-2.0-only
#include "channel.h"

#include "weirlog.h"

#include <errno.h>
#include <fcntl.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/un.h>
#include <time.h>
#include <unistd.h>

int64_t weirlog_now(void)
{
    struct timespec now;

    clock_gettime(CLOCK_MONOTONIC, &now);
    return now.tv_sec * 1000 * WEIRLOG_MS + now.tv_nsec;
}

int64_t weirlog_deadline(int timeout_ms)
{
    return timeout_ms < 0 ? INT64_MAX : weirlog_now() + timeout_ms * WEIRLOG_MS;
}

char *weirlog_channel_path(const char *channel)
{
    char *current, *path;

    if (!channel || channel[0] == '/')
        return strdup(channel ? channel : WEIRLOG_DEFAULT_CHANNEL);
    current = get_current_dir_name();
    if (!current || asprintf(&path, "%s/%s", current, channel) < 0)
        path = NULL;
    free(current);
    return path;
}

const char *weirlog_channel_next(DIR *directory)
{
    const struct dirent *entry;

    while ((entry = readdir(directory))) {
        const char *suffix = strrchr(entry->d_name, '.');

        if (suffix && strcmp(suffix, WEIRLOG_SUFFIX) == 0 &&
            strlen(entry->d_name) < WEIRLOG_FILE_SIZE)
            return entry->d_name;
    }
    return NULL;
}

static int open_socket(const char *channel, const char *file, bool binding)
{
    struct sockaddr_un address = {.sun_family = AF_UNIX};
    const struct sockaddr *generic = (struct sockaddr *)&address;
    const int room = sizeof(address.sun_path);
    int directory = -1, fd;

    /* A path too long for a socket's address is reached through a descriptor. */
    if (snprintf(address.sun_path, room, "%s/%s", channel, file) >= room) {
        directory = open(channel, O_PATH | O_DIRECTORY | O_CLOEXEC);
        if (directory < 0)
            return -errno;
        snprintf(address.sun_path, room, "/proc/self/fd/%d/%s", directory, file);
    }
    fd = socket(AF_UNIX, SOCK_SEQPACKET | SOCK_NONBLOCK | SOCK_CLOEXEC, 0);
    if (fd < 0) {
        fd = -errno;
    } else if (binding ? bind(fd, generic, sizeof(address))
                       : connect(fd, generic, sizeof(address))) {
        int code = errno;

        close(fd);
        fd = -code;
    }
    if (directory >= 0)
        close(directory);
    return fd;
}

int weirlog_channel_connect(const char *channel, const char *file)
{
    return open_socket(channel, file, false);
}

int weirlog_channel_bind(const char *channel, const char *file)
{
    return open_socket(channel, file, true);
}

static bool has_supplementary_group(int fd, gid_t group)
{
    socklen_t size = 0;
    bool found = false;
    gid_t *groups, none;

    /* This fails with the size needed, unless there are no groups. */
    if (getsockopt(fd, SOL_SOCKET, SO_PEERGROUPS, &none, &size) == 0 || size == 0)
        return false;
    groups = malloc(size);
    if (groups && getsockopt(fd, SOL_SOCKET, SO_PEERGROUPS, groups, &size) == 0)
        for (size_t i = 0; i < size / sizeof(*groups); i++)
            found |= groups[i] == group;
    free(groups);
    return found;
}

bool weirlog_channel_admits(int fd, uid_t user, gid_t group, struct ucred *peer)
{
    socklen_t size = sizeof(*peer);

    if (getsockopt(fd, SOL_SOCKET, SO_PEERCRED, peer, &size) < 0)
        return false;
    if (peer->uid == 0 || peer->uid == geteuid() || peer->uid == user)
        return true;
    return group != WEIRLOG_NO_GROUP && (peer->gid == group || has_supplementary_group(fd, group));
}
