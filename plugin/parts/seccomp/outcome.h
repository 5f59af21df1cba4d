/* SPDX-License-Identifier: GPL-2.0-only */
/* What a stack of filters may return for a call whose arguments are not known. */
#pragma once

#include "parts/seccomp/calls.h"
#include "parts/seccomp/filter.h"

/* It may include a return that no arguments lead to, but never leaves one out. */
struct weir_seccomp_outcome {
    uint32_t strictest, mildest; /* return values */
    bool varies;                 /* if not, the two are the same and the only one */
    unsigned passes;             /* a bit for each action that can let the call run */
};

/* Returns false if memory ran out. */
bool weir_seccomp_outcome(struct weir_seccomp_outcome *outcome, const weir_seccomp_stack *stack,
                          struct weir_seccomp_call call);

/* Whether a conditional jump is taken. */
bool weir_seccomp_jumps(uint16_t code, uint32_t left, uint32_t right);
