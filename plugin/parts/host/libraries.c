// SPDX-License-Identifier: GPL-2.0-only
#include "parts/host/libraries.h"

#include "parts/host/profiles.h"

#include <libgen.h>
#include <string.h>

#define LIBRARIES_MAX 512

static json_t *version_of(const char *path)
{
    uint64_t version = weir_host_file_version(path);

    return version ? json_sprintf("%016llx", (unsigned long long)version) : json_null();
}

/* A change returns the profile to training, so the program must not be able to make one by loading
 * a file of its own, nor do so by accident with a temporary one. */
static bool is_installed(const char *path)
{
    WEIR_FREE char *copy = strdup(path);
    struct stat file, folder;

    return copy && strstr(strrchr(path, '/'), ".so") && stat(path, &file) == 0 &&
           stat(dirname(copy), &folder) == 0 && !file.st_uid && !folder.st_uid &&
           !((file.st_mode | folder.st_mode) & (S_IWGRP | S_IWOTH));
}

bool weir_host_libraries_find(json_t *libraries, pid_t pid)
{
    char name[64], rights[8];
    WEIR_FREE char *line = NULL;
    size_t room = 0, before = json_object_size(libraries);

    snprintf(name, sizeof(name), "/proc/%d/maps", pid);

    WEIR_FCLOSE FILE *maps = fopen(name, "re");

    while (maps && json_object_size(libraries) < LIBRARIES_MAX && getline(&line, &room, maps) > 0) {
        char *path = strchr(line, '/');

        line[strcspn(line, "\n")] = '\0';
        if (path && sscanf(line, "%*s %7s", rights) == 1 && strchr(rights, 'x') &&
            !json_object_get(libraries, path) && is_installed(path))
            json_object_set_new(libraries, path, version_of(path));
    }
    return json_object_size(libraries) > before;
}

bool weir_host_libraries_changed(json_t *libraries, json_t *versions)
{
    bool changed = false;

    for (void *at = json_object_iter(libraries), *next; at; at = next) {
        const char *path = json_object_iter_key(at);

        next = json_object_iter_next(libraries, at);
        if (!json_object_get(versions, path))
            json_object_set_new(versions, path, version_of(path));

        json_t *version = json_object_get(versions, path);

        changed |= version && !json_equal(json_object_iter_value(at), version);
        if (json_is_null(version))
            json_object_del(libraries, path);
        else if (version)
            json_object_set(libraries, path, version);
    }
    return changed;
}
