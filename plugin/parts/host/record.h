/* SPDX-License-Identifier: GPL-2.0-only */
/* A profile as JSON, for the store and for exports. See docs/internals/formats.md. */
#pragma once

#include "parts/host/profiles.h"

#define WEIR_HOST_RECORD_VERSION 2

/* NULL if memory ran out. */
json_t *weir_host_record_write(const struct weir_host_profiles *profiles,
                               const struct weir_host_profile *profile);

/* Checks the whole record, and fills in all of a profile outside the table, except "started". */
int weir_host_record_read(struct weir_host_profile *profile, const json_t *record,
                          struct weir_error *error);

/* Reads the key of a record, or of an entry in its "started". */
bool weir_host_record_key(struct weir_host_key *key, const json_t *object);
json_t *weir_host_record_write_key(const struct weir_host_key *key);

/* Copies a profile into the table, in place of any with its key. NULL if the table is full. */
struct weir_host_profile *weir_host_record_install(struct weir_host_profiles *profiles,
                                                   const struct weir_host_profile *parsed);

/* Marks the programs in a record's "started", once those are installed too. */
void weir_host_record_link(const struct weir_host_profiles *profiles,
                           struct weir_host_profile *profile, const json_t *started);
