// SPDX-License-Identifier: GPL-2.0-only
#include "parts/seccomp/process.h"
#include "core/log.h"

#include <dirent.h>
#include <linux/seccomp.h>
#include <stdio.h>
#include <string.h>
#include <sys/ptrace.h>
#include <sys/wait.h>

#define STOP_SECONDS 10
#define PAUSE_LEAST_US 50
#define PAUSE_MOST_US 10000

/* A number in /proc/PID/status, or -1. */
static long status_field(pid_t pid, const char *name)
{
    WEIR_FREE char *line = NULL;
    size_t room = 0, length = strlen(name);
    long value = -1;
    char path[32];
    FILE *file;

    snprintf(path, sizeof(path), "/proc/%d/status", pid);
    if (!(file = fopen(path, "re")))
        return -1;
    while (getline(&line, &room, file) > 0) {
        if (!strncmp(line, name, length) && line[length] == ':')
            value = strtol(line + length + 1, NULL, 10);
    }
    fclose(file);
    return value;
}

static void warn_of_other_threads(pid_t pid)
{
    long own = status_field(pid, "Seccomp_filters");
    char path[32];
    DIR *threads;

    snprintf(path, sizeof(path), "/proc/%d/task", pid);
    if (!(threads = opendir(path)))
        return;
    for (const struct dirent *entry; (entry = readdir(threads));) {
        pid_t thread = (pid_t)strtol(entry->d_name, NULL, 10);
        long count = thread ? status_field(thread, "Seccomp_filters") : -1;

        if (count >= 0 && count != own) {
            weir_log(WEIR_LOG_WARNING, "threads differ in their filters: see also --pid %d",
                     thread);
            break;
        }
    }
    closedir(threads);
}

/* What can be told without disturbing the process. */
static int check(pid_t pid, struct weir_error *error)
{
    long mode = status_field(pid, "Seccomp");
    long tracer = status_field(pid, "TracerPid");

    if (mode < 0)
        return weir_fail(error, ESRCH, "there is no process %d", pid);
    warn_of_other_threads(pid);
    if (mode == SECCOMP_MODE_STRICT)
        return weir_fail(error, ENOENT, "process %d is in strict mode, which has no filter", pid);
    if (mode != SECCOMP_MODE_FILTER)
        return weir_fail(error, ENOENT, "process %d has no seccomp filter", pid);
    if (tracer > 0)
        return weir_fail(error, EBUSY, "process %d is traced by process %ld", pid, tracer);
    if (status_field(getpid(), "Seccomp") > 0)
        return weir_fail(error, EACCES,
                         "the kernel shows no filters to a process that has one, as this does");
    return 0;
}

/* Returns the signal that the stop held back, or 0. If it fails, weir's exit detaches. */
static int stop(pid_t pid, struct weir_error *error)
{
    int status = 0, waited_us = 0;
    pid_t got;

    if (ptrace(PTRACE_SEIZE, pid, 0, 0) < 0 || ptrace(PTRACE_INTERRUPT, pid, 0, 0) < 0)
        return weir_fail_errno(error, "cannot attach to process %d, which takes root", pid);
    /* Only the pauses count: while weir gets no CPU, the process may get none either. */
    while (!(got = waitpid(pid, &status, __WALL | WNOHANG))) {
        int pause_us = WEIR_MIN(PAUSE_LEAST_US + waited_us / 8, PAUSE_MOST_US);

        if (waited_us > STOP_SECONDS * 1000000)
            return weir_fail(error, ETIMEDOUT, "process %d did not stop within %d seconds", pid,
                             STOP_SECONDS);
        usleep(pause_us);
        waited_us += pause_us;
    }
    if (got < 0 || !WIFSTOPPED(status))
        return weir_fail(error, ESRCH, "process %d has ended", pid);
    return status >> 16 == PTRACE_EVENT_STOP ? 0 : WSTOPSIG(status);
}

static int fetch(weir_seccomp_stack *stack, pid_t pid, struct weir_error *error)
{
    struct sock_filter code[BPF_MAXINSNS];
    int result = 0;

    for (unsigned long index = 0; !result; index++) {
        long length = ptrace(PTRACE_SECCOMP_GET_FILTER, pid, index, code);

        if (length < 0 && errno == ENOENT)
            break;
        if (length < 0)
            return weir_fail_errno(error, "cannot read the filters of process %d, which takes %s",
                                   pid, errno == EACCES ? "root" : "CONFIG_CHECKPOINT_RESTORE");
        result =
            weir_seccomp_stack_push(stack, &(struct weir_seccomp_filter){code, length, 0}, error);
    }
    return result;
}

int weir_seccomp_process_read(weir_seccomp_stack *stack, pid_t pid, struct weir_error *error)
{
    int result = check(pid, error);
    long held_back = result < 0 ? result : stop(pid, error);

    if (held_back < 0)
        return (int)held_back;
    result = fetch(stack, pid, error);
    ptrace(PTRACE_DETACH, pid, 0, held_back);
    return result;
}
