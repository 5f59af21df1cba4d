// SPDX-License-Identifier: GPL-2.0-only
#include "parts/ban/store/lock.h"

#include "core/log.h"

#include <fcntl.h>
#include <poll.h>
#include <string.h>
#include <sys/file.h>
#include <sys/sysmacros.h>

#define LOCK "bans.lock"
#define FIRST_PAUSE_NS 100000L
#define LONGEST_PAUSE_NS 5000000L

/* 0 if it cannot be told, as for a process in another PID namespace. */
static long find_holder(int fd)
{
    WEIR_FCLOSE FILE *locks = fopen("/proc/locks", "re");
    char line[256], file[64];
    struct stat info;

    if (!locks || fstat(fd, &info) < 0)
        return 0;
    snprintf(file, sizeof(file), " %02x:%02x:%llu ", major(info.st_dev), minor(info.st_dev),
             (unsigned long long)info.st_ino);
    while (fgets(line, sizeof(line), locks)) {
        const char *mode = strstr(line, " WRITE ");

        /* An arrow marks one who waits. */
        if (mode && strstr(line, file) && !strstr(line, "->"))
            return strtol(mode + strlen(" WRITE "), NULL, 10);
    }
    return 0;
}

static int name_holder(int fd, const char *path, bool look, struct weir_error *error)
{
    long pid = look ? find_holder(fd) : 0;

    if (pid <= 0)
        return weir_fail(error, ENOLCK, "another process holds %s", path);
    return weir_fail(error, ENOLCK, "process %ld holds %s; if it is stopped, continue or end it",
                     pid, path);
}

/* Opening a store waits without end for a lock on its folder, whose holder may be stopped too. */
static bool try_lock(int fd, const char *state_dir, const struct weir_lock_wait *wait)
{
    WEIR_CLOSE int folder = wait->lifts_anyway ? open(state_dir, O_RDONLY | O_CLOEXEC) : -1;

    return (folder < 0 || !flock(folder, LOCK_SH | LOCK_NB)) && !flock(fd, LOCK_EX | LOCK_NB);
}

int weir_ban_lock_take(const char *state_dir, struct weir_lock_wait *wait, struct weir_error *error)
{
    char path[PATH_MAX + sizeof(LOCK) + 1];
    struct pollfd stop = {.fd = wait->stop_fd > 0 ? wait->stop_fd : -1, .events = POLLIN};
    struct timespec pause = {.tv_nsec = FIRST_PAUSE_NS};
    bool told = false;

    snprintf(path, sizeof(path), "%s/" LOCK, state_dir);

    WEIR_CLOSE int fd = open(path, O_RDONLY | O_CREAT | O_CLOEXEC, 0600);

    if (fd < 0 && errno == ENOENT && weir_make_folders(state_dir, 0700) == 0)
        fd = open(path, O_RDONLY | O_CREAT | O_CLOEXEC, 0600);
    while (fd < 0 || !try_lock(fd, state_dir, wait)) {
        if (fd < 0 || errno != EWOULDBLOCK)
            return weir_fail_errno(error, "%s%s", errno == EACCES ? "bans need root: " : "", path);

        double now = weir_monotonic_seconds();

        wait->since = wait->since > 0 ? wait->since : now;

        bool is_long = now - wait->since >= WEIR_LOCK_LONG_SECONDS;

        if (wait->seconds > 0 && now - wait->since >= wait->seconds)
            return name_holder(fd, path, is_long, error);
        if (is_long && !told) {
            name_holder(fd, path, true, error);
            weir_log(WEIR_LOG_WARNING, "waiting: %s", error->text);
            told = true;
        }
        if (ppoll(&stop, 1, &pause, NULL) > 0)
            return weir_fail(error, ECANCELED, "stopped while waiting for %s", path);
        pause.tv_nsec = WEIR_MIN(2 * pause.tv_nsec, LONGEST_PAUSE_NS);
    }
    wait->since = 0;
    return weir_take_fd(&fd);
}

void weir_ban_lock_notify(int lock)
{
    futimens(lock, NULL);
}
