// SPDX-License-Identifier: GPL-2.0-only
#include "core/rundir.h"

#include <dirent.h>
#include <fcntl.h>
#include <fnmatch.h>
#include <sys/file.h>
#include <sys/random.h>
#include <sys/socket.h>
#include <sys/stat.h>

#define HEX "[0-9a-f]"
#define OWN_ENTRIES "*-" HEX HEX HEX HEX HEX HEX HEX HEX ".*.@(sock|json)"

int weir_rundir_place(struct sockaddr_un *address, const char *run_dir, const char *entry,
                      struct weir_error *error)
{
    size_t room = sizeof(address->sun_path);

    *address = (struct sockaddr_un){.sun_family = AF_UNIX};
    if ((size_t)snprintf(address->sun_path, room, "%s/%s", run_dir, entry) >= room)
        return weir_fail(error, ENAMETOOLONG, "run-dir %s is too long for a socket's path",
                         run_dir);
    return 0;
}

int weir_rundir_open(const struct sockaddr_un *address, int type)
{
    const struct timeval patience = {.tv_sec = WEIR_ANSWER_SECONDS};
    bool is_file = !fnmatch("*.json", address->sun_path, 0);
    WEIR_CLOSE int fd = is_file ? open(address->sun_path, O_RDONLY | O_CLOEXEC | O_NOFOLLOW)
                                : socket(AF_UNIX, type | SOCK_CLOEXEC, 0);

    if (fd < 0)
        return -errno;
    if (is_file)
        return flock(fd, LOCK_SH | LOCK_NB) == 0 ? -ECONNREFUSED : weir_take_fd(&fd);
    setsockopt(fd, SOL_SOCKET, SO_RCVTIMEO, &patience, sizeof(patience));
    setsockopt(fd, SOL_SOCKET, SO_SNDTIMEO, &patience, sizeof(patience));
    if (connect(fd, (const struct sockaddr *)address, sizeof(*address)) < 0)
        return -errno;
    return weir_take_fd(&fd);
}

int weir_rundir_each(const char *run_dir, const char *pattern, weir_rundir_visitor *visit,
                     void *data, struct weir_error *error)
{
    struct dirent **entries = NULL;
    int count = scandir(run_dir, &entries, NULL, alphasort);
    int result = count < 0 && errno != ENOENT ? weir_fail_errno(error, "%s", run_dir) : 0;

    for (int i = 0; i < count; i++) {
        WEIR_FREE struct dirent *entry = entries[i];
        struct sockaddr_un address;

        if (result || fnmatch(pattern, entry->d_name, FNM_EXTMATCH))
            continue;
        result = weir_rundir_place(&address, run_dir, entry->d_name, error);
        if (!result)
            result = visit(&address, data, error);
    }
    free((void *)entries);
    return result;
}

static int remove_if_dead(const struct sockaddr_un *address, void *data, struct weir_error *error)
{
    WEIR_CLOSE int fd = weir_rundir_open(address, SOCK_STREAM | SOCK_NONBLOCK);

    if (fd == -ECONNREFUSED)
        unlink(address->sun_path);
    return 0;
}

/* Picks a fresh name, since process ids repeat across containers and change in a daemon.
 * Returns a lock on the folder, which keeps another starting process from taking the new
 * entry for a dead one. */
static int prepare(struct sockaddr_un *address, const char *run_dir, const char *name,
                   const char *suffix, struct weir_error *error)
{
    char entry[NAME_MAX];
    uint32_t unique = getpid();

    if (mkdir(run_dir, 0755) < 0 && errno != EEXIST)
        return weir_fail_errno(error, "cannot make run-dir %s", run_dir);

    WEIR_CLOSE int folder = open(run_dir, O_RDONLY | O_DIRECTORY | O_CLOEXEC);

    if (folder < 0 || getrandom(&unique, sizeof(unique), 0) < 0)
        return weir_fail_errno(error, "run-dir %s", run_dir);
    /* Anyone can lock a folder, so never wait long for it. */
    for (int tries = 0; tries < 100 && flock(folder, LOCK_EX | LOCK_NB) < 0; tries++)
        usleep(10000);
    snprintf(entry, sizeof(entry), "%s-%08x%s", name, unique, suffix);

    int result = weir_rundir_place(address, run_dir, entry, error);

    if (result == 0)
        result = weir_rundir_each(run_dir, OWN_ENTRIES, remove_if_dead, NULL, error);
    return result < 0 ? result : weir_take_fd(&folder);
}

int weir_rundir_bind(const struct sockaddr_un *address, int type, struct weir_error *error)
{
    WEIR_CLOSE int fd = socket(AF_UNIX, type | SOCK_CLOEXEC | SOCK_NONBLOCK, 0);

    if (fd < 0 || bind(fd, (const struct sockaddr *)address, sizeof(*address)) < 0 ||
        chmod(address->sun_path, 0600) < 0 || listen(fd, 128) < 0)
        return weir_fail_errno(error, "cannot listen on %s", address->sun_path);
    return weir_take_fd(&fd);
}

int weir_rundir_listen(const char *run_dir, const char *name, const char *suffix, int type,
                       struct weir_error *error)
{
    struct sockaddr_un address = {0};
    WEIR_CLOSE int lock = prepare(&address, run_dir, name, suffix, error);

    return lock < 0 ? lock : weir_rundir_bind(&address, type, error);
}

int weir_rundir_create(const char *run_dir, const char *name, const char *suffix,
                       struct weir_error *error)
{
    struct sockaddr_un address = {0};
    WEIR_CLOSE int lock = prepare(&address, run_dir, name, suffix, error);

    if (lock < 0)
        return lock;

    WEIR_CLOSE int fd = open(address.sun_path, O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, 0600);

    if (fd < 0 || flock(fd, LOCK_EX) < 0)
        return weir_fail_errno(error, "cannot write %s", address.sun_path);
    return weir_take_fd(&fd);
}

void weir_rundir_close(int listener)
{
    struct sockaddr_un address = {0};
    socklen_t size = sizeof(address);

    if (getsockname(listener, (struct sockaddr *)&address, &size) == 0)
        unlink(address.sun_path);
    close(listener);
}
