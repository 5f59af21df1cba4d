// SPDX-License-Identifier: GPL-2.0-only
#include "parts/seccomp/learned.h"
#include "core/log.h"
#include "parts/host/store.h"

#include <seccomp.h>
#include <string.h>

void weir_seccomp_learned_free(struct weir_seccomp_learned *learned)
{
    weir_seccomp_calls_free(&learned->seen);
    weir_seccomp_calls_free(&learned->accepted);
    free(learned->programs.items);
}

static bool add_program(struct weir_seccomp_learned *learned, const struct weir_host_key *key)
{
    for (size_t i = 0; i < learned->programs.count; i++) {
        if (weir_host_same_program(&learned->programs.items[i], key))
            return true;
    }
    return WEIR_PUSH(learned->programs, *key);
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
    const char *path = summary->key.path;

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
                 path, summary->started.items[0].path);
}

static int take_in(struct weir_seccomp_learned *learned, const char *state_dir, const char *path,
                   const uint64_t *image, bool children, struct weir_error *error)
{
    struct weir_host_summary summary = {0};
    int result = weir_host_summary_read(&summary, state_dir, path, image, error);
    bool stored;

    if (result < 0)
        return result;
    if (!image && summary.other_images.count)
        weir_log(WEIR_LOG_NOTICE, "this is the host's own %s; --image chooses that of a container",
                 summary.key.path);
    warn_of_gaps(&summary, children);
    stored = add_program(learned, &summary.key) && add_calls(&learned->seen, summary.seen) &&
             add_calls(&learned->accepted, summary.accepted);
    for (size_t i = 0; stored && children && i < summary.started.count; i++)
        stored = add_program(learned, &summary.started.items[i]);
    weir_host_summary_free(&summary);
    return stored ? 0 : weir_fail(error, ENOMEM, "out of memory");
}

int weir_seccomp_learned_read(struct weir_seccomp_learned *learned, const char *state_dir,
                              const char *program, const uint64_t *image, bool children,
                              struct weir_error *error)
{
    int result = take_in(learned, state_dir, program, image, children, error);

    for (size_t i = 1; !result && i < learned->programs.count; i++) {
        struct weir_host_key child = learned->programs.items[i];

        result = take_in(learned, state_dir, child.path, &(uint64_t){child.image}, children, error);
        if (result == -ENOENT) {
            weir_log(WEIR_LOG_WARNING, "%s was started, but has no profile", child.path);
            result = 0;
        }
    }
    return result;
}
