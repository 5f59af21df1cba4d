/* SPDX-License-Identifier: GPL-2.0-only */
/* The source of a recidive jail: each ban by another jail is a failure. The daemon counts these
 * itself, so the worker has no reader for it. */
#pragma once

#include "parts/jail/sources/kind.h"

extern const struct weir_source_kind weir_banned_by_source;

/* Whether the value of banned-by names the jail, or is "all" and the jail is in_all. */
bool weir_banned_by_names(const struct weir_node *value, const char *jail, bool in_all);

/* Fails for a name that is not among the jails, which is the mapping weir.jails. */
int weir_banned_by_check(const struct weir_node *value, const struct weir_node *jails,
                         struct weir_error *error);
