// SPDX-License-Identifier: GPL-2.0-only
/* What the commands share. */
#include "cli/cli.h"
#include "core/log.h"

#include <getopt.h>
#include <string.h>

static const struct option only_help[] = {{"help", no_argument, NULL, 'h'}, {0}};

int weir_cli_settings(struct weir_settings *settings, const char *config)
{
    struct weir_error error;
    int result = weir_settings_read(settings, config, &error);
    int faults = weir_settings_warn(settings, NULL);

    if (result < 0)
        weir_cli_fail(&error);
    return result < 0 ? result : faults;
}

static int list_table(const struct weir_subcommand *table, size_t count, const char *name,
                      bool asked)
{
    FILE *out = asked ? stdout : stderr;

    fprintf(out, "Usage: weir %s COMMAND [OPTION...]\n\nCommands, each with --help:\n", name);
    for (size_t i = 0; i < count; i++)
        fprintf(out, "  %-10s %s\n", table[i].name, table[i].summary);
    return asked ? WEIR_EXIT_DONE : WEIR_EXIT_USAGE;
}

int weir_cli_dispatch(const struct weir_subcommand *table, size_t count, const char *config,
                      int argc, char **argv)
{
    int option;

    while ((option = getopt_long(argc, argv, "+c:h", only_help, NULL)) == 'c')
        config = optarg;

    int at = optind;

    if (option != -1 || at == argc)
        return list_table(table, count, argv[0], option == 'h');
    optind = 0;
    for (size_t i = 0; i < count; i++) {
        if (!strcmp(argv[at], table[i].name))
            return table[i].run(config, argc - at, argv + at);
    }
    weir_log(WEIR_LOG_WARNING, "\"%s %s\" is not a command", argv[0], argv[at]);
    return list_table(table, count, argv[0], false);
}

int weir_cli_only_config(const char **config, const char *help, int argc, char **argv)
{
    int option;

    while ((option = getopt_long(argc, argv, "c:h", only_help, NULL)) == 'c')
        *config = optarg;
    return option != -1 || optind < argc ? weir_cli_usage(help, option == 'h') : -1;
}

int weir_cli_usage(const char *help, bool asked)
{
    fputs(help, asked ? stdout : stderr);
    return asked ? WEIR_EXIT_DONE : WEIR_EXIT_USAGE;
}

int weir_cli_fail(const struct weir_error *error)
{
    weir_log(WEIR_LOG_WARNING, "%s", error->text);
    return WEIR_EXIT_FAILED;
}

void weir_print_line(const char *format, ...)
{
    char line[WEIR_LINE_SIZE];
    va_list args;

    va_start(args, format);
    weir_format_line(line, format, args);
    va_end(args);
    puts(line);
}

void weir_print_json(const json_t *value)
{
    if (json_dumpf(value, stdout, JSON_COMPACT | JSON_ENSURE_ASCII | JSON_REAL_PRECISION(15)) == 0)
        putchar('\n');
}
