/* SPDX-License-Identifier: GPL-2.0-only */
/* How weir seccomp explain prints the verdicts of one architecture. */
#pragma once

#include "parts/seccomp/verdict.h"

struct weir_seccomp_row {
    struct weir_seccomp_call call;
    struct weir_seccomp_verdict verdict;
    bool used;
};

struct weir_seccomp_report {
    const weir_seccomp_stack *stack;
    const struct weir_seccomp_arch *arch;
    const char *learned; /* the program that the calls are compared with, or NULL */
    struct weir_seccomp_row *rows;
    size_t count;
};

void weir_seccomp_report_json(const struct weir_seccomp_report *report);

/* Without details, only the totals. */
void weir_seccomp_report_text(const struct weir_seccomp_report *report, bool details);
