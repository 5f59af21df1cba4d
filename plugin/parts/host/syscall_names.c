// SPDX-License-Identifier: GPL-2.0-only
#include "parts/host/syscall_names.h"

#include <seccomp.h>
#include <stdio.h>

/* Calls that Debian's libseccomp may be too old for. From 424 on, all architectures agree. */
static const struct {
    const char *name;
    uint32_t nr;
    uint32_t only;
} recent[] = {
    {"uretprobe", 335, SCMP_ARCH_X86_64},
    {"uprobe", 336, SCMP_ARCH_X86_64},
    {"statmount", 457, 0},
    {"listmount", 458, 0},
    {"lsm_get_self_attr", 459, 0},
    {"lsm_set_self_attr", 460, 0},
    {"lsm_list_modules", 461, 0},
    {"mseal", 462, 0},
    {"setxattrat", 463, 0},
    {"getxattrat", 464, 0},
    {"listxattrat", 465, 0},
    {"removexattrat", 466, 0},
    {"open_tree_attr", 467, 0},
    {"file_getattr", 468, 0},
    {"file_setattr", 469, 0},
    {"listns", 470, 0},
    {"rseq_slice_yield", 471, 0},
};

struct weir_syscall_name weir_syscall_name(uint32_t arch, uint32_t nr)
{
    WEIR_FREE char *known = seccomp_syscall_resolve_num_arch(arch, (int)nr);
    struct weir_syscall_name name = {.portable = known != NULL};
    uint32_t base = arch == SCMP_ARCH_X32 ? WEIR_SECCOMP_X32_BIT : 0;
    const char *text = known;

    for (size_t i = 0; !text && i < WEIR_COUNT(recent); i++) {
        if (nr == base + recent[i].nr && (!recent[i].only || recent[i].only == arch))
            text = recent[i].name;
    }
    name.named = text != NULL;
    if (text)
        snprintf(name.text, sizeof(name.text), "%s", text);
    else
        snprintf(name.text, sizeof(name.text), "%u", nr);
    return name;
}
