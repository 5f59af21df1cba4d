/* SPDX-License-Identifier: GPL-2.0-only */
/* weir's own EVE records. They go to a Suricata with the plugin if one listens, else to a file.
 * Any thread may use a writer. */
#pragma once

#include "core/settings.h"

#include <jansson.h>

struct weir_alert {
    unsigned int sid; /* counted from weir.eve.sid-base */
    const char *signature, *category;
    int severity; /* 1 is the highest */
    bool blocked;
    const char *src_ip, *dest_ip; /* NULL for this host's address */
    /* The writer frees it. Values become lists of strings, as in Suricata; null is left out. */
    json_t *metadata;
};

struct weir_eve;

/* Touches nothing until the first record. NULL if memory ran out. */
struct weir_eve *weir_eve_open(const struct weir_settings *settings);
void weir_eve_close(struct weir_eve *eve);

/* Takes new settings, and opens the file anew. A writer also notices within a second that its
 * file was rotated. */
void weir_eve_reopen(struct weir_eve *eve, const struct weir_settings *settings);

/* If records cannot be written, it logs the first failure, and later how many were lost. */
void weir_eve_alert(struct weir_eve *eve, const struct weir_alert *alert);

/* Passes {"PART": {"NAME": NUMBER}} to a Suricata that listens. */
void weir_eve_counters(struct weir_eve *eve, const json_t *counters);
