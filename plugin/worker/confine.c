// SPDX-License-Identifier: GPL-2.0-only
#include "worker/confine.h"

#include "parts/jail/wire.h"

#include <grp.h>
#include <linux/capability.h>
#include <seccomp.h>
#include <signal.h>
#include <string.h>
#include <sys/prctl.h>
#include <sys/resource.h>
#include <sys/socket.h>
#include <sys/syscall.h>

static int become(const json_t *identity, struct weir_error *error)
{
    uid_t user = json_integer_value(json_array_get(identity, WEIR_IDENTITY_USER));
    gid_t group = json_integer_value(json_array_get(identity, WEIR_IDENTITY_GROUP)),
          further[WEIR_MAX_KINDS];
    size_t count = 0;

    for (size_t i = WEIR_IDENTITY_MORE_GROUPS; i < json_array_size(identity); i++)
        further[count++] = json_integer_value(json_array_get(identity, i));
    if (setgroups(count, further) < 0 || setresgid(group, group, group) < 0 ||
        setresuid(user, user, user) < 0)
        return weir_fail_errno(error, "the jails' worker cannot become user %u", user);
    return 0;
}

/* No source needs the network, another program or another process's memory. */
int weir_confine_calls(struct weir_error *error)
{
    static const int forbidden[] = {
        SCMP_SYS(execve),
        SCMP_SYS(execveat),
        SCMP_SYS(ptrace),
        SCMP_SYS(process_vm_readv),
        SCMP_SYS(process_vm_writev),
        SCMP_SYS(pidfd_getfd),
        SCMP_SYS(unshare),
        SCMP_SYS(setns),
        SCMP_SYS(bpf),
        SCMP_SYS(io_uring_setup),
        SCMP_SYS(userfaultfd),
        SCMP_SYS(perf_event_open),
        SCMP_SYS(keyctl),
        SCMP_SYS(add_key),
        SCMP_SYS(mount),
    };
    const uint32_t deny = SCMP_ACT_ERRNO(EPERM);
    scmp_filter_ctx filter = seccomp_init(SCMP_ACT_ALLOW);
    int result = filter ? 0 : -ENOMEM;

    for (size_t i = 0; !result && i < WEIR_COUNT(forbidden); i++)
        result = seccomp_rule_add(filter, deny, forbidden[i], 0);
    if (!result)
        result = seccomp_rule_add(filter, deny, SCMP_SYS(socket), 1, SCMP_A0(SCMP_CMP_NE, AF_UNIX));
    if (!result)
        result = seccomp_load(filter);
    seccomp_release(filter);
    return result < 0
               ? weir_fail(error, -result, "seccomp for the jails' worker: %s", strerror(-result))
               : 0;
}

int weir_confine_user(const json_t *identity, struct weir_error *error)
{
    struct __user_cap_header_struct header = {.version = _LINUX_CAPABILITY_VERSION_3};
    struct __user_cap_data_struct none[_LINUX_CAPABILITY_U32S_3] = {0};
    struct rlimit files;

    /* Each log and each writer takes a descriptor. */
    if (!getrlimit(RLIMIT_NOFILE, &files))
        setrlimit(RLIMIT_NOFILE, &(struct rlimit){files.rlim_max, files.rlim_max});

    int result = geteuid() ? 0 : become(identity, error);

    if (result < 0)
        return result;
    /* A session of its own keeps it from the daemon's terminal. */
    if (setsid() < 0 || syscall(SYS_capset, &header, none) < 0 || prctl(PR_SET_DUMPABLE, 0) < 0 ||
        prctl(PR_SET_PDEATHSIG, SIGKILL) < 0)
        return weir_fail_errno(error, "the jails' worker cannot drop its privileges");
    return 0;
}

int weir_confine(const json_t *identity, struct weir_error *error)
{
    int result = weir_confine_user(identity, error);

    return result < 0 ? result : weir_confine_calls(error);
}
