/* SPDX-License-Identifier: GPL-2.0-only */
/* The table of profiles: the kernel's own memory while the detector runs, a private copy else. */
#pragma once

#include "bpf/host/host.h"
#include "core/util.h"

#include <jansson.h>
#include <limits.h>

struct weir_host_profiles {
    struct weir_host_profile *items;
    uint32_t count; /* of slots that may be in use */
    uint32_t room;
    int slots_fd, free_fd; /* the kernel's index */
    json_t *index;         /* the private copy's */
};

static inline struct weir_host_profile *weir_host_next(const struct weir_host_profiles *profiles,
                                                       uint32_t slot)
{
    while (slot < profiles->count && !WEIR_READ(profiles->items[slot].used))
        slot++;
    return slot < profiles->count ? &profiles->items[slot] : NULL;
}

static inline uint32_t weir_host_slot(const struct weir_host_profiles *profiles,
                                      const struct weir_host_profile *profile)
{
    return profile - profiles->items;
}

#define WEIR_HOST_EACH(profile, profiles)                                                          \
    for (struct weir_host_profile *profile = weir_host_next(profiles, 0); profile;                 \
         profile = weir_host_next(profiles, weir_host_slot(profiles, profile) + 1))

int weir_host_profiles_private(struct weir_host_profiles *profiles, struct weir_error *error);
int weir_host_profiles_shared(struct weir_host_profiles *profiles, int map_fd, int slots_fd,
                              int free_fd, uint32_t room, struct weir_error *error);
void weir_host_profiles_close(struct weir_host_profiles *profiles);

struct weir_host_profile *weir_host_profiles_find(const struct weir_host_profiles *profiles,
                                                  const struct weir_host_key *key);

/* Finds the profile, or makes an empty one. NULL if the table is full. */
struct weir_host_profile *weir_host_profiles_add(struct weir_host_profiles *profiles,
                                                 const struct weir_host_key *key);

/* No task may have the profile. */
void weir_host_profiles_remove(struct weir_host_profiles *profiles,
                               struct weir_host_profile *profile);

/* Forgets all that the profile has learned. */
void weir_host_profile_reset(struct weir_host_profile *profile, uint32_t window);

static inline bool weir_host_has_started(const struct weir_host_profile *profile, uint32_t slot)
{
    return profile->started[slot / 64] >> slot % 64 & 1;
}

/* The paths under which a program may have a profile: the kernel follows the symbolic links to a
 * binary, but not those to a script. */
struct weir_host_spellings {
    char written[PATH_MAX], real[PATH_MAX];
};

/* A name without a slash is looked for in PATH, then in the current folder. */
int weir_host_spell(struct weir_host_spellings *spellings, const char *name,
                    struct weir_error *error);

/* Whether its file is known not to exist, which for one in a container is never known. */
bool weir_host_is_gone(const struct weir_host_profile *profile);

/* 0 if there is no such file. */
uint64_t weir_host_file_version(const char *path);
