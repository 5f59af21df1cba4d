// SPDX-License-Identifier: GPL-2.0-only
#include "seccomp/learned.h"
#include "core/log.h"
#include "host/store.h"

#include <seccomp.h>
#include <string.h>

void weir_seccomp_learned_free(struct weir_seccomp_learned *learned)
{
    weir_seccomp_calls_free(&learned->seen);
    weir_seccomp_calls_free(&learned->accepted);
    for (size_t i = 0; i < learned->paths.count; i++)
        free(learned->paths.items[i]);
    free((void *)learned->paths.items);
}

static bool add_path(struct weir_seccomp_learned *learned, const char *path)
{
    char *copy;

    for (size_t i = 0; i < learned->paths.count; i++) {
        if (!strcmp(learned->paths.items[i], path))
            return true;
    }
    if ((copy = strdup(path)) && WEIR_PUSH(learned->paths, copy))
        return true;
    free(copy);
    return false;
}

static bool add_calls(weir_seccomp_calls *calls, const bool made[WEIR_HOST_CALLS])
{
    const struct weir_seccomp_arch *own = weir_seccomp_arch_of(seccomp_arch_native());

    for (uint32_t nr = 0; nr < WEIR_HOST_NUMBERS - 1; nr++) {
        struct weir_seccomp_call native = {own, nr}, compat = {own + 1, nr};

        if ((made[nr] && !weir_seccomp_calls_add(calls, native)) ||
            (made[WEIR_HOST_COMPAT + nr] && !weir_seccomp_calls_add(calls, compat)))
            return false;
    }
    return true;
}

static void warn_of_gaps(const struct weir_host_summary *summary, bool children)
{
    const char *path = summary->path;

    if (summary->state != WEIR_HOST_NORMAL)
        weir_log(WEIR_LOG_WARNING, "the profile of %s is still training%s, so it may lack calls",
                 path, summary->state == WEIR_HOST_FROZEN ? " (frozen)" : "");
    if (!summary->starts)
        weir_log(WEIR_LOG_WARNING,
                 "%s was never seen to start, so the calls of its start are missing; restart it",
                 path);
    if (summary->seen[WEIR_HOST_NUMBERS - 1] || summary->seen[WEIR_HOST_CALLS - 1])
        weir_log(WEIR_LOG_WARNING, "%s made x32 calls or others above %d, which are left out", path,
                 WEIR_HOST_NUMBERS - 2);
    if (summary->started_unknown)
        weir_log(WEIR_LOG_WARNING, "%s started a program that has no profile", path);
    if (summary->started.count && !children)
        weir_log(WEIR_LOG_WARNING,
                 "%s starts other programs, such as %s, which inherit its filter; --children takes "
                 "them in",
                 path, summary->started.items[0]);
}

static int take_in(struct weir_seccomp_learned *learned, const char *state_dir, const char *path,
                   bool children, struct weir_error *error)
{
    struct weir_host_summary summary = {0};
    int result = weir_host_summary_read(&summary, state_dir, path, error);
    bool stored;

    if (result < 0)
        return result;
    warn_of_gaps(&summary, children);
    stored = add_path(learned, summary.path) && add_calls(&learned->seen, summary.seen) &&
             add_calls(&learned->accepted, summary.accepted);
    for (size_t i = 0; stored && children && i < summary.started.count; i++)
        stored = add_path(learned, summary.started.items[i]);
    weir_host_summary_free(&summary);
    return stored ? 0 : weir_fail(error, ENOMEM, "out of memory");
}

int weir_seccomp_learned_read(struct weir_seccomp_learned *learned, const char *state_dir,
                              const char *program, bool children, struct weir_error *error)
{
    int result = take_in(learned, state_dir, program, children, error);

    for (size_t i = 1; !result && i < learned->paths.count; i++) {
        result = take_in(learned, state_dir, learned->paths.items[i], children, error);
        if (result == -ENOENT) {
            weir_log(WEIR_LOG_WARNING, "%s was started, but has no profile",
                     learned->paths.items[i]);
            result = 0;
        }
    }
    return result;
}
