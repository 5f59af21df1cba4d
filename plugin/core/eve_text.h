/* SPDX-License-Identifier: GPL-2.0-only */
/* The text of an EVE record. A burst of bans writes many, and building each as a tree of Jansson's
 * first took as long as storing and enforcing the ban. */
#pragma once

#include "core/eve.h"

struct weir_eve_text {
    char *items; /* the caller frees it */
    size_t count, room;
    bool short_of_memory;
};

/* Replaces the text with one line of ASCII, without its newline. Both addresses must be given. */
bool weir_eve_format(struct weir_eve_text *text, const struct weir_alert *alert, uint32_t sid_base);
