// SPDX-License-Identifier: GPL-2.0-only
#include "parts/host/delay.h"

#include <bpf/bpf.h>
#include <fcntl.h>
#include <poll.h>
#include <signal.h>
#include <sys/pidfd.h>
#include <sys/prctl.h>
#include <sys/syscall.h>
#include <sys/wait.h>

#define TRIPWIRES_MAX 128 /* each takes two descriptors */
#define OVERDUE_SECONDS 1.0
#define STOPPED_MAX 4096

struct weir_host_hold {
    LIST_ENTRY(weir_host_hold) link;
    struct weir_host_delays *delays;
    sd_event_source *timer;
    pid_t pid;
    int tripwire[2];
};

static void resume(int stopped_fd, pid_t pid)
{
    bpf_map_delete_elem(stopped_fd, &pid);
    kill(pid, SIGCONT);
}

static void resume_due(int stopped_fd, double before)
{
    pid_t pids[STOPPED_MAX];
    size_t count = 0;
    uint64_t due;

    while (count < STOPPED_MAX &&
           !bpf_map_get_next_key(stopped_fd, count ? &pids[count - 1] : NULL, &pids[count]))
        count++;
    for (size_t i = 0; i < count; i++) {
        if (!bpf_map_lookup_elem(stopped_fd, &pids[i], &due) && (double)due / 1e9 < before)
            resume(stopped_fd, pids[i]);
    }
}

/* Resumes what weir has missed while it lives, and everything once it is dead. */
static _Noreturn void guard(int stopped_fd, int weir_fd)
{
    struct pollfd weir = {.fd = weir_fd, .events = POLLIN};
    int low = WEIR_MIN(stopped_fd, weir_fd), high = WEIR_MAX(stopped_fd, weir_fd);
    sigset_t all;

    sigfillset(&all);
    sigprocmask(SIG_SETMASK, &all, NULL);
    setsid();
    prctl(PR_SET_NAME, "weir-guard");
    close_range(0, low - 1, 0);
    close_range(low + 1, high - 1, 0);
    close_range(high + 1, ~0U, 0);
    while (poll(&weir, 1, 500) <= 0)
        resume_due(stopped_fd, weir_monotonic_seconds() - OVERDUE_SECONDS);
    for (int round = 0; round < 3; round++) { /* a SIGSTOP may still be under way */
        resume_due(stopped_fd, __builtin_inf());
        poll(NULL, 0, 100);
    }
    _exit(0);
}

int weir_host_delays_guard(struct weir_host_delays *delays, struct weir_error *error)
{
    WEIR_CLOSE int self = -1;

    if (delays->guard > 0 && waitpid(delays->guard, NULL, WNOHANG | __WALL) == 0)
        return 0;
    self = pidfd_open(getpid(), 0);
    /* A fork with no SIGCHLD, so that a wait for all other children does not wait for it. */
    delays->guard = self < 0 ? -1 : (pid_t)syscall(SYS_clone, 0, 0, 0, 0, 0);
    if (delays->guard < 0)
        return weir_fail_errno(error, "cannot start the guard of delayed processes");
    if (!delays->guard)
        guard(delays->stopped_fd, self);
    return 0;
}

/* For when weir and its guard are killed together. Whichever end of this pipe the kernel closes
 * first, it signals the owner of the other. */
static void set_tripwire(struct weir_host_hold *hold)
{
    if (hold->delays->count >= TRIPWIRES_MAX || pipe2(hold->tripwire, O_CLOEXEC) < 0)
        return;
    for (int end = 0; end < 2; end++) {
        fcntl(hold->tripwire[end], F_SETOWN, hold->pid);
        fcntl(hold->tripwire[end], F_SETSIG, SIGCONT);
        fcntl(hold->tripwire[end], F_SETFL, O_ASYNC);
    }
}

static void drop(struct weir_host_hold *hold)
{
    if (hold->tripwire[0] >= 0) {
        fcntl(hold->tripwire[1], F_SETFL, 0);
        close(hold->tripwire[0]);
        close(hold->tripwire[1]);
    }
    LIST_REMOVE(hold, link);
    hold->delays->count--;
    sd_event_source_disable_unref(hold->timer);
    free(hold);
}

static int release(sd_event_source *timer, uint64_t now, void *data)
{
    struct weir_host_hold *hold = data;

    resume(hold->delays->stopped_fd, hold->pid);
    drop(hold);
    return 0;
}

void weir_host_delays_hold(struct weir_host_delays *delays, pid_t pid, uint64_t nanoseconds)
{
    struct weir_host_hold *hold;

    LIST_FOREACH (hold, &delays->holds, link) {
        if (hold->pid == pid) /* another thread's delay, or one that somebody cut short */
            return;
    }
    hold = malloc(sizeof(*hold));
    if (!hold) {
        resume(delays->stopped_fd, pid);
        return;
    }
    *hold = (struct weir_host_hold){.delays = delays, .pid = pid, .tripwire = {-1, -1}};
    set_tripwire(hold);
    LIST_INSERT_HEAD(&delays->holds, hold, link);
    delays->count++;
    if (sd_event_add_time_relative(delays->loop, &hold->timer, CLOCK_MONOTONIC, nanoseconds / 1000,
                                   1, release, hold) < 0)
        release(NULL, 0, hold);
}

void weir_host_delays_release(struct weir_host_delays *delays)
{
    for (struct weir_host_hold *hold = LIST_FIRST(&delays->holds), *next; hold; hold = next) {
        next = LIST_NEXT(hold, link);
        release(NULL, 0, hold);
    }
}

void weir_host_delays_close(struct weir_host_delays *delays)
{
    weir_host_delays_release(delays);
    if (delays->guard <= 0)
        return;
    resume_due(delays->stopped_fd, __builtin_inf());
    kill(delays->guard, SIGKILL);
    waitpid(delays->guard, NULL, __WALL);
    delays->guard = 0;
}
