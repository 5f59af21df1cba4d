/* SPDX-License-Identifier: GPL-2.0-only */
/* Which calls an export allows. */
#pragma once

#include "parts/seccomp/export.h"

/* The learned calls, and those that training cannot be relied on to see. Logs what it leaves out.
 */
int weir_seccomp_allowed(weir_seccomp_calls *allowed, const struct weir_seccomp_export *export,
                         const struct weir_seccomp_learned *learned,
                         const struct weir_seccomp_arch *own, struct weir_error *error);
