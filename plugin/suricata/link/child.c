// SPDX-License-Identifier: GPL-2.0-only
#include "suricata/link/child.h"

#include "core/log.h"
#include "suricata/link/program.h"

#include <fcntl.h>
#include <signal.h>
#include <spawn.h>
#include <stdio.h>
#include <string.h>
#include <sys/syscall.h>
#include <sys/wait.h>

#define LIFELINE_FD 3
#define LIFELINE_ARGUMENT "3"
#define LOG_PREFIX "weir: "

static struct {
    pid_t pid;
    int process, lifeline, output;
    char line[1024];
    size_t used;
} child = {.process = -1, .lifeline = -1, .output = -1};

/* What systemd has told Suricata is not meant for the child. */
static char **make_environment(void)
{
    static const char *const dropped[] = {"NOTIFY_SOCKET=", "WATCHDOG_", "LISTEN_",
                                          "JOURNAL_STREAM="};
    size_t count = 0, kept = 0;

    while (environ[count])
        count++;

    char **variables = (char **)calloc(count + 1, sizeof(*variables));

    for (size_t i = 0; variables && i < count; i++) {
        bool drop = false;

        for (size_t j = 0; j < WEIR_COUNT(dropped); j++)
            drop |= !strncmp(environ[i], dropped[j], strlen(dropped[j]));
        if (!drop)
            variables[kept++] = environ[i];
    }
    return variables;
}

/* Returns an errno. A session of its own keeps Ctrl-C from ending it before Suricata. */
static int spawn(const char *program, const char *config, int lifeline, int output)
{
    const char *arguments[] = {program, "-c", config, "run", "--lifeline", LIFELINE_ARGUMENT, NULL};
    WEIR_FREE char **variables = make_environment();
    posix_spawn_file_actions_t files;
    posix_spawnattr_t attributes;
    sigset_t none;
    int code = ENOMEM;

    sigemptyset(&none);
    posix_spawnattr_init(&attributes);
    posix_spawnattr_setsigmask(&attributes, &none);
    posix_spawnattr_setflags(&attributes, POSIX_SPAWN_SETSID | POSIX_SPAWN_SETSIGMASK);
    posix_spawn_file_actions_init(&files);
    if (variables && !posix_spawn_file_actions_adddup2(&files, output, STDOUT_FILENO) &&
        !posix_spawn_file_actions_adddup2(&files, output, STDERR_FILENO) &&
        !posix_spawn_file_actions_adddup2(&files, lifeline, LIFELINE_FD) &&
        !posix_spawn_file_actions_addopen(&files, STDIN_FILENO, "/dev/null", O_RDONLY, 0) &&
        !posix_spawn_file_actions_addclosefrom_np(&files, LIFELINE_FD + 1))
        code = posix_spawn(&child.pid, program, &files, &attributes, (char **)arguments, variables);
    posix_spawn_file_actions_destroy(&files);
    posix_spawnattr_destroy(&attributes);
    return code;
}

static int make_pipe(int *reader, int *writer)
{
    int ends[2];

    /* Neither process may ever hold the other up. */
    if (pipe2(ends, O_CLOEXEC | O_NONBLOCK) < 0)
        return -1;
    *reader = ends[0];
    *writer = ends[1];
    return 0;
}

int weir_child_start(const char *config, struct weir_error *error)
{
    WEIR_CLOSE int its_lifeline = -1, lifeline = -1, output = -1, its_output = -1;
    char program[PATH_MAX];
    int result = weir_program_find(program, error);

    if (result < 0)
        return result;
    if (make_pipe(&its_lifeline, &lifeline) < 0 || make_pipe(&output, &its_output) < 0)
        return weir_fail_errno(error, "cannot make a pipe");
    errno = spawn(program, config, its_lifeline, its_output);
    if (errno)
        return weir_fail_errno(error, "cannot run %s", program);
    child.process = (int)syscall(SYS_pidfd_open, child.pid, 0);
    if (child.process < 0)
        return weir_fail_errno(error, "cannot watch %s", program);
    child.lifeline = weir_take_fd(&lifeline);
    child.output = weir_take_fd(&output);
    weir_log(WEIR_LOG_NOTICE, "started the daemon %s as process %d", program, child.pid);
    return 0;
}

bool weir_child_runs(void)
{
    return child.process >= 0;
}

void weir_child_watch(struct pollfd fds[WEIR_CHILD_FDS])
{
    fds[0] = (struct pollfd){.fd = child.output, .events = POLLIN};
    fds[1] = (struct pollfd){.fd = child.process, .events = POLLIN};
}

static void log_line(void)
{
    const char *text = child.line;

    child.line[child.used] = '\0';
    if (!strncmp(text, LOG_PREFIX, strlen(LOG_PREFIX)))
        text += strlen(LOG_PREFIX);
    if (*text)
        weir_log(WEIR_LOG_NOTICE, "daemon: %s", text);
    child.used = 0;
}

/* One read empties the pipe, so its last words come before the report of its end. */
static void copy_output(void)
{
    static char bytes[65536];
    ssize_t count = read(child.output, bytes, sizeof(bytes));

    for (ssize_t i = 0; i < count; i++) {
        if (bytes[i] != '\n')
            child.line[child.used++] = bytes[i];
        if (bytes[i] == '\n' || child.used == sizeof(child.line) - 1)
            log_line();
    }
    if (count == 0) {
        log_line();
        close(weir_take_fd(&child.output));
    }
}

static void report_end(void)
{
    char how[64];
    int status = 0;

    waitpid(child.pid, &status, WNOHANG);
    close(weir_take_fd(&child.process));
    if (WIFSIGNALED(status))
        snprintf(how, sizeof(how), "was killed by signal %d", WTERMSIG(status));
    else
        snprintf(how, sizeof(how), "ended with status %d", WEXITSTATUS(status));
    if (child.lifeline >= 0)
        weir_log(WEIR_LOG_WARNING,
                 "the daemon %s; Suricata goes on without it, until either is started again", how);
    else if (status)
        weir_log(WEIR_LOG_WARNING, "the daemon %s", how);
    weir_child_release();
}

void weir_child_serve(const struct pollfd fds[WEIR_CHILD_FDS])
{
    if (child.output >= 0 && (fds[0].revents || fds[1].revents))
        copy_output();
    if (fds[1].revents)
        report_end();
}

void weir_child_reload(void)
{
    if (child.lifeline >= 0 && write(child.lifeline, "r", 1) < 0)
        weir_log(WEIR_LOG_WARNING, "cannot ask the daemon to reload: %s", strerror(errno));
}

void weir_child_release(void)
{
    if (child.lifeline >= 0)
        close(weir_take_fd(&child.lifeline));
}
