// SPDX-License-Identifier: GPL-2.0-only
#include "cli/cli.h"
#include "core/log.h"

#include <getopt.h>
#include <stdio.h>
#include <string.h>

static const struct {
    const char *name;
    weir_command *run;
    const char *summary;
} commands[] = {
    {"status", weir_command_status, "show what runs, what it saved, and why something is off"},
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

int weir_cli_settings(struct weir_settings *settings, const char *config)
{
    static const char *const defaults[] = {"/etc/suricata/suricata.yaml", WEIR_SETTINGS_FILE};
    struct weir_error error;
    int result = 0;

    weir_settings_init(settings);
    if (config)
        result = weir_settings_read(settings, config, &error);
    for (size_t i = 0; !config && !result && !settings->given && i < WEIR_COUNT(defaults); i++) {
        if (access(defaults[i], R_OK) == 0)
            result = weir_settings_read(settings, defaults[i], &error);
    }
    if (result < 0)
        weir_log(WEIR_LOG_WARNING, "%s", error.text);
    return result;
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
    for (size_t i = 0; i < WEIR_COUNT(commands); i++) {
        if (!strcmp(argv[0], commands[i].name))
            return commands[i].run(config, argc, argv);
    }
    weir_log(WEIR_LOG_WARNING, "\"%s\" is not a command", argv[0]);
    return usage(stderr, WEIR_EXIT_USAGE);
}
