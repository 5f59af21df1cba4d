/* SPDX-License-Identifier: GPL-2.0-only */
/* Instructions and return values, in words. */
#pragma once

#include "parts/seccomp/filter.h"

struct weir_seccomp_text {
    char text[64];
};

/* As in "allow" or "errno EPERM". */
struct weir_seccomp_text weir_seccomp_action_text(uint32_t returned);

/* As in "ld args[0].low" or "jeq 0x27 ? 7 : 9", where jumps name the instruction they lead to. */
struct weir_seccomp_text weir_seccomp_instruction_text(const struct weir_seccomp_filter *filter,
                                                       size_t at);
