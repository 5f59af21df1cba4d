// SPDX-License-Identifier: GPL-2.0-only
#include "parts/host/calls.h"

#include "parts/host/syscall_names.h"

#include <seccomp.h>
#include <stdio.h>
#include <string.h>

#define NO_CALL 0x10000

static uint32_t architecture(bool compat)
{
    if (!compat)
        return seccomp_arch_native();
    return seccomp_arch_native() == SCMP_ARCH_AARCH64 ? SCMP_ARCH_ARM : SCMP_ARCH_X86;
}

struct weir_host_name weir_host_call_name(__u32 call)
{
    bool compat = call >= WEIR_HOST_COMPAT;
    __u32 number = call % WEIR_HOST_NUMBERS;
    struct weir_syscall_name known = weir_syscall_name(architecture(compat), number);
    const char *suffix = compat ? "/32" : "";
    struct weir_host_name name;

    if (known.named || number == WEIR_HOST_NUMBERS - 1)
        snprintf(name.text, sizeof(name.text), "%s%s", known.named ? known.text : "out_of_range",
                 suffix);
    else
        snprintf(name.text, sizeof(name.text), "syscall_%u%s", number, suffix);
    return name;
}

struct weir_host_name weir_host_id_name(const struct weir_host_profile *profile, __u32 id)
{
    for (__u32 call = 0; id && id != WEIR_HOST_SHARED_ID && call < WEIR_HOST_CALLS; call++) {
        if (profile->call[call] % WEIR_HOST_IDS == id)
            return weir_host_call_name(call);
    }
    return (struct weir_host_name){"other"};
}

static __u32 number_of(const char *name, bool compat)
{
    int number = seccomp_syscall_resolve_name_arch(architecture(compat), name);

    return number < 0 ? NO_CALL : (__u32)number;
}

void weir_host_special_calls(struct weir_host_special *special, bool compat)
{
    *special = (struct weir_host_special){
        .sigreturn = number_of("sigreturn", compat),
        .rt_sigreturn = number_of("rt_sigreturn", compat),
        .restart = number_of("restart_syscall", compat),
        .execve = number_of("execve", compat),
        .execveat = number_of("execveat", compat),
    };
}

/* By number, since libseccomp resolves the names of 32-bit socket calls to socketcall. */
void weir_host_act_calls(__u8 acts[WEIR_HOST_CALLS])
{
    static const struct {
        const char *name;
        enum weir_host_act act;
    } calls[] = {
        {"open", WEIR_HOST_OPEN},
        {"openat", WEIR_HOST_OPENAT},
        {"open_by_handle_at", WEIR_HOST_OPENAT},
        {"creat", WEIR_HOST_CREATE},
        {"openat2", WEIR_HOST_CREATE},
        {"bind", WEIR_HOST_BIND},
        {"connect", WEIR_HOST_CONNECT},
        {"listen", WEIR_HOST_LISTEN},
        {"socketcall", WEIR_HOST_SOCKETCALL},
        {"rename", WEIR_HOST_RENAME},
        {"renameat", WEIR_HOST_RENAME},
        {"renameat2", WEIR_HOST_RENAME},
    };

    for (__u32 call = 0; call < WEIR_HOST_CALLS; call++) {
        struct weir_syscall_name name =
            weir_syscall_name(architecture(call >= WEIR_HOST_COMPAT), call % WEIR_HOST_NUMBERS);

        for (size_t i = 0; name.named && i < WEIR_COUNT(calls); i++) {
            if (!strcmp(name.text, calls[i].name))
                acts[call] = calls[i].act;
        }
    }
}
