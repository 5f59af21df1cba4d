/* SPDX-License-Identifier: GPL-2.0-only */
/* Formats an alert as an EVE record. It writes the text directly: in a burst, building a Jansson
 * tree for each record would cost as much as the work that the record reports. */
#pragma once

#include "core/eve.h"

struct weir_eve_text {
    char *items; /* the caller frees it */
    size_t count, room;
    bool short_of_memory;
};

/* Replaces the text with one line of ASCII, without its newline. Both addresses must be given. */
bool weir_eve_format(struct weir_eve_text *text, const struct weir_alert *alert, uint32_t sid_base);
