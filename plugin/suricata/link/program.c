// SPDX-License-Identifier: GPL-2.0-only
#include "suricata/link/program.h"

#include <dlfcn.h>
#include <libgen.h>
#include <stdio.h>
#include <string.h>
#include <sys/stat.h>

/* Whoever owns weir.so or a folder above it can already have Suricata run any code. */
static bool is_trusted(uid_t user, const char *plugin)
{
    char copy[PATH_MAX];
    struct stat info;

    snprintf(copy, sizeof(copy), "%s", plugin);
    for (char *at = copy; strcmp(at, "/") != 0; at = dirname(at)) {
        if (lstat(at, &info) == 0 && info.st_uid == user)
            return true;
    }
    return user == 0 || user == geteuid();
}

static int check_entry(const char *path, const char *plugin, bool may_be_sticky,
                       struct weir_error *error)
{
    struct stat info;

    if (lstat(path, &info) < 0)
        return weir_fail_errno(error, "%s", path);
    if (!is_trusted(info.st_uid, plugin))
        return weir_fail(error, EPERM, "%s belongs to user %u; give it to root", path, info.st_uid);
    if ((info.st_mode & (S_IWGRP | S_IWOTH)) && !(may_be_sticky && (info.st_mode & S_ISVTX)))
        return weir_fail(error, EPERM, "others may write to %s; use chmod go-w", path);
    return 0;
}

/* Checks what the name leads to, and each folder above that. In a sticky folder others cannot
 * replace an entry, but can add one, so only folders further up may be sticky. */
static int check_path(const char *name, char path[PATH_MAX], const char *plugin,
                      struct weir_error *error)
{
    char copy[PATH_MAX];

    if (!realpath(name, path))
        return weir_fail_errno(error, "%s", name);
    snprintf(copy, sizeof(copy), "%s", path);

    int result = check_entry(path, plugin, false, error);

    for (char *above = copy; !result && strcmp(above, "/") != 0;) {
        above = dirname(above);
        result = check_entry(above, plugin, true, error);
    }
    return result;
}

/* Fails with ENOENT if the folder has no such program. */
static int try_folder(const char *folder, char path[PATH_MAX], const char *plugin,
                      struct weir_error *error)
{
    char name[PATH_MAX + sizeof("/weir")];
    struct stat info;

    snprintf(name, sizeof(name), "%s/weir", folder);
    if (stat(name, &info) < 0 || !S_ISREG(info.st_mode))
        return -ENOENT;

    /* The folder too, since the name may be a link that another user has put there. */
    int result = check_path(folder, path, plugin, error);

    return result < 0 ? result : check_path(name, path, plugin, error);
}

int weir_program_find(char path[PATH_MAX], struct weir_error *error)
{
    char plugin[PATH_MAX], copy[PATH_MAX], above[PATH_MAX + sizeof("/..")];
    Dl_info loaded;

    if (!dladdr((const void *)weir_program_find, &loaded) || !realpath(loaded.dli_fname, plugin))
        return weir_fail_errno(error, "cannot tell where weir.so is");

    const char *beside = dirname(memcpy(copy, plugin, PATH_MAX));
    const char *const folders[] = {beside,           above,       "/usr/local/sbin",
                                   "/usr/local/bin", "/usr/sbin", "/usr/bin"};

    snprintf(above, sizeof(above), "%s/..", beside);
    for (size_t i = 0; i < WEIR_COUNT(folders); i++) {
        int result = try_folder(folders[i], path, plugin, error);

        if (result != -ENOENT)
            return result;
    }
    return weir_fail(error, ENOENT,
                     "there is no program `weir` in %s, in the folder above, or in the sbin and "
                     "bin of /usr/local and /usr",
                     beside);
}
