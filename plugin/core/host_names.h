/* SPDX-License-Identifier: GPL-2.0-only */
/* Resolves the host names in the operator's lists, and keeps their addresses in state-dir, so that
 * they hold at boot and while DNS is down. Names from logs never come here. */
#pragma once

#include "core/util.h"

#include <jansson.h>

/* A cache of state_file.h. Each name has "addresses", and "error" if the last try failed. */
#define WEIR_NAMES_FILE "names.json"

/* names is an object, as a set. With only_new, those that were ever tried are left alone. It waits
 * for DNS, and logs a name that begins to fail. Returns how many have failed. */
int weir_resolve_names(const char *state_dir, json_t *names, bool only_new,
                       struct weir_error *error);
