/* SPDX-License-Identifier: GPL-2.0-only */
/* Configures the kinds of source that the jails name. The daemon and the worker each hold a copy.
 */
#pragma once

#include "parts/jail/settings.h"
#include "parts/jail/sources/kind.h"

#define WEIR_MAX_KINDS 16

/* Ended by NULL. */
extern const struct weir_source_kind *const weir_source_kinds[];

/* By the index in weir_source_kinds. */
struct weir_sources {
    const struct weir_source_kind *used[WEIR_MAX_KINDS]; /* NULL if no jail names it */
    void *selves[WEIR_MAX_KINDS];
};

/* The value of the kind's key in a jail's mapping, unless it is absent, empty or `no`. */
const struct weir_node *weir_source_named(const struct weir_node *jail,
                                          const struct weir_source_kind *kind);

/* The sources must be released even if it fails, and before the jails are freed. */
int weir_sources_configure(struct weir_sources *sources, const struct weir_jails *jails,
                           const char *run_dir, struct weir_error *error);
void weir_sources_release(struct weir_sources *sources);
