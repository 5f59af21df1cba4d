// SPDX-License-Identifier: GPL-2.0-only
#include "core/util.h"

#include <libgen.h>
#include <stdarg.h>
#include <stdio.h>
#include <string.h>
#include <time.h>

#undef weir_fail
#undef weir_fail_errno

#define STAT_START_FIELD 22

bool weir_grow(void *items, size_t *room, size_t needed, size_t item_size)
{
    size_t larger = WEIR_MAX(needed, 2 * *room + 8);
    char *moved;

    memcpy((void *)&moved, items, sizeof(moved));
    moved = reallocarray(moved, larger, item_size);
    if (!moved)
        return false;
    memset(moved + *room * item_size, 0, (larger - *room) * item_size);
    memcpy(items, (void *)&moved, sizeof(moved));
    *room = larger;
    return true;
}

int weir_fail(struct weir_error *error, int code, const char *format, ...)
{
    va_list args;

    va_start(args, format);
    vsnprintf(error->text, sizeof(error->text), format, args);
    va_end(args);
    return -code;
}

static _Thread_local bool denied;

bool weir_was_denied(void)
{
    return denied;
}

int weir_fail_errno(struct weir_error *error, const char *format, ...)
{
    int code = errno ? errno : EIO;
    char what[sizeof(error->text)];
    va_list args;

    denied |= code == EACCES;
    va_start(args, format);
    vsnprintf(what, sizeof(what), format, args);
    va_end(args);
    return weir_fail(error, code, "%s: %s", what, strerror(code));
}

double weir_monotonic_seconds(void)
{
    struct timespec now;

    clock_gettime(CLOCK_MONOTONIC, &now);
    return (double)now.tv_sec + (double)now.tv_nsec / 1e9;
}

bool weir_is_due(double *at, double seconds)
{
    double now = weir_monotonic_seconds();

    if (now < *at)
        return false;
    *at = now + seconds;
    return true;
}

int64_t weir_unix_ms(void)
{
    struct timespec now;

    clock_gettime(CLOCK_REALTIME, &now);
    return (int64_t)now.tv_sec * 1000 + now.tv_nsec / 1000000;
}

static int64_t nanoseconds(clockid_t clock)
{
    struct timespec now;

    clock_gettime(clock, &now);
    return (int64_t)now.tv_sec * 1000000000 + now.tv_nsec;
}

int64_t weir_uptime_ns(void)
{
    return nanoseconds(CLOCK_BOOTTIME);
}

/* A stall between the two readings must not pass for a step of the clock. */
int64_t weir_booted_ns(void)
{
    int64_t uptime, wall;

    do {
        uptime = weir_uptime_ns();
        wall = nanoseconds(CLOCK_REALTIME);
    } while (weir_uptime_ns() - uptime > WEIR_NS_PER_MS);
    return wall - uptime;
}

int weir_process_started_ms(pid_t pid, int64_t *started, struct weir_error *error)
{
    char path[32], line[1024];

    snprintf(path, sizeof(path), "/proc/%d/stat", pid);

    WEIR_FCLOSE FILE *file = fopen(path, "re");

    if (!file)
        return weir_fail_errno(error, "cannot tell when process %d started", pid);
    line[fread(line, 1, sizeof(line) - 1, file)] = '\0';

    /* The second field is the process's name, in brackets, which can hold any byte. */
    const char *field = strrchr(line, ')');

    for (int i = 2; field && i < STAT_START_FIELD; i++)
        field = strchr(field + 1, ' ');
    if (!field)
        return weir_fail(error, ESRCH, "%s has no start time", path);
    *started =
        weir_booted_ns() / WEIR_NS_PER_MS + strtoll(field, NULL, 10) * 1000 / sysconf(_SC_CLK_TCK);
    return 0;
}

int weir_make_folders(const char *path, mode_t mode)
{
    if (mkdir(path, mode) == 0 || errno == EEXIST)
        return 0;

    WEIR_FREE char *copy = errno == ENOENT && *path ? strdup(path) : NULL;

    if (!copy || !strchr(copy, '/') || weir_make_folders(dirname(copy), 0755) < 0)
        return -1;
    return mkdir(path, mode) == 0 || errno == EEXIST ? 0 : -1;
}
