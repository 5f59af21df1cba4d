// SPDX-License-Identifier: GPL-2.0-only
#include "suricata/mismatch.h"

#include "core/log.h"
#include "core/text.h"
#include "suricata/engine/plugin.h"
#include "suricata/engine/report.h"
#include "suricata/engine/section.h"
#include "suricata/link/child.h"
#include "suricata/link/link.h"
#include "suricata/link/thread.h"

#include <dlfcn.h>
#include <getopt.h>
#include <string.h>

/* Suricata's own. The dash keeps getopt from reordering the arguments. */
#define SHORT_OPTIONS "-:c:TDhi:l:q:d:r:us:S:U:VF:vk:"

static int argument_count;
static char **arguments;

/* glibc passes these to a library's constructors. */
__attribute__((constructor)) static void keep_arguments(int argc, char **argv)
{
    argument_count = argc;
    arguments = argv;
}

static void *look_up(const char *name, const char *older_name)
{
    void *found = dlsym(RTLD_DEFAULT, name);

    return found ? found : dlsym(RTLD_DEFAULT, older_name);
}

static const char *setting(const char *name)
{
    int (*get)(const char *, const char **) = (__typeof__(get))look_up("SCConfGet", "ConfGet");
    const char *value = NULL;

    return get && get(name, &value) == 1 ? value : NULL;
}

/* False if that cannot be told, since a check must never touch live state. */
static bool is_live(void)
{
    int (*mode)(void) = (__typeof__(mode))look_up("SCRunmodeGet", "RunmodeGetCurrent");
    bool (*is_offline)(int) = (__typeof__(is_offline))dlsym(RTLD_DEFAULT, "IsRunModeOffline");

    return mode && is_offline && !is_offline(mode());
}

static const char *read_arguments(bool *forks)
{
    static const struct option none[] = {{0}};
    const char *config = weir_default_config;
    int place = optind;

    optind = 0;
    for (int option;
         (option = getopt_long(argument_count, arguments, SHORT_OPTIONS, none, NULL)) != -1;) {
        config = option == 'c' ? optarg : config;
        *forks |= option == 'D';
    }
    optind = place;
    return config;
}

static void take_path(const char *name, char path[PATH_MAX])
{
    if (setting(name))
        snprintf(path, PATH_MAX, "%s", setting(name));
}

static void read_settings(struct weir_settings *settings, const char *config)
{
    struct weir_error ignored; /* the daemon names what is wrong */

    weir_settings_read(settings, config, &ignored);
    weir_plugin.offload = weir_offload_settings_of(settings);
    /* These may come from --set. */
    take_path("weir.run-dir", settings->run_dir);
    take_path("weir.offload.report", weir_plugin.offload.report);
}

static void *supervise_daemon(void *unused)
{
    struct pollfd fds[WEIR_CHILD_FDS];

    while (weir_child_runs()) {
        weir_child_watch(fds);
        poll(fds, WEIR_CHILD_FDS, -1);
        weir_child_serve(fds);
    }
    return NULL;
}

static void start_daemon(void)
{
    static bool done;
    const char *landlock = setting("security.landlock.enabled");
    struct weir_error error;
    bool confined = false;
    pthread_t thread;

    if (done)
        return;
    done = true;
    weir_link_start_daemon(&weir_plugin.settings, weir_plugin.settings.config);
    /* Landlock would not bind a thread that starts this early. */
    if (!weir_child_runs() || (landlock && weir_parse_bool(landlock, &confined) && confined))
        return;
    if (weir_thread_start(&thread, "weir-link", supervise_daemon, &error) < 0)
        weir_log(WEIR_LOG_WARNING, "the daemon's messages are lost: %s", error.text);
    else
        pthread_detach(thread);
}

void weir_run_mismatched(const struct weir_error *reason)
{
    bool live = is_live(), forks = false;

    weir_plugin.mismatched = true;
    read_settings(&weir_plugin.settings, read_arguments(&forks));
    weir_disable_offload(reason, live);
    if (!live || !weir_settings_want_daemon(&weir_plugin.settings))
        return;
    weir_log(WEIR_LOG_WARNING,
             "until weir.so fits, the jails get no alerts from this Suricata, and "
             "weir's records go to weir.eve.filename");
    /* Only its parent learns how a process ended, so under -D it is started after the fork. */
    if (!forks || pthread_atfork(NULL, NULL, start_daemon))
        start_daemon();
}
