/* SPDX-License-Identifier: GPL-2.0-only */
/* OCI and Docker profiles, read as moby and runc read them. */
#pragma once

#include "parts/seccomp/filter.h"
#include "parts/seccomp/target.h"

/*
 * Adds the filter of a profile, or of a bundle's config.json, to the stack. What it ignores is
 * logged under the name source, unless that is NULL.
 */
int weir_seccomp_oci_read(weir_seccomp_stack *stack, const char *text, const char *source,
                          const struct weir_seccomp_target *target, struct weir_error *error);
