/* SPDX-License-Identifier: GPL-2.0-only */
/* Files that hold a filter: a JSON profile, or raw instructions. */
#pragma once

#include "parts/seccomp/filter.h"
#include "parts/seccomp/target.h"

/* Whether the name is that of a program rather than of such a file. */
bool weir_seccomp_is_program(const char *name);

/* The path of a program, searched for in PATH if it has no slash. The caller frees it. */
char *weir_seccomp_find_program(const char *name);

/* Adds the file's filter to the stack. "-" is standard input. */
int weir_seccomp_file_read(weir_seccomp_stack *stack, const char *path,
                           const struct weir_seccomp_target *target, struct weir_error *error);
