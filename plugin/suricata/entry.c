// SPDX-License-Identifier: GPL-2.0-only
/* The entry point. It may run in a Suricata that the plugin was not built for, so it includes
 * none of its headers, and all of Suricata's symbols are linked weakly. */
#include "suricata/engine/hooks.h"
#include "suricata/engine/layout.h"
#include "suricata/engine/plugin.h"
#include "suricata/mismatch.h"

#include "core/log.h"

#include <dlfcn.h>
#include <stdio.h>

#define SURICATA_LOG_WARNING 2
#define DESCRIPTION "the weir project"
/* weir-rebuild finds the versions in weir.so by the messages that end in this. */
#define REBUILD "run weir-rebuild, or in a checkout make"

static const char *running_version(void)
{
    const char *(*get)(void) = (const char *(*)(void))dlsym(RTLD_DEFAULT, "GetProgramVersion");

    return get ? get() : "0.0";
}

static void log_to_suricata(enum weir_log_level level, const char *line)
{
    void (*log)(int, const char *, const char *, int, const char *, const char *, ...) =
        (__typeof__(log))dlsym(RTLD_DEFAULT, "SCLog");

    if (log)
        log(SURICATA_LOG_WARNING + (int)level, __FILE__, __func__, __LINE__, "weir", "%s", line);
    else
        fprintf(stderr, "weir: %s\n", line);
}

/* The version of Debian's source package, or "" if this Suricata is not known to come from it. */
static void read_package_version(char *version, int size)
{
    WEIR_FREE char *self = realpath("/proc/self/exe", NULL);
    FILE *query = NULL;

    if (self && !strcmp(self, "/usr/bin/suricata"))
        /* NOLINTNEXTLINE(cert-env33-c): the command is constant */
        query = popen("/usr/bin/dpkg-query -Wf '${source:Version}' suricata 2>/dev/null", "re");
    if (!query || !fgets(version, size, query))
        *version = '\0';
    if (query)
        pclose(query);
}

/* Debian's security fixes keep Suricata's version, but may change its structures. */
static int check_package(struct weir_error *error)
{
    char installed[128] = "";

    if (*WEIR_SURICATA_PACKAGE)
        read_package_version(installed, sizeof(installed));
    if (*installed && strcmp(installed, WEIR_SURICATA_PACKAGE) != 0)
        return weir_fail(error, EINVAL,
                         "this weir.so was built for the package suricata " WEIR_SURICATA_PACKAGE
                         ", not %s; " REBUILD,
                         installed);
    return 0;
}

static int check_suricata(struct weir_error *error)
{
    const char *running = running_version();
    size_t len = strcspn(running, " ");

    if (len != strlen(WEIR_SURICATA_VERSION) || strncmp(running, WEIR_SURICATA_VERSION, len) != 0)
        return weir_fail(error, EINVAL,
                         "this weir.so was built for Suricata " WEIR_SURICATA_VERSION
                         ", not %.*s; " REBUILD,
                         (int)len, running);

    int result = check_package(error);

    return result < 0 ? result : weir_check_layout(error);
}

static void init(void)
{
    static bool done; /* the plugin may be listed twice */
    struct weir_error error;

    if (done)
        return;
    done = true;
    weir_log_to(log_to_suricata);
    weir_settings_init(&weir_plugin.settings);
    if (check_suricata(&error) == 0)
        weir_register();
    else
        weir_run_mismatched(&error);
}

__attribute__((visibility("default"))) void *SCPluginRegister(void);

/* The record has one layout in Suricata 7, and another from 8 on. */
void *SCPluginRegister(void)
{
    static struct {
        const char *name, *license, *author;
        void (*init)(void);
    } record7 = {"weir", "GPL-2.0-only", DESCRIPTION, init};
    static struct {
        uint64_t api;
        const char *built_for, *name, *version, *license, *author;
        void (*init)(void);
    } record8 = {0, WEIR_SURICATA_VERSION, "weir", WEIR_VERSION, "GPL-2.0-only", DESCRIPTION, init};
    char *rest;
    unsigned long major = strtoul(running_version(), &rest, 10);

    if (major < 8)
        return &record7;
    record8.api = major << 8 | strtoul(rest + 1, NULL, 10);
    return &record8;
}
