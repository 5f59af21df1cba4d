// SPDX-License-Identifier: GPL-2.0-only
#include "daemon/respawn.h"

#include "core/log.h"
#include "core/util.h"

#include <poll.h>
#include <signal.h>
#include <string.h>
#include <sys/wait.h>

#define PAUSE_LEAST_MS 250
#define PAUSE_MOST_MS 60000

static const int awaited[] = {SIGCHLD, SIGHUP, SIGINT, SIGTERM};

/* Passes signals on until it ends. Returns its status, and whether it was asked to end. */
static int await(pid_t daemon, const sigset_t *signals, bool *asked)
{
    int status = 0;

    while (!waitpid(daemon, &status, WNOHANG)) {
        int number = sigwaitinfo(signals, NULL);

        *asked |= number == SIGINT || number == SIGTERM;
        if (number > 0 && number != SIGCHLD)
            kill(daemon, number);
    }
    return status;
}

/* False if the lifeline has ended, or a signal ends the wait. */
static bool back_off(int lifeline, int pause_ms, const sigset_t *original)
{
    struct pollfd hangup = {.fd = lifeline};
    const struct timespec pause = {pause_ms / 1000, pause_ms % 1000 * 1000000L};
    sigset_t mask = *original;

    sigaddset(&mask, SIGHUP);
    return ppoll(&hangup, 1, &pause, &mask) <= 0;
}

static pid_t start(const sigset_t *original)
{
    pid_t daemon = fork();

    if (daemon < 0)
        weir_log(WEIR_LOG_WARNING, "cannot start a process: %s", strerror(errno));
    if (!daemon)
        sigprocmask(SIG_SETMASK, original, NULL);
    return daemon;
}

int weir_respawn(int lifeline)
{
    sigset_t signals, original;
    bool asked = false;

    sigemptyset(&signals);
    for (size_t i = 0; i < WEIR_COUNT(awaited); i++)
        sigaddset(&signals, awaited[i]);
    signal(SIGCHLD, SIG_DFL);
    sigprocmask(SIG_BLOCK, &signals, &original);
    for (int pause_ms = PAUSE_LEAST_MS;; pause_ms = WEIR_MIN(2 * pause_ms, PAUSE_MOST_MS)) {
        double started_at = weir_monotonic_seconds();
        pid_t daemon = start(&original);

        if (daemon <= 0)
            return daemon ? EXIT_FAILURE : -1;

        int status = await(daemon, &signals, &asked);

        if (!WIFSIGNALED(status) || asked)
            return WIFEXITED(status) ? WEXITSTATUS(status) : EXIT_FAILURE;
        if ((weir_monotonic_seconds() - started_at) * 1000 > PAUSE_MOST_MS)
            pause_ms = PAUSE_LEAST_MS;
        weir_log(WEIR_LOG_WARNING, "process %d was killed by signal %d; starting again in %g s",
                 daemon, WTERMSIG(status), pause_ms / 1000.0);
        if (!back_off(lifeline, pause_ms, &original))
            return EXIT_FAILURE;
    }
}
