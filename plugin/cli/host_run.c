// SPDX-License-Identifier: GPL-2.0-only
#include "cli/host_cli.h"

#include "core/log.h"
#include "parts/host/detector.h"

#include <fcntl.h>
#include <string.h>
#include <sys/prctl.h>
#include <sys/wait.h>

static const char help[] =
    "Usage: weir host run [-c FILE] -- COMMAND [ARGUMENT...]\n\n"
    "Runs the command, and watches it and all that it starts. If the daemon's detector runs, that\n"
    "does the watching. If not, this runs one for the command alone, waits for the last of its\n"
    "processes and saves the profiles. The exit status is the command's.\n\n" WEIR_HOST_CONFIG_HELP;

static const int signals[] = {SIGCHLD, SIGHUP, SIGINT, SIGQUIT, SIGTERM, SIGUSR1, SIGUSR2};

struct tree {
    pid_t child; /* 0 once it has ended */
    int status;
    sigset_t mask; /* as it was, for the child */
};

/* Returns a shell's status for a command that cannot be run. */
static int become(char **command)
{
    int code;

    execvp(command[0], command);
    code = errno;
    weir_log(WEIR_LOG_WARNING, "%s: %s", command[0], strerror(code));
    return code == ENOENT ? 127 : 126;
}

/* Returns whether any process is left. */
static bool reap(struct tree *tree)
{
    int status;
    pid_t pid;

    while ((pid = waitpid(-1, &status, WNOHANG)) > 0) {
        if (pid != tree->child)
            continue;
        tree->child = 0;
        tree->status = WIFEXITED(status) ? WEXITSTATUS(status) : 128 + WTERMSIG(status);
    }
    return pid == 0;
}

/* A signal from the terminal has reached the command by itself. */
static int on_signal(sd_event_source *source, const struct signalfd_siginfo *info, void *data)
{
    struct tree *tree = data;

    if (info->ssi_signo == SIGCHLD ? !reap(tree) : !tree->child)
        return sd_event_exit(sd_event_source_get_event(source), 0);
    if (info->ssi_signo != SIGCHLD && info->ssi_code != SI_KERNEL)
        kill(tree->child, (int)info->ssi_signo);
    return 0;
}

static int make_loop(sd_event **loop, struct tree *tree, struct weir_error *error)
{
    int result = sd_event_new(loop);
    sigset_t blocked;

    sigemptyset(&blocked);
    for (size_t i = 0; i < WEIR_COUNT(signals); i++)
        sigaddset(&blocked, signals[i]);
    sigprocmask(SIG_BLOCK, &blocked, &tree->mask);
    signal(SIGCHLD, SIG_DFL);
    for (size_t i = 0; result >= 0 && i < WEIR_COUNT(signals); i++)
        result = sd_event_add_signal(*loop, NULL, signals[i], on_signal, tree);
    return result < 0 ? weir_fail(error, -result, "event loop: %s", strerror(-result)) : 0;
}

/* The child waits for a byte, so that the command never runs unwatched. */
static int launch(struct weir_host *host, struct tree *tree, char **command,
                  struct weir_error *error)
{
    int gate[2], result;
    char byte = 0;

    if (prctl(PR_SET_CHILD_SUBREAPER, 1) < 0 || pipe2(gate, O_CLOEXEC) < 0)
        return weir_fail_errno(error, "cannot start %s", command[0]);
    tree->child = fork();
    if (!tree->child) {
        close(gate[1]);
        sigprocmask(SIG_SETMASK, &tree->mask, NULL);
        _exit(read(gate[0], &byte, 1) == 1 ? become(command) : 1);
    }
    result = tree->child < 0 ? weir_fail_errno(error, "cannot start %s", command[0])
                             : weir_host_kernel_watch(&host->kernel, tree->child, error);
    if (!result && write(gate[1], &byte, 1) != 1)
        result = weir_fail_errno(error, "cannot start %s", command[0]);
    close(gate[0]);
    close(gate[1]);
    return result;
}

static int supervise(const struct weir_settings *settings, sd_event *loop, struct tree *tree,
                     char **command, struct weir_error *error)
{
    struct weir_eve *eve = weir_eve_open(settings);
    struct weir_host *host = NULL;
    struct weir_error later;
    int result;

    if (!eve)
        return weir_fail(error, ENOMEM, "out of memory");
    result = weir_host_open(&host, WEIR_HOST_ALONE, settings, loop, eve, error);
    if (!result)
        result = launch(host, tree, command, error);
    if (!result && (result = sd_event_loop(loop)) < 0)
        result = weir_fail(error, -result, "event loop: %s", strerror(-result));
    if (host && weir_host_close(host, result ? &later : error) < 0)
        result = -EIO;
    weir_eve_close(eve);
    return result;
}

static int run_alone(const struct weir_settings *settings, char **command)
{
    struct tree tree = {0};
    struct weir_error error;
    sd_event *loop = NULL;
    int result = make_loop(&loop, &tree, &error);

    if (!result)
        result = supervise(settings, loop, &tree, command, &error);
    sd_event_unref(loop);
    return result < 0 ? weir_cli_fail(&error) : tree.status;
}

int weir_host_command_run(const char *config, int argc, char **argv)
{
    static const struct weir_syntax syntax = {help, .operands = WEIR_OPERANDS_LAST};
    json_auto_t *answer = NULL;
    WEIR_SETTINGS(settings);
    struct weir_error error;
    int status = weir_cli_parse(&syntax, &config, argc, argv);

    if (status >= 0)
        return status;
    if (optind == argc)
        return weir_cli_usage(help, false);
    if (weir_cli_settings(&settings, config) < 0)
        return WEIR_EXIT_FAILED;
    answer = weir_host_ask(&settings, json_pack("{ss}", "command", "watch"), &error);
    if (answer)
        return become(argv + optind);
    return errno == ECONNREFUSED ? run_alone(&settings, argv + optind) : weir_cli_fail(&error);
}
