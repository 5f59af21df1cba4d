// SPDX-License-Identifier: GPL-2.0-only
/* A build's entry point, for the loader or for Suricata itself. It may run in a Suricata that it
 * was not built for, so it includes none of its headers, and all its symbols are linked weakly. */
#include "suricata/engine/hooks.h"
#include "suricata/engine/layout.h"
#include "suricata/engine/plugin.h"
#include "suricata/fit.h"
#include "suricata/mismatch.h"

#include "core/log.h"

#include <dlfcn.h>
#include <stdio.h>

/* weir-rebuild finds a build's versions by the messages that end in this. */
#define REBUILD "run weir-rebuild, or in a checkout make"

static void log_to_suricata(enum weir_log_level level, const char *line)
{
    weir_suricata_log *log = (weir_suricata_log *)dlsym(RTLD_DEFAULT, "SCLog");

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
    const char *running = weir_running_version();
    size_t len = strcspn(running, " ");

    if (len != strlen(WEIR_SURICATA_VERSION) || strncmp(running, WEIR_SURICATA_VERSION, len) != 0)
        return weir_fail(error, EINVAL,
                         "this weir.so was built for Suricata " WEIR_SURICATA_VERSION
                         ", not %.*s; " REBUILD,
                         (int)len, running);

    int result = check_package(error);

    return result < 0 ? result : weir_check_layout(error);
}

enum weir_fit weir_build_fit(void)
{
    struct weir_error ignored;
    char installed[128];

    if (check_suricata(&ignored) < 0)
        return WEIR_FIT_NONE;
    if (!*WEIR_SURICATA_PACKAGE)
        return WEIR_FIT_SOURCE;
    read_package_version(installed, sizeof(installed));
    return *installed ? WEIR_FIT_PACKAGE : WEIR_FIT_UNKNOWN_PACKAGE;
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

void *SCPluginRegister(void)
{
    return weir_plugin_record(WEIR_SURICATA_VERSION, init);
}
