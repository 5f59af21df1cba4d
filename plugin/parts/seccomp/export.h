/* SPDX-License-Identifier: GPL-2.0-only */
/* A learned profile as a filter that the kernel caches fully. */
#pragma once

#include "parts/seccomp/filter.h"
#include "parts/seccomp/learned.h"
#include "parts/seccomp/target.h"

#include <stdio.h>

enum weir_seccomp_format {
    WEIR_SECCOMP_OCI,
    WEIR_SECCOMP_SYSTEMD,
    WEIR_SECCOMP_RAW,
};

struct weir_seccomp_export {
    enum weir_seccomp_format format;
    uint32_t refusal;         /* SECCOMP_RET_ERRNO and a number, _KILL_PROCESS or _LOG */
    bool for_runc;            /* allow what runc calls between installing the filter and execve */
    weir_seccomp_calls extra; /* allowed by the operator */
};

/* Adds the raw filter to the stack. Both functions fail unless every allowed call is cached. */
int weir_seccomp_export_filter(weir_seccomp_stack *stack, const struct weir_seccomp_export *export,
                               const struct weir_seccomp_learned *learned,
                               const struct weir_seccomp_target *target, struct weir_error *error);

int weir_seccomp_export_write(FILE *out, const struct weir_seccomp_export *export,
                              const struct weir_seccomp_learned *learned,
                              const struct weir_seccomp_target *target, struct weir_error *error);
