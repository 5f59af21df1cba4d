// SPDX-License-Identifier: GPL-2.0-only
#include "cli/cli.h"
#include "core/log.h"
#include "worker/worker.h"

#include <getopt.h>
#include <stdio.h>
#include <string.h>

static const struct weir_subcommand commands[] = {
    {"status", weir_command_status, "show what runs, what it saved, and why something is off"},
    {"top", weir_command_python, "watch the offload, jails, bans and anomalies live"},
    {"metrics", weir_command_python, "print Prometheus metrics, or keep a file of them fresh"},
    {"doctor", weir_command_doctor, "check the machine and the settings, and say what to mend"},
    {"run", weir_command_run, "run the daemon: jails, bans and the host detector"},
    {"reload", weir_command_reload, "make the daemon read its settings again"},
    {"ban", weir_command_ban, "add, remove, list and check bans"},
    {"jail", weir_command_jail, "try a jail on a log"},
    {"log", weir_command_log, "send log messages to the jails, or read along"},
    {"host", weir_command_host, "show and steer the host detector"},
    {"seccomp", weir_command_seccomp, "explain seccomp filters, and export them from profiles"},
    {"import", weir_command_python, "convert Snort's rules or fail2ban's jails"},
    {"offload", weir_command_offload, "pause and resume the offload"},
    {"verify", weir_command_python, "compare Suricata with and without weir on a capture"},
    {"explain", weir_command_python, "name the rules and settings that hold the offload back"},
};

static int usage(FILE *out, int status)
{
    fputs("Usage: weir [-c FILE] [COMMAND [OPTION...]]\n\nCommands (status, if none is given):\n",
          out);
    for (size_t i = 0; i < WEIR_COUNT(commands); i++)
        fprintf(out, "  %-9s %s\n", commands[i].name, commands[i].summary);
    fputs("\nOptions:\n"
          "  -c FILE   weir.yaml, or a suricata.yaml\n"
          "  --help    after a command, describes that command\n"
          "  --version\n",
          out);
    return status;
}

int main(int argc, char **argv)
{
    static const struct option options[] = {
        {"help", no_argument, NULL, 'h'},
        {"version", no_argument, NULL, 'V'},
        {0},
    };
    char *bare[] = {"status", NULL};
    const char *config = NULL;

    for (int option; (option = getopt_long(argc, argv, "+c:hV", options, NULL)) != -1;) {
        if (option == 'V')
            return puts("weir " WEIR_VERSION) < 0;
        if (option != 'c')
            return option == 'h' ? usage(stdout, WEIR_EXIT_DONE) : usage(stderr, WEIR_EXIT_USAGE);
        config = optarg;
    }
    argv = optind < argc ? argv + optind : bare;
    argc = optind < argc ? argc - optind : 1;
    optind = 0;
    if (!strcmp(argv[0], "jail-worker"))
        return weir_jail_worker_main();
    if (!strcmp(argv[0], "peek"))
        return weir_command_peek(config, argc, argv);
    for (size_t i = 0; i < WEIR_COUNT(commands); i++) {
        if (!strcmp(argv[0], commands[i].name))
            return commands[i].run(config, argc, argv);
    }
    weir_log(WEIR_LOG_WARNING, "\"%s\" is not a command", argv[0]);
    return usage(stderr, WEIR_EXIT_USAGE);
}
