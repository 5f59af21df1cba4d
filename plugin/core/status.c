// SPDX-License-Identifier: GPL-2.0-only
#include "core/status.h"

#include <dirent.h>
#include <fcntl.h>
#include <fnmatch.h>
#include <pthread.h>
#include <stdio.h>
#include <string.h>
#include <sys/file.h>
#include <sys/random.h>
#include <sys/socket.h>
#include <sys/stat.h>
#include <sys/un.h>

#define SOCKET_SUFFIX ".status.sock"
#define FILE_SUFFIX ".status.json"
#define ANSWER_SECONDS 5

static int place(struct sockaddr_un *address, const char *run_dir, const char *name,
                 struct weir_error *error)
{
    size_t room = sizeof(address->sun_path);

    address->sun_family = AF_UNIX;
    if ((size_t)snprintf(address->sun_path, room, "%s/%s", run_dir, name) >= room)
        return weir_fail(error, ENAMETOOLONG, "run-dir %s is too long for a socket's path",
                         run_dir);
    return 0;
}

/* Opens an entry of run-dir. Fails with ECONNREFUSED if its process is gone. */
static int open_entry(const struct sockaddr_un *address)
{
    const struct timeval patience = {.tv_sec = ANSWER_SECONDS};
    bool is_file = !fnmatch("*" FILE_SUFFIX, address->sun_path, 0);
    WEIR_CLOSE int fd = is_file ? open(address->sun_path, O_RDONLY | O_CLOEXEC | O_NOFOLLOW)
                                : socket(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0);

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

static int is_entry(const struct dirent *entry)
{
    return !fnmatch("*" SOCKET_SUFFIX, entry->d_name, 0) ||
           !fnmatch("*" FILE_SUFFIX, entry->d_name, 0);
}

static void collect_entry(const struct sockaddr_un *address, int fd, json_t *statuses)
{
    json_t *status = json_loadfd(fd, JSON_DISABLE_EOF_CHECK, NULL);

    if (!status)
        status = json_pack("{s:s, s:b, s:s+}", "part", "unknown", "active", false, "reason",
                           "no answer from ", address->sun_path);
    json_array_append_new(statuses, status);
}

/* Collects from each entry, or with no array removes those of dead processes. */
static int visit(const char *run_dir, json_t *statuses, struct weir_error *error)
{
    struct dirent **entries = NULL;
    int count = scandir(run_dir, &entries, is_entry, alphasort);
    int result = count < 0 && errno != ENOENT ? weir_fail_errno(error, "%s", run_dir) : 0;

    for (int i = 0; i < count; i++) {
        WEIR_FREE struct dirent *entry = entries[i];
        struct sockaddr_un address;

        if (result < 0 || (result = place(&address, run_dir, entry->d_name, error)) < 0)
            continue;

        WEIR_CLOSE int fd = open_entry(&address);

        if (fd >= 0 && statuses)
            collect_entry(&address, fd, statuses);
        else if (fd == -ECONNREFUSED && !statuses)
            unlink(address.sun_path);
        else if (fd == -EACCES && statuses)
            result = weir_fail(error, EACCES, "only root may ask %s", address.sun_path);
    }
    free((void *)entries);
    return result;
}

int weir_status_collect(const char *run_dir, json_t *statuses, struct weir_error *error)
{
    return visit(run_dir, statuses, error);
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

    int result = place(address, run_dir, entry, error);

    if (result == 0)
        result = visit(run_dir, NULL, error);
    return result < 0 ? result : weir_take_fd(&folder);
}

int weir_status_listen(const char *run_dir, const char *name, struct weir_error *error)
{
    struct sockaddr_un address = {0};
    WEIR_CLOSE int lock = prepare(&address, run_dir, name, SOCKET_SUFFIX, error);

    if (lock < 0)
        return lock;

    WEIR_CLOSE int fd = socket(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC | SOCK_NONBLOCK, 0);

    if (fd < 0 || bind(fd, (struct sockaddr *)&address, sizeof(address)) < 0 ||
        chmod(address.sun_path, 0600) < 0 || listen(fd, 16) < 0)
        return weir_fail_errno(error, "cannot listen on %s", address.sun_path);
    return weir_take_fd(&fd);
}

void weir_status_answer(int listener, const json_t *status)
{
    WEIR_CLOSE int fd = accept4(listener, NULL, NULL, SOCK_CLOEXEC);
    WEIR_FREE char *text = json_dumps(status, JSON_COMPACT);

    if (fd >= 0 && text)
        send(fd, text, strlen(text), MSG_NOSIGNAL | MSG_DONTWAIT);
}

void weir_status_close(int listener)
{
    struct sockaddr_un address = {0};
    socklen_t size = sizeof(address);

    if (getsockname(listener, (struct sockaddr *)&address, &size) == 0)
        unlink(address.sun_path);
    close(listener);
}

static struct {
    int fd;
    json_t *status;
} left;

static void write_left(void)
{
    json_object_set_new(left.status, "pid", json_integer(getpid()));
    if (lseek(left.fd, 0, SEEK_SET) == 0)
        json_dumpfd(left.status, left.fd, JSON_COMPACT);
}

int weir_status_leave(const char *run_dir, const char *name, json_t *status,
                      struct weir_error *error)
{
    struct sockaddr_un address = {0};
    WEIR_CLOSE int lock = prepare(&address, run_dir, name, FILE_SUFFIX, error);

    if (lock < 0)
        return lock;

    WEIR_CLOSE int fd = open(address.sun_path, O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, 0600);

    if (fd < 0 || flock(fd, LOCK_EX) < 0)
        return weir_fail_errno(error, "cannot write %s", address.sun_path);
    left.fd = weir_take_fd(&fd);
    left.status = json_incref(status);
    write_left();
    return -pthread_atfork(NULL, NULL, write_left);
}
