/* SPDX-License-Identifier: GPL-2.0-only */
/* The recent alerts, which `weir host alerts` lists and `weir host accept` picks from. A new fact
 * is kept here and not in its profile, so that an attack cannot fill that. */
#pragma once

#include "parts/host/profiles.h"

#define WEIR_HOST_RECENT 1000

struct weir_host_recent {
    json_t *entries; /* by id, the latest last; docs/internals/formats.md has their fields */
    bool unsaved;
    bool has_new_fact; /* which is worth a save of its own */
};

/* An entry, read. */
struct weir_host_recent_alert {
    struct weir_host_profile *profile; /* NULL if it is gone */
    struct weir_host_fact fact;        /* of no kind for an alert about pairs */
    const json_t *pairs;               /* NULL unless they are known */
    int64_t first;                     /* Unix time */
    bool accepted, dismissed;
};

/* Adds its id to the alert's fields. The same fact, or the same pairs, of the same program always
 * have the same id. Either may be NULL. Takes the reference to pairs. */
void weir_host_recent_add(struct weir_host_recent *recent, const struct weir_host_key *key,
                          const struct weir_host_fact *fact, json_t *pairs, json_t *fields);

struct weir_host_recent_alert weir_host_recent_read(const struct weir_host_profiles *profiles,
                                                    const json_t *entry);
json_t *weir_host_recent_view(const struct weir_host_profiles *profiles, const json_t *entry);

/* The profile's alerts stay listed, but only their ids will accept them. */
void weir_host_recent_dismiss(struct weir_host_recent *recent, const struct weir_host_key *key);
