/* SPDX-License-Identifier: GPL-2.0-only */
/* How the last refresh of each block list went, whichever process made it. */
#pragma once

#include "parts/ban/settings.h"

/* failure is NULL after a success, which left the list with so many prefixes. */
int weir_list_state_save(const char *state_dir, const struct weir_list_settings *list,
                         const char *terms, size_t prefixes, const char *failure,
                         struct weir_error *error);

#define WEIR_LIST_TERMS_SIZE 17

/* A text that changes with the list's settings, and with its file. */
const char *weir_list_terms(const struct weir_list_settings *list, char text[WEIR_LIST_TERMS_SIZE]);

/* The first list that should be refreshed now, from this index on and round again. Else NULL. */
const struct weir_list_settings *weir_lists_find_due(const char *state_dir,
                                                     const struct weir_lists *lists, size_t from);

/* Adds the lists, and the host names that fail, to the ban part's status. Returns the name of a
 * list that has been tried and never loaded, or NULL. */
const char *weir_lists_describe(const char *state_dir, const struct weir_ban_settings *settings,
                                json_t *status);
