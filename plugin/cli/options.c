// SPDX-License-Identifier: GPL-2.0-only
#include "cli/options.h"

#include "core/log.h"
#include "core/text.h"

#include <getopt.h>
#include <string.h>

#define OPTIONS_MAX 32
#define FIRST_LONG 256 /* getopt_long() returns this plus the index for a long option */

struct getopt_tables {
    const struct weir_option *options[OPTIONS_MAX];
    size_t count;
    struct option longs[OPTIONS_MAX + 1];
    char shorts[2 * OPTIONS_MAX + 2];
};

static bool has_word(const char *words, const char *word)
{
    for (const char *at = words; (at = strstr(at, word)); at++) {
        if ((at == words || at[-1] == ' ') && strcspn(at, " ") == strlen(word))
            return true;
    }
    return false;
}

static void add_option(struct getopt_tables *parser, const struct weir_option *option)
{
    char *end = strchr(parser->shorts, '\0');
    struct option *entry = parser->longs;

    if (parser->count == OPTIONS_MAX)
        abort();
    if (option->letter) {
        end[0] = option->letter;
        end[1] = option->flag ? '\0' : ':';
    }
    while (entry->name)
        entry++;
    if (option->name[1])
        *entry = (struct option){option->name, option->flag ? no_argument : required_argument, NULL,
                                 FIRST_LONG + (int)parser->count};
    parser->options[parser->count++] = option;
}

static int take_option(const struct getopt_tables *parser, int found, void *data,
                       struct weir_error *error)
{
    for (size_t i = 0; i < parser->count; i++) {
        const struct weir_option *option = parser->options[i];

        if (found != option->letter && found != FIRST_LONG + (int)i)
            continue;
        if (option->read)
            return option->read(data, optarg, error);
        if (option->number)
            return weir_parse_number(optarg, option->min, option->max, option->number) ? 0
                                                                                       : -EINVAL;
        if (option->text)
            *option->text = optarg;
        if (option->flag)
            *option->flag = true;
        return 0;
    }
    return -EINVAL;
}

int weir_cli_parse(const struct weir_syntax *syntax, const char **config, int argc, char **argv)
{
    struct getopt_tables parser = {.shorts = {syntax->operands == WEIR_OPERANDS_LAST ? '+' : '\0'}};
    struct weir_error error = {0};
    bool asked = false;
    const struct weir_option common[] = {{"c", 'c', .text = config}, {"help", 'h', .flag = &asked}};

    add_option(&parser, &common[0]);
    add_option(&parser, &common[1]);
    for (const struct weir_option *option = syntax->options; option && option->name; option++) {
        if (!syntax->only || has_word(syntax->only, option->name))
            add_option(&parser, option);
    }
    optind = 0;
    for (int found; (found = getopt_long(argc, argv, parser.shorts, parser.longs, NULL)) != -1;) {
        if (take_option(&parser, found, syntax->data, &error) >= 0 && !asked)
            continue;
        if (!*error.text)
            return weir_cli_usage(syntax->help, asked);
        weir_log(WEIR_LOG_WARNING, "%s", error.text);
        return WEIR_EXIT_USAGE;
    }
    return optind < argc && !syntax->operands ? weir_cli_usage(syntax->help, false) : -1;
}

int weir_cli_usage(const char *help, bool asked)
{
    fputs(help, asked ? stdout : stderr);
    return asked ? WEIR_EXIT_DONE : WEIR_EXIT_USAGE;
}

/* Appends a line for each command to the help, and then the footer. */
static void list_commands(char help[WEIR_HELP_SIZE], const struct weir_subcommand *table,
                          size_t count, const char *footer)
{
    for (size_t i = 0; i <= count; i++) {
        size_t used = strlen(help);

        if (i == count)
            snprintf(help + used, WEIR_HELP_SIZE - used, "%s", footer);
        else if (table[i].summary)
            snprintf(help + used, WEIR_HELP_SIZE - used, "  %-10s %s\n", table[i].name,
                     table[i].summary);
    }
}

static int run_command(const struct weir_subcommand *table, size_t count, const char *group,
                       const char *help, const char *config, int argc, char **argv)
{
    for (size_t i = 0; argc && i < count; i++) {
        if (!strcmp(argv[0], table[i].name))
            return table[i].run(config, argc, argv);
    }
    if (argc)
        weir_log(WEIR_LOG_WARNING, "\"%s%s%s\" is not a command", group, *group ? " " : "",
                 argv[0]);
    return weir_cli_usage(help, false);
}

int weir_cli_dispatch(const struct weir_subcommand *table, size_t count, const char *config,
                      int argc, char **argv)
{
    char help[WEIR_HELP_SIZE];
    const struct weir_syntax syntax = {help, .operands = WEIR_OPERANDS_LAST};

    snprintf(help, sizeof(help),
             "Usage: weir %s COMMAND [OPTION...]\n\nCommands, each with --help:\n", argv[0]);
    list_commands(help, table, count, "");

    int status = weir_cli_parse(&syntax, &config, argc, argv);

    return status >= 0
               ? status
               : run_command(table, count, argv[0], help, config, argc - optind, argv + optind);
}

int weir_cli_main(const struct weir_subcommand *table, size_t count, int argc, char **argv)
{
    char help[WEIR_HELP_SIZE] = "Usage: weir [-c FILE] [COMMAND [OPTION...]]\n\n"
                                "Commands (status, if none is given):\n";
    const char *config = NULL;
    bool version = false;
    const struct weir_option options[] = {{"version", 'V', .flag = &version}, {0}};
    const struct weir_syntax syntax = {help, options, .operands = WEIR_OPERANDS_LAST};

    list_commands(help, table, count,
                  "\nOptions:\n"
                  "  -c FILE   weir.yaml, or a suricata.yaml\n"
                  "  --help    after a command, describes that command\n"
                  "  --version\n");

    int status = weir_cli_parse(&syntax, &config, argc, argv);

    if (status >= 0)
        return status;
    if (version)
        return puts("weir " WEIR_VERSION) < 0;
    if (optind >= argc)
        return table->run(config, 1, (char *[]){(char *)table->name, NULL});
    return run_command(table, count, "", help, config, argc - optind, argv + optind);
}
