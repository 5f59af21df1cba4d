/* SPDX-License-Identifier: GPL-2.0-only */
/* What becomes of a call under a stack of filters. */
#pragma once

#include "parts/seccomp/outcome.h"

enum weir_seccomp_kind {
    WEIR_SECCOMP_CACHED,   /* the bitmap allows it, and no filter runs */
    WEIR_SECCOMP_FILTERED, /* the filters run, and may let it pass */
    WEIR_SECCOMP_DENIED,   /* the filters run, and refuse it whatever its arguments */
    WEIR_SECCOMP_KINDS,
};

extern const char *const weir_seccomp_kind_names[WEIR_SECCOMP_KINDS];

struct weir_seccomp_verdict {
    enum weir_seccomp_kind kind;
    struct weir_seccomp_outcome outcome;
    const char *reason; /* why it is filtered, or cached in spite of the filters; else NULL */
    /* The oldest filter that the kernel cannot cache the call for, and where it gives up. */
    const struct weir_seccomp_filter *filter;
    size_t instruction;
};

/* kernel is a WEIR_SECCOMP_KERNEL(). */
int weir_seccomp_judge(struct weir_seccomp_verdict *verdict, const weir_seccomp_stack *stack,
                       struct weir_seccomp_call call, uint32_t kernel, struct weir_error *error);
