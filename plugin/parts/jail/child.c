// SPDX-License-Identifier: GPL-2.0-only
#include "parts/jail/child.h"

#include <fcntl.h>
#include <grp.h>
#include <poll.h>
#include <pwd.h>
#include <spawn.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/pidfd.h>
#include <sys/socket.h>
#include <sys/wait.h>

#define NOBODY 65534
#define REPORT_BUFFER (4 << 20)
#define TIMEOUT_SECONDS 5

json_t *weir_identity_find(const struct weir_jails *jails, const struct weir_sources *sources,
                           struct weir_error *error)
{
    const struct passwd *user = getpwnam(jails->user ? jails->user : "weir");

    if (jails->user && (!user || !user->pw_uid)) {
        (void)weir_node_expected(weir_node_get(jails->log, "user"), error,
                                 "a user of this machine other than root");
        return NULL;
    }

    json_t *identity = json_pack("[I, I]", (json_int_t)(user ? user->pw_uid : NOBODY),
                                 (json_int_t)(user ? user->pw_gid : NOBODY));

    for (size_t kind = 0; weir_source_kinds[kind]; kind++) {
        const char *name = sources->used[kind] ? weir_source_kinds[kind]->group : NULL;
        const struct group *group = name ? getgrnam(name) : NULL;

        if (group)
            json_array_append_new(identity, json_integer(group->gr_gid));
    }
    if (!identity)
        (void)weir_fail(error, ENOMEM, "out of memory");
    return identity;
}

int weir_child_init(struct weir_child *child, struct weir_error *error)
{
    WEIR_CLOSE int fd = memfd_create("weir-counters", MFD_CLOEXEC | MFD_ALLOW_SEALING);
    size_t size = sizeof(*child->counters);
    void *counters = MAP_FAILED;

    /* Sealed, or the worker could shrink it under the daemon. */
    if (fd >= 0 && !ftruncate(fd, (off_t)size) &&
        !fcntl(fd, F_ADD_SEALS, F_SEAL_SHRINK | F_SEAL_GROW | F_SEAL_SEAL))
        counters = mmap(NULL, size, PROT_READ | PROT_WRITE, MAP_SHARED, fd, 0);
    if (counters == MAP_FAILED)
        return weir_fail_errno(error, "memory for the jails' counters");
    *child = (struct weir_child){.counters = counters, .counters_fd = weir_take_fd(&fd)};
    return 0;
}

void weir_child_free(struct weir_child *child)
{
    if (!child->counters)
        return;
    munmap(child->counters, sizeof(*child->counters));
    close(child->counters_fd);
}

/* The worker keeps the blocked signals, and of the environment only the time zone. */
static int spawn(pid_t *pid, int channel)
{
    char *arguments[] = {"weir", "jail-worker", NULL}, *environment[] = {NULL, NULL};
    posix_spawn_file_actions_t actions;
    int code = posix_spawn_file_actions_init(&actions);

    if (code)
        return code;
    for (char **variable = environ; *variable; variable++) {
        if (!strncmp(*variable, "TZ=", strlen("TZ=")))
            environment[0] = *variable;
    }
    if (!(code = posix_spawn_file_actions_adddup2(&actions, channel, STDIN_FILENO)) &&
        !(code = posix_spawn_file_actions_adddup2(&actions, STDERR_FILENO, STDOUT_FILENO)) &&
        !(code = posix_spawn_file_actions_addclosefrom_np(&actions, STDERR_FILENO + 1)) &&
        !(code = posix_spawn_file_actions_addchdir_np(&actions, "/")))
        code = posix_spawn(pid, "/proc/self/exe", &actions, NULL, arguments, environment);
    posix_spawn_file_actions_destroy(&actions);
    return code;
}

static int write_setup(const json_t *setup)
{
    WEIR_CLOSE int fd = memfd_create("weir-setup", MFD_CLOEXEC);
    WEIR_FREE char *text = json_dumps(setup, JSON_COMPACT);

    if (fd < 0 || !text || weir_write_all(fd, text, strlen(text)) < 0 || lseek(fd, 0, SEEK_SET) < 0)
        return -1;
    return weir_take_fd(&fd);
}

static bool make_pair(int type, int *ours, int *theirs)
{
    int pair[2];

    if (socketpair(AF_UNIX, type | SOCK_CLOEXEC, 0, pair) < 0)
        return false;
    *ours = pair[0];
    *theirs = pair[1];
    return true;
}

int weir_child_spawn(struct weir_child *child, const json_t *setup, struct weir_error *error)
{
    const struct timeval timeout_ms = {.tv_sec = TIMEOUT_SECONDS};
    const int buffer = REPORT_BUFFER;
    WEIR_CLOSE int file = write_setup(setup), requests = -1, reports = -1;
    WEIR_CLOSE int their_requests = -1, their_reports = -1;

    if (file < 0 || !make_pair(SOCK_SEQPACKET, &requests, &their_requests) ||
        !make_pair(SOCK_STREAM, &reports, &their_reports) ||
        setsockopt(requests, SOL_SOCKET, SO_SNDTIMEO, &timeout_ms, sizeof(timeout_ms)) < 0 ||
        weir_wire_send(requests, 0, "setup", file) < 0 ||
        weir_wire_send(requests, 0, "counters", child->counters_fd) < 0 ||
        weir_wire_send(requests, 0, "reports", their_reports) < 0 ||
        (errno = spawn(&child->pid, their_requests)))
        return weir_fail_errno(error, "cannot start the jails' worker");
    /* Lets the worker read on while the daemon stores bans. */
    setsockopt(their_reports, SOL_SOCKET, SO_SNDBUFFORCE, &buffer, sizeof(buffer));
    child->requests = weir_take_fd(&requests);
    child->reports = weir_take_fd(&reports);
    return 0;
}

unsigned weir_child_idle_checks(struct weir_child *child)
{
    struct timespec before = child->used;
    siginfo_t stopped = {0};
    clockid_t clock;

    waitid(P_PID, child->pid, &stopped, WSTOPPED | WNOHANG | WNOWAIT);

    bool idle = !stopped.si_pid && !clock_getcpuclockid(child->pid, &clock) &&
                !clock_gettime(clock, &child->used) && before.tv_sec == child->used.tv_sec &&
                before.tv_nsec == child->used.tv_nsec;

    return child->idle_checks = idle ? child->idle_checks + 1 : 0;
}

/* Some file systems hold on even to a process that is killed. That one is left behind. */
static int kill_and_wait(pid_t pid)
{
    WEIR_CLOSE int handle = pidfd_open(pid, 0);
    struct pollfd ended = {.fd = handle, .events = POLLIN};
    int status = SIGKILL;

    kill(pid, SIGKILL);
    if (handle < 0 || poll(&ended, 1, TIMEOUT_SECONDS * 1000))
        TEMP_FAILURE_RETRY(waitpid(pid, &status, 0));
    return status;
}

void weir_child_reap(struct weir_child *child, struct weir_error *how)
{
    int status = kill_and_wait(child->pid);

    close(child->requests);
    close(child->reports);
    child->pid = 0;
    if (WIFSIGNALED(status))
        (void)weir_fail(how, ECHILD, "the jails' worker ended by signal %d", WTERMSIG(status));
    else
        (void)weir_fail(how, ECHILD, "the jails' worker ended with status %d", WEXITSTATUS(status));
}
