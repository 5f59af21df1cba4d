// SPDX-License-Identifier: GPL-2.0-only
#include "cli/cli.h"
#include "core/control.h"
#include "core/text.h"
#include "daemon/daemon.h"
#include "daemon/respawn.h"

#include <fcntl.h>

static const char run_help[] =
    "Usage: weir run [-c FILE] [--check] [--lifeline FD]\n\n"
    "Runs the bans, jails, host detector and fleet link that the settings turn on, in the\n"
    "foreground. SIGHUP reloads the settings and reopens the EVE file.\n\n"
    "  -c FILE        weir.yaml, or a suricata.yaml\n"
    "  --check        only check the settings\n"
    "  --lifeline FD  reload at each byte from this pipe, end with it, and start again\n"
    "                 after a crash\n";

static const char reload_help[] =
    "Usage: weir reload [-c FILE]\n\n"
    "Makes the daemon read its settings again, and waits for it. If they are wrong, it says why\n"
    "and keeps the old ones.\n\n"
    "  -c FILE   the weir.yaml or suricata.yaml that names run-dir\n";

int weir_command_run(const char *config, int argc, char **argv)
{
    WEIR_SETTINGS(settings);
    struct weir_error error;
    int64_t lifeline = -1;
    bool check = false;
    const struct weir_option options[] = {
        {"check", .flag = &check},
        {"lifeline", .number = &lifeline, .max = INT_MAX},
        {0},
    };
    int status =
        weir_cli_parse(&(struct weir_syntax){run_help, .options = options}, &config, argc, argv);

    if (status >= 0)
        return status;
    if (lifeline >= 0 && fcntl((int)lifeline, F_SETFD, FD_CLOEXEC) < 0)
        return weir_cli_usage(run_help, false);
    if (lifeline >= 0 && !check && (status = weir_respawn((int)lifeline)) >= 0)
        return status;

    int faults = weir_cli_settings(&settings, config);

    if (faults < 0)
        return WEIR_EXIT_FAILED;
    if (check)
        return faults + weir_daemon_check(&settings) ? WEIR_EXIT_FAILED : WEIR_EXIT_DONE;
    return weir_daemon_run(&settings, (int)lifeline, &error) < 0 ? weir_cli_fail(&error)
                                                                 : WEIR_EXIT_DONE;
}

int weir_command_reload(const char *config, int argc, char **argv)
{
    WEIR_SETTINGS(settings);
    struct weir_error error;
    int status = weir_cli_parse(&(struct weir_syntax){.help = reload_help}, &config, argc, argv);

    if (status >= 0)
        return status;
    if (weir_cli_settings(&settings, config) < 0)
        return WEIR_EXIT_FAILED;

    json_auto_t *answer = weir_control_call(settings.run_dir, "reload", json_object(), &error);

    return answer ? WEIR_EXIT_DONE : weir_cli_fail(&error);
}
