/* SPDX-License-Identifier: GPL-2.0-only */
/* Where a filter is meant to run: what a profile's conditions and the kernel's exceptions test. */
#pragma once

#include "parts/seccomp/calls.h"

#define WEIR_SECCOMP_KERNEL(major, minor, patch) ((major) * 1000000U + (minor) * 1000U + (patch))

struct weir_seccomp_target {
    const struct weir_seccomp_arch *arch; /* the machine's own */
    uint32_t kernel;
    uint64_t added, dropped; /* capabilities, as for docker run */
};

/* This machine, and a container with Docker's default capabilities. */
int weir_seccomp_target_init(struct weir_seccomp_target *target, struct weir_error *error);

/* Reads "6.1" or "6.12.48+deb13". Returns 0 if the text is no version. */
uint32_t weir_seccomp_kernel_parse(const char *text);

/* Adds a capability to a set. The name is ALL, or as in SYS_ADMIN or cap_sys_admin. */
int weir_seccomp_capability_add(uint64_t *set, const char *name, struct weir_error *error);

/* The name must be as in CAP_SYS_ADMIN, since Docker compares it so. */
bool weir_seccomp_target_holds(const struct weir_seccomp_target *target, const char *capability);
