/* SPDX-License-Identifier: GPL-2.0-only */
/* The settings of the journal source. Root opens nothing for it: the worker joins the group that
 * may read the journal. */
#pragma once

#include "parts/jail/sources/kind.h"

struct weir_journal_jail {
    unsigned index;
    const char *name;
    const struct weir_node *matches;
    bool fallback, prefix;
};

struct weir_journal_settings {
    const char *directory;
    size_t count;
    struct weir_journal_jail jails[WEIR_MAX_JAILS];
};

extern const struct weir_source_kind weir_journal_source;

/* True if the jail with these settings reads the journal only while it has no file. */
bool weir_journal_is_fallback(const struct weir_node *jail);

/* Moves *text to the next word of a text of matches, and returns its length, or 0 at the end. */
size_t weir_journal_next_word(const char **text);
