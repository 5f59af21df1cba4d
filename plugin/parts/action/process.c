// SPDX-License-Identifier: GPL-2.0-only
#include "parts/action/process.h"

#include "core/log.h"

#include <fcntl.h>
#include <poll.h>
#include <spawn.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/pidfd.h>
#include <sys/wait.h>

#define KILL_WAIT_MS 2000

/* A session of its own lets a timeout end all that the action has started. */
static int spawn(pid_t *pid, int input, int output)
{
    char *arguments[] = {"weir", "action-worker", NULL};
    posix_spawn_file_actions_t files;
    posix_spawnattr_t attributes;
    sigset_t none, all;
    int code;

    sigemptyset(&none);
    sigfillset(&all);
    posix_spawnattr_init(&attributes);
    posix_spawnattr_setsigmask(&attributes, &none);
    posix_spawnattr_setsigdefault(&attributes, &all);
    posix_spawnattr_setflags(&attributes,
                             POSIX_SPAWN_SETSID | POSIX_SPAWN_SETSIGMASK | POSIX_SPAWN_SETSIGDEF);
    posix_spawn_file_actions_init(&files);
    if (!(code = posix_spawn_file_actions_adddup2(&files, input, STDIN_FILENO)) &&
        !(code = posix_spawn_file_actions_adddup2(&files, output, STDOUT_FILENO)) &&
        !(code = posix_spawn_file_actions_adddup2(&files, output, STDERR_FILENO)) &&
        !(code = posix_spawn_file_actions_addclosefrom_np(&files, STDERR_FILENO + 1)))
        code = posix_spawn(pid, "/proc/self/exe", &files, &attributes, arguments, environ);
    posix_spawn_file_actions_destroy(&files);
    posix_spawnattr_destroy(&attributes);
    return code;
}

static void release(struct weir_action_process *process)
{
    sd_event_source_disable_unref(process->on_exit);
    sd_event_source_disable_unref(process->on_output);
    sd_event_source_disable_unref(process->on_timeout);
    *process = (struct weir_action_process){0};
}

static int on_output(sd_event_source *source, int fd, uint32_t events, void *data)
{
    struct weir_action_process *process = data;
    char bytes[16384];
    ssize_t size = read(fd, bytes, sizeof(bytes));

    for (ssize_t i = 0; i < size && process->output_size < sizeof(process->output) - 1; i++)
        process->output[process->output_size++] =
            (char)(strchr("\r\n\t", bytes[i]) ? ' ' : bytes[i]);
    return size ? 0 : sd_event_source_set_enabled(source, SD_EVENT_OFF);
}

static int on_timeout(sd_event_source *source, uint64_t now, void *data)
{
    struct weir_action_process *process = data;

    process->timed_out = true;
    kill(-process->pid, SIGKILL);
    return 0;
}

static void explain(struct weir_action_process *process, int status, struct weir_error *why)
{
    const char *said = process->output;

    while (process->output_size && said[process->output_size - 1] == ' ')
        process->output[--process->output_size] = '\0';
    if (!strncmp(said, "weir: ", strlen("weir: ")))
        (void)weir_fail(why, EIO, "%s", said + strlen("weir: "));
    else if (process->timed_out)
        (void)weir_fail(why, EIO, "it was killed at its timeout%s%s", *said ? ": " : "", said);
    else
        (void)weir_fail(
            why, EIO, "it ended %s %d%s%s", WIFEXITED(status) ? "with status" : "by signal",
            WIFEXITED(status) ? WEXITSTATUS(status) : WTERMSIG(status), *said ? ": " : "", said);
    weir_make_printable(why->text);
}

static int on_ended(sd_event_source *source, int fd, uint32_t events, void *data)
{
    struct weir_action_process *process = data, ended;
    struct weir_error why = {""};
    int status = SIGKILL;

    TEMP_FAILURE_RETRY(waitpid(process->pid, &status, 0));
    on_output(process->on_output, sd_event_source_get_io_fd(process->on_output), 0, process);
    if (status)
        explain(process, status, &why);
    ended = *process;
    release(process);
    ended.ended(ended.data, WIFEXITED(status) ? WEXITSTATUS(status) : -1, why.text);
    return 0;
}

/* The source takes the descriptor over. */
static int watch(struct weir_action_process *process, sd_event *loop, sd_event_source **source,
                 int *fd, sd_event_io_handler_t handler)
{
    int result = sd_event_add_io(loop, source, *fd, EPOLLIN, handler, process);

    if (result >= 0 && (result = sd_event_source_set_io_fd_own(*source, true)) >= 0)
        weir_take_fd(fd);
    return result;
}

int weir_action_process_start(struct weir_action_process *process, sd_event *loop,
                              const json_t *job, weir_action_ended *ended, void *data,
                              struct weir_error *error)
{
    uint64_t timeout =
        json_integer_value(json_object_get(json_object_get(job, "setup"), "timeout"));
    WEIR_FREE char *text = json_dumps(job, JSON_COMPACT);
    WEIR_CLOSE int input = memfd_create("weir-job", MFD_CLOEXEC);
    int ends[2] = {-1, -1};

    if (!text || input < 0 || pwrite(input, text, strlen(text), 0) < 0 ||
        pipe2(ends, O_CLOEXEC) < 0)
        return weir_fail_errno(error, "cannot prepare its process");

    WEIR_CLOSE int output = ends[0], its_output = ends[1];
    pid_t pid = 0;

    if (fcntl(output, F_SETFL, O_NONBLOCK) < 0 || (errno = spawn(&pid, input, its_output)))
        return weir_fail_errno(error, "cannot start its process");
    *process = (struct weir_action_process){.pid = pid, .ended = ended, .data = data};

    WEIR_CLOSE int handle = pidfd_open(pid, 0);
    int result = handle < 0 ? -errno : watch(process, loop, &process->on_exit, &handle, on_ended);

    if (result < 0 ||
        (result = watch(process, loop, &process->on_output, &output, on_output)) < 0 ||
        (result = sd_event_add_time_relative(loop, &process->on_timeout, CLOCK_MONOTONIC,
                                             timeout * 1000, 10000, on_timeout, process)) < 0) {
        weir_action_process_stop(process);
        return weir_fail(error, -result, "cannot watch its process: %s", strerror(-result));
    }
    return 0;
}

/* One that a file system holds on to is left behind. */
void weir_action_process_stop(struct weir_action_process *process)
{
    if (!process->pid)
        return;

    struct pollfd ended = {process->on_exit ? sd_event_source_get_io_fd(process->on_exit) : -1,
                           .events = POLLIN};

    kill(-process->pid, SIGKILL);
    poll(&ended, 1, KILL_WAIT_MS);
    waitpid(process->pid, NULL, WNOHANG);
    release(process);
}
