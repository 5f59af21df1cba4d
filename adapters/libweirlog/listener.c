// SPDX-License-Identifier: GPL-2.0-only
#include "listener.h"

#include "weirlog.h"

#include <errno.h>
#include <fcntl.h>
#include <inttypes.h>
#include <stdio.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

/* Starts the file of a reader without a name, which never returns. */
#define UNNAMED "_"

static bool is_name(const char *name)
{
    size_t length = strspn(name, "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789-");

    return length > 0 && length <= WEIRLOG_MAX_NAME && name[length] == '\0';
}

static bool is_abandoned(const char *channel, const char *file)
{
    int fd = weirlog_channel_connect(channel, file);

    if (fd >= 0)
        close(fd);
    return fd == -ECONNREFUSED;
}

/* Removes what killed readers left behind: under this name, or under none. */
static void sweep(const struct weirlog_listener *listener, const char *channel)
{
    DIR *directory = opendir(channel);
    const char *file;

    if (!directory)
        return;
    while ((file = weirlog_channel_next(directory)))
        if ((file[0] == UNNAMED[0] || strcmp(file, listener->file) == 0) &&
            is_abandoned(channel, file))
            unlinkat(listener->directory_fd, file, 0);
    closedir(directory);
}

/* Writers find the socket only when it has its mode and listens. */
static int publish(struct weirlog_listener *listener, const char *draft, gid_t writers)
{
    int directory = listener->directory_fd;
    mode_t mode = writers == WEIRLOG_NO_GROUP ? 0600 : 0660;
    struct stat status;

    if (fchownat(directory, draft, -1, writers, AT_SYMLINK_NOFOLLOW) < 0 ||
        fchmodat(directory, draft, mode, AT_SYMLINK_NOFOLLOW) < 0 ||
        fstatat(directory, draft, &status, AT_SYMLINK_NOFOLLOW) < 0 ||
        listen(listener->fd, SOMAXCONN) < 0)
        return -errno;
    if (linkat(directory, draft, directory, listener->file, 0) < 0)
        return errno == EEXIST ? -EADDRINUSE : -errno;
    listener->inode = status.st_ino;
    return 0;
}

int weirlog_listener_open(struct weirlog_listener *listener, const char *channel, const char *name,
                          gid_t writers)
{
    char draft[WEIRLOG_MAX_NAME];
    int result;

    *listener = (struct weirlog_listener){.fd = -1, .directory_fd = -1};
    if (name && !is_name(name))
        return -EINVAL;
    snprintf(draft, sizeof(draft), UNNAMED "%d-%" PRIx64, getpid(), weirlog_now());
    snprintf(listener->file, sizeof(listener->file), "%s" WEIRLOG_SUFFIX, name ? name : draft);
    listener->directory_fd = open(channel, O_PATH | O_DIRECTORY | O_CLOEXEC);
    if (listener->directory_fd < 0)
        return -errno;
    sweep(listener, channel);
    listener->fd = weirlog_channel_bind(channel, draft);
    if (listener->fd < 0)
        return listener->fd;
    result = publish(listener, draft, writers);
    unlinkat(listener->directory_fd, draft, 0);
    return result;
}

void weirlog_listener_close(struct weirlog_listener *listener)
{
    struct stat status;

    if (listener->inode && fstatat(listener->directory_fd, listener->file, &status, 0) == 0 &&
        status.st_ino == listener->inode)
        unlinkat(listener->directory_fd, listener->file, 0);
    if (listener->fd >= 0)
        close(listener->fd);
    if (listener->directory_fd >= 0)
        close(listener->directory_fd);
}
