// SPDX-License-Identifier: GPL-2.0-only
#include "parts/host/profiles.h"

#include "parts/host/facts.h"
#include "parts/host/store.h"

#include <bpf/bpf.h>
#include <stdio.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/stat.h>

const char *weir_host_state_name(enum weir_host_state state)
{
    static const char *const names[] = {"training", "frozen", "normal"};

    return names[state];
}

static int map_items(struct weir_host_profiles *profiles, int flags, int fd,
                     struct weir_error *error)
{
    void *items =
        mmap(NULL, profiles->room * sizeof(*profiles->items), PROT_READ | PROT_WRITE, flags, fd, 0);

    if (items == MAP_FAILED)
        return weir_fail_errno(error, "cannot map the profiles");
    profiles->items = items;
    return 0;
}

int weir_host_profiles_private(struct weir_host_profiles *profiles, struct weir_error *error)
{
    *profiles = (struct weir_host_profiles){.room = WEIR_HOST_PROFILES, .index = json_object()};
    if (!profiles->index)
        return weir_fail(error, ENOMEM, "out of memory");
    return map_items(profiles, MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, error);
}

int weir_host_profiles_shared(struct weir_host_profiles *profiles, int map_fd, int slots_fd,
                              int free_fd, uint32_t room, struct weir_error *error)
{
    *profiles = (struct weir_host_profiles){.room = room, .slots_fd = slots_fd, .free_fd = free_fd};
    if (map_items(profiles, MAP_SHARED, map_fd, error) < 0)
        return -ENOMEM;
    profiles->count = room;
    for (uint32_t slot = 0; slot < room; slot++) {
        if (bpf_map_update_elem(free_fd, NULL, &slot, BPF_ANY) < 0)
            return weir_fail_errno(error, "cannot fill the list of free profiles");
    }
    return 0;
}

void weir_host_profiles_close(struct weir_host_profiles *profiles)
{
    if (profiles->items)
        munmap(profiles->items, profiles->room * sizeof(*profiles->items));
    json_decref(profiles->index);
    *profiles = (struct weir_host_profiles){0};
}

struct weir_host_profile *weir_host_profiles_find(const struct weir_host_profiles *profiles,
                                                  const struct weir_host_key *key)
{
    const json_t *entry;
    uint32_t slot;

    if (!profiles->index)
        return bpf_map_lookup_elem(profiles->slots_fd, key, &slot) ? NULL : &profiles->items[slot];
    entry = json_object_getn(profiles->index, (const char *)key, sizeof(*key));
    return entry ? &profiles->items[json_integer_value(entry)] : NULL;
}

/* The kernel may claim the same key at the same time; the index says who was first. */
static void claim_slot(struct weir_host_profiles *profiles, const struct weir_host_key *key)
{
    uint32_t slot;

    if (profiles->index) {
        if (profiles->count < profiles->room)
            json_object_setn_new_nocheck(profiles->index, (const char *)key, sizeof(*key),
                                         json_integer(profiles->count++));
    } else if (bpf_map_lookup_and_delete_elem(profiles->free_fd, NULL, &slot) == 0 &&
               bpf_map_update_elem(profiles->slots_fd, key, &slot, BPF_NOEXIST) < 0) {
        bpf_map_update_elem(profiles->free_fd, NULL, &slot, BPF_ANY);
    }
}

struct weir_host_profile *weir_host_profiles_add(struct weir_host_profiles *profiles,
                                                 const struct weir_host_key *key)
{
    struct weir_host_profile *profile = weir_host_profiles_find(profiles, key);

    if (profile)
        return profile;
    claim_slot(profiles, key);
    profile = weir_host_profiles_find(profiles, key);
    if (profile) {
        profile->key = *key;
        profile->used = 1;
    }
    return profile;
}

void weir_host_profiles_remove(struct weir_host_profiles *profiles,
                               struct weir_host_profile *profile)
{
    uint32_t slot = weir_host_slot(profiles, profile);

    if (profiles->index)
        json_object_deln(profiles->index, (const char *)&profile->key, sizeof(profile->key));
    else
        bpf_map_delete_elem(profiles->slots_fd, &profile->key);
    WEIR_HOST_EACH (parent, profiles) {
        if (weir_host_has_started(parent, slot)) {
            __sync_fetch_and_and(&parent->started[slot / 64], ~(1ULL << slot % 64));
            parent->started_unknown = 1;
        }
    }
    memset(profile, 0, sizeof(*profile));
    if (!profiles->index)
        bpf_map_update_elem(profiles->free_fd, NULL, &slot, BPF_ANY);
}

/* With no span, running tasks make no pairs while the ids change under them. */
void weir_host_profile_reset(struct weir_host_profile *profile, uint32_t window)
{
    WEIR_WRITE(profile->state, WEIR_HOST_TRAINING);
    WEIR_WRITE(profile->span, 0);
    __sync_fetch_and_add(&profile->epoch, 1);
    profile->calls = profile->train_count = profile->modified_at = profile->frozen_at = 0;
    profile->starts = profile->anomalies = 0;
    profile->strays = profile->ids = profile->learned = profile->started_unknown = 0;
    __sync_synchronize();
    memset(profile->words, 0, sizeof(profile->words));
    memset(profile->started, 0, sizeof(profile->started));
    weir_host_facts_clear(&profile->facts);
    __sync_fetch_and_add(&profile->epoch, 1);
    WEIR_WRITE(profile->span, (1U << (window - 1)) - 1);
}

/* Adds to an absolute path in the way of the kernel's program, by the letters alone. */
static bool join(char path[PATH_MAX], const char *rest)
{
    size_t length = strlen(path), size;

    for (; *(rest += strspn(rest, "/")); rest += size) {
        size = strcspn(rest, "/");
        if (size == 2 && !strncmp(rest, "..", 2)) {
            length = length ? strrchr(path, '/') - path : 0;
        } else if (size != 1 || *rest != '.') {
            if (length + size + 2 > PATH_MAX)
                return false;
            length += sprintf(path + length, "/%.*s", (int)size, rest);
        }
        path[length] = '\0';
    }
    return true;
}

static bool make_absolute(char path[PATH_MAX], const char *folder, const char *name)
{
    WEIR_FREE char *here = *folder == '/' ? strdup("") : realpath(".", NULL);

    path[0] = '\0';
    return here && join(path, here) && join(path, folder) && join(path, name);
}

static bool search_path(char path[PATH_MAX], const char *name)
{
    const char *folders = getenv("PATH");
    WEIR_FREE char *copy = strdup(folders ? folders : "");
    struct stat file;

    for (char *rest = copy, *folder; (folder = strsep(&rest, ":"));) {
        if (make_absolute(path, folder, name) && !stat(path, &file) && S_ISREG(file.st_mode) &&
            !access(path, X_OK))
            return true;
    }
    return false;
}

int weir_host_spell(struct weir_host_spellings *spellings, const char *name,
                    struct weir_error *error)
{
    bool found = !strchr(name, '/') && search_path(spellings->written, name);

    if (!found && !make_absolute(spellings->written, name, ""))
        return weir_fail(error, ENAMETOOLONG, "cannot make %.200s an absolute path", name);
    if (!realpath(spellings->written, spellings->real))
        memcpy(spellings->real, spellings->written, PATH_MAX);
    return 0;
}

bool weir_host_is_gone(const struct weir_host_profile *profile)
{
    return !profile->key.image && access(profile->key.path, F_OK) < 0 &&
           (errno == ENOENT || errno == ENOTDIR);
}

uint64_t weir_host_file_version(const char *path)
{
    struct stat file;

    if (stat(path, &file) < 0)
        return 0;
    return weir_host_version(file.st_size, file.st_mtim.tv_sec, file.st_mtim.tv_nsec);
}
