/* SPDX-License-Identifier: GPL-2.0-only */
/* Classic BPF filters, and the stack of them that a process has. */
#pragma once

#include "core/util.h"

#include <linux/filter.h>

struct weir_seccomp_filter {
    struct sock_filter *code;
    size_t length;
    unsigned flags; /* SECCOMP_FILTER_FLAG_... */
};

/* Oldest first. */
typedef WEIR_VECTOR(struct weir_seccomp_filter) weir_seccomp_stack;

void weir_seccomp_stack_free(weir_seccomp_stack *stack);
#define WEIR_SECCOMP_STACK __attribute__((cleanup(weir_seccomp_stack_free))) weir_seccomp_stack

/* Adds a copy, if the kernel would accept the filter. Other code relies on that check. */
int weir_seccomp_stack_push(weir_seccomp_stack *stack, const struct weir_seccomp_filter *filter,
                            struct weir_error *error);

/* Puts this thread under the filters, for good. */
int weir_seccomp_stack_install(const weir_seccomp_stack *stack, struct weir_error *error);
