/* SPDX-License-Identifier: GPL-2.0-only */
/* Filters made by libseccomp. Each function adds one to the stack. */
#pragma once

#include "parts/seccomp/calls.h"
#include "parts/seccomp/filter.h"

#include <seccomp.h>

#define WEIR_SECCOMP_ARGS 6

struct weir_seccomp_rule {
    const char *name;
    size_t entry; /* in the profile's "syscalls", for messages */
    uint32_t action;
    unsigned count;
    struct scmp_arg_cmp conditions[WEIR_SECCOMP_ARGS];
};

/* What is left of a profile once its conditions on the target are settled. */
struct weir_seccomp_policy {
    uint32_t default_action;
    unsigned flags;
    WEIR_VECTOR(uint32_t) arches; /* tokens; the machine's own is first */
    WEIR_VECTOR(struct weir_seccomp_rule) rules;
};

/* The filter that runc makes of a policy. Like runc, it skips names that libseccomp lacks. */
int weir_seccomp_compile(weir_seccomp_stack *stack, const struct weir_seccomp_policy *policy,
                         struct weir_error *error);

/* A filter that allows these calls of this machine, and returns refusal for all others. */
int weir_seccomp_compile_calls(weir_seccomp_stack *stack, const weir_seccomp_calls *calls,
                               uint32_t refusal, struct weir_error *error);
