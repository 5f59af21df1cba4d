/* SPDX-License-Identifier: GPL-2.0-only */
/* Reads block lists, in the forms that docs/guide/lists.md describes. */
#pragma once

#include "parts/ban/ban.h"

struct weir_blocklist_reader {
    /* Gives all but the prefix, unless a line is JSON and has its own. */
    const struct weir_ban *defaults;
    int (*take)(size_t line, const struct weir_ban *ban, void *data, struct weir_error *error);
    void (*reject)(size_t line, const char *why, void *data);
    void *data;
};

/* A bad line goes to reject(), and does not stop the rest. */
int weir_blocklist_read(const struct weir_blocklist_reader *reader, FILE *file, const char *name,
                        struct weir_error *error);

/* The same for one address, prefix or range, as line 0. */
int weir_blocklist_take_word(const struct weir_blocklist_reader *reader, const char *word,
                             struct weir_error *error);
