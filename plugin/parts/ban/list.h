/* SPDX-License-Identifier: GPL-2.0-only */
/* Block lists, as they are published and as people save them. */
#pragma once

#include "parts/ban/ban.h"

struct weir_list_reader {
    const struct weir_ban
        *terms; /* for all but the prefix, unless a line is JSON and has its own */
    int (*take)(size_t line, const struct weir_ban *ban, void *data, struct weir_error *error);
    void (*complain)(size_t line, const char *why, void *data);
    void *data;
};

/* A bad line is complained of, and does not stop the rest. */
int weir_list_read(const struct weir_list_reader *reader, FILE *file, const char *name,
                   struct weir_error *error);

/* The same for one address, prefix or range, as line 0. */
int weir_list_take_word(const struct weir_list_reader *reader, const char *word,
                        struct weir_error *error);
