// SPDX-License-Identifier: GPL-2.0-only
/* The installed weir.so. It hands over to the best of the builds in the folder beside it, which are
 * named VERSION_ANYTHING.so. If none fits, it takes the nearest, which then stands aside. */
#include "suricata/fit.h"

#include <dirent.h>
#include <libgen.h>
#include <limits.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#define FOLDER "builds"
/* Above the length of any name. */
#define FITS (NAME_MAX + 1)

static void warn(const char *what, const char *detail)
{
    weir_suricata_log *log = (weir_suricata_log *)dlsym(RTLD_DEFAULT, "SCLog");

    if (log)
        log(SURICATA_LOG_WARNING, __FILE__, __func__, __LINE__, "weir", "%s %s", what, detail);
    else
        fprintf(stderr, "weir: %s %s\n", what, detail);
}

static int is_build(const struct dirent *entry)
{
    const char *suffix = strrchr(entry->d_name, '.');

    return entry->d_name[0] != '.' && suffix && strcmp(suffix, ".so") == 0;
}

/* Builds are never unloaded, so only those that may be used are opened. */
static void *open_symbol(const char *folder, const char *name, const char *symbol)
{
    char path[PATH_MAX + sizeof("/" FOLDER "/") + NAME_MAX];

    snprintf(path, sizeof(path), "%s/" FOLDER "/%s", folder, name);

    void *build = dlopen(path, RTLD_NOW | RTLD_LOCAL);
    void *found = build ? dlsym(build, symbol) : NULL;

    if (!found)
        warn("cannot use a build of the plugin:", dlerror());
    return found;
}

/* Negative if the build cannot be opened. */
static int rank(const char *folder, const char *name)
{
    const char *running = weir_running_version();
    int shared = 0;

    while (name[shared] && name[shared] == running[shared])
        shared++;
    if (name[shared] != '_' || (running[shared] != ' ' && running[shared] != '\0'))
        return shared;

    enum weir_fit (*fit)(void) = (__typeof__(fit))open_symbol(folder, name, "weir_build_fit");

    return fit ? FITS + (int)fit() : -1;
}

static void do_nothing(void)
{
}

static void *register_best(const char *folder)
{
    char path[PATH_MAX + sizeof("/" FOLDER)];
    struct dirent **builds = NULL;
    void *(*entry)(void) = NULL;
    const char *best = NULL;

    snprintf(path, sizeof(path), "%s/" FOLDER, folder);

    int count = scandir(path, &builds, is_build, versionsort);

    for (int i = 0, highest = -1; i < count; i++) {
        int own = rank(folder, builds[i]->d_name);

        if (own > highest) {
            highest = own;
            best = builds[i]->d_name;
        }
    }
    if (best)
        entry = (__typeof__(entry))open_symbol(folder, best, "SCPluginRegister");
    if (!entry)
        warn("Suricata runs without weir; run weir-rebuild. There is no usable build in", path);
    for (int i = 0; i < count; i++)
        free(builds[i]);
    free((void *)builds);
    return entry ? entry() : weir_plugin_record("none", do_nothing);
}

void *SCPluginRegister(void)
{
    char self[PATH_MAX];
    Dl_info loaded;

    if (dladdr((const void *)register_best, &loaded) && realpath(loaded.dli_fname, self))
        return register_best(dirname(self));
    warn("Suricata runs without weir:", "cannot tell where weir.so is");
    return weir_plugin_record("none", do_nothing);
}
