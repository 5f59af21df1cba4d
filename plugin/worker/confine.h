/* SPDX-License-Identifier: GPL-2.0-only */
/* Takes the worker's privileges away. */
#pragma once

#include "parts/jail/sources.h"

/* In the daemon: the user, the group and the further groups that the worker gets, as a list. */
json_t *weir_identity_find(const struct weir_jails *jails, const struct weir_sources *sources,
                           struct weir_error *error);

/* In the worker, before it has threads or reads anything from outside. */
int weir_confine(const json_t *identity, struct weir_error *error);
