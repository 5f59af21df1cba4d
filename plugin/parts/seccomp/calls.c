// SPDX-License-Identifier: GPL-2.0-only
#include "parts/seccomp/calls.h"

#include <linux/audit.h>
#include <seccomp.h>
#include <string.h>

#define NUMBERS 1024
#define ARM_PRIVATE_BASE 0xf0000
#define ARM_PRIVATE_NUMBERS 16

const struct weir_seccomp_arch weir_seccomp_arches[] = {
    {"x86_64", "amd64", SCMP_ARCH_X86_64, AUDIT_ARCH_X86_64, 0},
    {"x86", "amd64", SCMP_ARCH_X86, AUDIT_ARCH_I386, 0},
    {"x32", "amd64", SCMP_ARCH_X32, AUDIT_ARCH_X86_64, WEIR_SECCOMP_X32_BIT},
    {"aarch64", "arm64", SCMP_ARCH_AARCH64, AUDIT_ARCH_AARCH64, 0},
    {"arm", "arm64", SCMP_ARCH_ARM, AUDIT_ARCH_ARM, 0},
    {0},
};

const struct weir_seccomp_arch *weir_seccomp_arch_named(const char *name)
{
    const struct weir_seccomp_arch *arch = weir_seccomp_arches;

    while (arch->name && strcmp(arch->name, name) != 0 && strcmp(arch->machine, name) != 0)
        arch++;
    return arch->name ? arch : NULL;
}

const struct weir_seccomp_arch *weir_seccomp_arch_of(uint32_t token)
{
    const struct weir_seccomp_arch *arch = weir_seccomp_arches;

    while (arch->name && arch->token != token)
        arch++;
    return arch->name ? arch : NULL;
}

const struct weir_seccomp_arch *weir_seccomp_arch_main(const struct weir_seccomp_arch *arch)
{
    return weir_seccomp_arch_named(arch->machine);
}

void weir_seccomp_calls_free(weir_seccomp_calls *calls)
{
    free(calls->items);
    *calls = (weir_seccomp_calls){0};
}

/* The index at which the call is, or would be. */
static size_t place(const weir_seccomp_calls *calls, struct weir_seccomp_call call)
{
    size_t low = 0;

    for (size_t high = calls->count; low < high;) {
        size_t middle = (low + high) / 2;
        struct weir_seccomp_call other = calls->items[middle];

        if (other.arch == call.arch ? other.nr < call.nr : other.arch < call.arch)
            low = middle + 1;
        else
            high = middle;
    }
    return low;
}

bool weir_seccomp_calls_have(const weir_seccomp_calls *calls, struct weir_seccomp_call call)
{
    size_t at = place(calls, call);

    return at < calls->count && calls->items[at].arch == call.arch &&
           calls->items[at].nr == call.nr;
}

bool weir_seccomp_calls_use(const weir_seccomp_calls *calls, const struct weir_seccomp_arch *arch)
{
    size_t at = place(calls, (struct weir_seccomp_call){arch, 0});

    return at < calls->count && calls->items[at].arch == arch;
}

bool weir_seccomp_calls_add(weir_seccomp_calls *calls, struct weir_seccomp_call call)
{
    size_t at = place(calls, call);

    if (weir_seccomp_calls_have(calls, call))
        return true;
    if (!WEIR_PUSH(*calls, call))
        return false;
    memmove(calls->items + at + 1, calls->items + at, (calls->count - 1 - at) * sizeof(call));
    calls->items[at] = call;
    return true;
}

static bool add_named(weir_seccomp_calls *calls, const struct weir_seccomp_arch *arch,
                      uint32_t first, uint32_t count)
{
    for (struct weir_seccomp_call call = {arch, first}; call.nr < first + count; call.nr++) {
        if (weir_seccomp_name(call).named && !weir_seccomp_calls_add(calls, call))
            return false;
    }
    return true;
}

bool weir_seccomp_calls_add_all(weir_seccomp_calls *calls, const struct weir_seccomp_arch *arch)
{
    return add_named(calls, arch, arch->base, NUMBERS) &&
           add_named(calls, arch, ARM_PRIVATE_BASE, ARM_PRIVATE_NUMBERS);
}

int weir_seccomp_number(const struct weir_seccomp_arch *arch, const char *name)
{
    int nr = seccomp_syscall_resolve_name_arch(arch->token, name);

    /* libseccomp also lacks the numbers of x86's socket and IPC calls in this direction. */
    for (uint32_t i = 0; nr < 0 && i < NUMBERS; i++) {
        struct weir_seccomp_call call = {arch, arch->base + i};
        struct weir_syscall_name found = weir_seccomp_name(call);

        if (found.named && !strcmp(found.text, name))
            nr = (int)call.nr;
    }
    return nr < 0 ? -1 : nr;
}

struct weir_syscall_name weir_seccomp_name(struct weir_seccomp_call call)
{
    return weir_syscall_name(call.arch->token, call.nr);
}
