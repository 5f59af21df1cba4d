// SPDX-License-Identifier: GPL-2.0-only
#include "parts/jail/sources/listener.h"

#include "libweirlog/weirlog.h"

#include <fcntl.h>
#include <string.h>
#include <sys/socket.h>

/* Removes a socket that nobody listens on, and nothing else. */
static void remove_if_abandoned(const struct sockaddr_un *address, int type)
{
    WEIR_CLOSE int fd = socket(AF_UNIX, type | SOCK_CLOEXEC | SOCK_NONBLOCK, 0);
    struct stat status;

    if (fd >= 0 && lstat(address->sun_path, &status) == 0 && S_ISSOCK(status.st_mode) &&
        connect(fd, (const struct sockaddr *)address, sizeof(*address)) < 0 &&
        errno == ECONNREFUSED)
        unlink(address->sun_path);
}

static int bind_closed(const struct sockaddr_un *address, int type)
{
    WEIR_CLOSE int fd = socket(AF_UNIX, type | SOCK_CLOEXEC | SOCK_NONBLOCK, 0);

    remove_if_abandoned(address, type);
    /* The file takes the socket's mode, so it is never open to others, whatever the umask. */
    if (fd < 0 || fchmod(fd, 0600) < 0 ||
        bind(fd, (const struct sockaddr *)address, sizeof(*address)) < 0 ||
        (type != SOCK_DGRAM && listen(fd, SOMAXCONN) < 0))
        return -errno;
    return weir_take_fd(&fd);
}

static int open_to(const char *path, gid_t writers)
{
    bool none = writers == WEIRLOG_NO_GROUP;

    if (fchownat(AT_FDCWD, path, -1, none ? 0 : writers, AT_SYMLINK_NOFOLLOW) < 0 ||
        fchmodat(AT_FDCWD, path, none ? 0600 : 0660, AT_SYMLINK_NOFOLLOW) < 0)
        return -errno;
    return 0;
}

int weir_fd_reply_add_listener(struct weir_fd_reply *reply, const struct sockaddr_un *address,
                               int type, gid_t writers, struct weir_error *error)
{
    const char *path = address->sun_path;
    char name[sizeof(address->sun_path) + 16];
    int result = 0;

    snprintf(name, sizeof(name), "%d %s", type, path);
    if (!weir_fd_reply_add_cached(reply, name)) {
        int fd = bind_closed(address, type);

        result = fd < 0 ? fd : weir_fd_reply_add_and_cache(reply, name, fd);
    }
    if (result >= 0)
        result = open_to(path, writers);
    if (result < 0)
        return weir_fail(error, -result, "cannot listen on %s: %s", path, strerror(-result));
    return 0;
}
