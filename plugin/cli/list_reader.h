/* SPDX-License-Identifier: GPL-2.0-only */
/* Fetches and parses a block list in a process without privileges, which hands back prefixes and
 * nothing else. */
#pragma once

#include "cli/options.h"
#include "core/prefix_set.h"
#include "parts/ban/settings.h"

/* The list's file is "-" for standard input. The caller frees the set's items, also after a
 * failure. Returns how many lines were wrong. */
int weir_list_fetch(const struct weir_list_settings *list, struct weir_prefix_set *set,
                    struct weir_error *error);

/* Reads what that process wrote, and trusts none of it. Returns the same. */
int weir_list_take_answer(FILE *answer, struct weir_prefix_set *set, struct weir_error *error);

/* That process. It is no part of the public surface. */
weir_command weir_command_list_reader;
