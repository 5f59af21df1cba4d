// SPDX-License-Identifier: GPL-2.0-only
#include "parts/seccomp/allowed.h"
#include "core/log.h"

/*
 * The execve that starts a program is its parent's. Training may end before an exit or a signal.
 * The clock is read in the vDSO only for as long as the clock source permits.
 */
static const char *const always[] = {
    "execve",    "exit",          "exit_group",      "restart_syscall", "rt_sigreturn",
    "sigreturn", "clock_gettime", "clock_gettime64", "gettimeofday",    "time",
    NULL,
};

/* Under the filter already, systemd reports to the manager that it is about to call execve. */
static const char *const of_systemd[] = {"write", NULL};

/* Unless it may set no_new_privs, runc installs the filter before it changes user. */
static const char *const of_runc[] = {
    "capget",      "capset",    "chdir",      "close",          "close_range", "epoll_ctl",
    "epoll_pwait", "faccessat", "faccessat2", "fchown",         "fcntl",       "fstat",
    "fstatfs",     "futex",     "getcwd",     "getdents64",     "getpid",      "getppid",
    "madvise",     "mmap",      "munmap",     "nanosleep",      "newfstatat",  "openat",
    "openat2",     "prctl",     "read",       "rt_sigprocmask", "sched_yield", "setgid",
    "setgroups",   "setuid",    "statx",      "tgkill",         "write",       NULL,
};

static bool add_names(weir_seccomp_calls *allowed, const struct weir_seccomp_arch *arch,
                      const char *const *names)
{
    for (; *names; names++) {
        int nr = weir_seccomp_number(arch, *names);

        if (nr >= 0 && !weir_seccomp_calls_add(allowed, (struct weir_seccomp_call){arch, nr}))
            return false;
    }
    return true;
}

/* Training misses clone3 where a filter answers it with ENOSYS, as Docker's does. On any other
 * refusal, libc does not fall back to clone, and no thread starts. */
static bool add_clone3(weir_seccomp_calls *allowed, const struct weir_seccomp_arch *arch)
{
    struct weir_seccomp_call clone = {arch, weir_seccomp_number(arch, "clone")};

    return !weir_seccomp_calls_have(allowed, clone) ||
           add_names(allowed, arch, (const char *const[]){"clone3", NULL});
}

/* Only a raw filter can hold a bare number, and libseccomp takes only this machine's own. */
static bool can_hold(const struct weir_seccomp_export *export, struct weir_seccomp_call call)
{
    return weir_seccomp_name(call).portable ||
           (export->format == WEIR_SECCOMP_RAW && call.arch == weir_seccomp_arch_main(call.arch) &&
            call.nr < WEIR_SECCOMP_BITMAP_LIMIT);
}

static bool add_calls(weir_seccomp_calls *allowed, const struct weir_seccomp_export *export,
                      const weir_seccomp_calls *calls)
{
    for (size_t i = 0; i < calls->count; i++) {
        struct weir_seccomp_call call = calls->items[i];

        if (!can_hold(export, call))
            weir_log(WEIR_LOG_WARNING, "%s call %s is left out: this libseccomp does not know it",
                     call.arch->name, weir_seccomp_name(call).text);
        else if (!weir_seccomp_calls_add(allowed, call))
            return false;
    }
    return true;
}

static void warn_of_anomalies(const weir_seccomp_calls *allowed,
                              const struct weir_seccomp_learned *learned)
{
    for (size_t i = 0; i < learned->seen.count; i++) {
        struct weir_seccomp_call call = learned->seen.items[i];

        if (!weir_seccomp_calls_have(&learned->accepted, call) &&
            !weir_seccomp_calls_have(allowed, call))
            weir_log(WEIR_LOG_WARNING,
                     "%s is left out: it was only seen as an anomaly; --allow adds it",
                     weir_seccomp_name(call).text);
    }
}

int weir_seccomp_allowed(weir_seccomp_calls *allowed, const struct weir_seccomp_export *export,
                         const struct weir_seccomp_learned *learned,
                         const struct weir_seccomp_arch *own, struct weir_error *error)
{
    bool stored = add_calls(allowed, export, &learned->accepted) &&
                  add_calls(allowed, export, &export->extra) && add_names(allowed, own, always) &&
                  add_clone3(allowed, own);

    if (!learned->accepted.count)
        return weir_fail(error, ENODATA, "the profile of %s holds no calls yet",
                         learned->programs.items[0].path);
    if (stored && weir_seccomp_calls_use(allowed, own + 1))
        stored = add_names(allowed, own + 1, always) && add_clone3(allowed, own + 1);
    if (stored && export->format == WEIR_SECCOMP_SYSTEMD)
        stored = add_names(allowed, own, of_systemd);
    if (stored && export->for_runc)
        stored = add_names(allowed, own, of_runc);
    if (!stored)
        return weir_fail(error, ENOMEM, "out of memory");
    warn_of_anomalies(allowed, learned);
    return 0;
}
