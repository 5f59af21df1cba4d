/* SPDX-License-Identifier: GPL-2.0-only */
/* The filters of a running process. */
#pragma once

#include "parts/seccomp/filter.h"

/* Adds that thread's filters to the stack. The kernel gives them out only while it is stopped. */
int weir_seccomp_process_read(weir_seccomp_stack *stack, pid_t pid, struct weir_error *error);
