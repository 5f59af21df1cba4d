/* SPDX-License-Identifier: GPL-2.0-only */
/* The one table of system calls, for the host detector and for seccomp. */
#pragma once

#include "core/util.h"

#define WEIR_SECCOMP_X32_BIT 0x40000000U

struct weir_syscall_name {
    char text[40]; /* the number, for a call without a name */
    bool named;
    bool portable; /* libseccomp knows it, and so do the runtimes that are linked with it */
};

/* The architecture is one of SCMP_ARCH_... */
struct weir_syscall_name weir_syscall_name(uint32_t arch, uint32_t nr);
