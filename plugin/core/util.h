/* SPDX-License-Identifier: GPL-2.0-only */
/* Cleanup attributes, growing arrays and errors that carry their message. */
#pragma once

#include <errno.h>
#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/stat.h>
#include <unistd.h>

#define WEIR_VERSION "0.1.0"

#define WEIR_COUNT(array) (sizeof(array) / sizeof((array)[0]))
#define WEIR_MIN(a, b) ((a) < (b) ? (a) : (b))
#define WEIR_MAX(a, b) ((a) > (b) ? (a) : (b))

static inline void weir_cleanup_free(void *pointer)
{
    free(*(void **)pointer);
}

static inline void weir_cleanup_close(const int *fd)
{
    if (*fd >= 0)
        close(*fd);
}

static inline void weir_cleanup_fclose(FILE *const *stream)
{
    if (*stream)
        fclose(*stream);
}

#define WEIR_FCLOSE __attribute__((cleanup(weir_cleanup_fclose)))
#define WEIR_FREE __attribute__((cleanup(weir_cleanup_free)))
#define WEIR_CLOSE __attribute__((cleanup(weir_cleanup_close)))

/* Moves a descriptor out of a WEIR_CLOSE variable. */
static inline int weir_take_fd(int *fd)
{
    int taken = *fd;

    *fd = -1;
    return taken;
}

#define WEIR_VECTOR(type)                                                                          \
    struct {                                                                                       \
        type *items;                                                                               \
        size_t count, room;                                                                        \
    }

/* Makes room for at least needed items; new ones are zero. */
bool weir_grow(void *items, size_t *room, size_t needed, size_t item_size);

#define WEIR_RESERVE(vector, needed)                                                               \
    ((needed) <= (vector).room ||                                                                  \
     weir_grow((void *)&(vector).items, &(vector).room, needed, sizeof(*(vector).items)))

/* False if memory ran out. */
#define WEIR_PUSH(vector, ...)                                                                     \
    (WEIR_RESERVE(vector, (vector).count + 1) &&                                                   \
     ((vector).items[(vector).count] = (__VA_ARGS__), (vector).count += 1, true))

/* Whoever finally handles an error shows its text: in a log, a status or on the terminal. */
struct weir_error {
    char text[512];
};

/* Writes the text and returns -code. */
int weir_fail(struct weir_error *error, int code, const char *format, ...)
    __attribute__((format(printf, 3, 4)));

/* The same for the current errno, whose description is appended. */
int weir_fail_errno(struct weir_error *error, const char *format, ...)
    __attribute__((format(printf, 2, 3)));

/* Whether weir_fail_errno() has told of a lack of rights in this thread. */
bool weir_was_denied(void);

#ifdef __clang_analyzer__
/* The analyzer sees one file at a time, and would take these for successes. */
#define weir_fail(...) (weir_fail(__VA_ARGS__), -1)
#define weir_fail_errno(...) (weir_fail_errno(__VA_ARGS__), -1)
#endif

double weir_monotonic_seconds(void);
int64_t weir_unix_ms(void);

#define WEIR_NS_PER_MS 1000000

/* Nanoseconds since the boot, by a clock that is never set. */
int64_t weir_uptime_ns(void);

/* The Unix time of the boot in nanoseconds, which changes only when the wall clock is set. */
int64_t weir_booted_ns(void);

/* The Unix time at which that process started, rounded down to a clock tick. */
int weir_process_started_ms(pid_t pid, int64_t *started, struct weir_error *error);

/* Whether that monotonic time has come. If so, it is set to so many seconds from now. */
bool weir_is_due(double *at, double seconds);

/* As mkdir -p, with that mode for the last folder. Returns -1 and sets errno on failure. */
int weir_make_folders(const char *path, mode_t mode);
