/* SPDX-License-Identifier: GPL-2.0-only */
/* Reads a command line: tables of options, and tables of commands. */
#pragma once

#include "core/util.h"

#define WEIR_HELP_SIZE 4096

enum weir_exit {
    WEIR_EXIT_DONE,
    WEIR_EXIT_FAILED,
    WEIR_EXIT_USAGE,
};

/* Give one of flag, text, number and read. Only a flag takes no value. */
struct weir_option {
    const char *name; /* without dashes; a name of one letter has no long form */
    char letter;      /* of the short form, if there is one */
    bool *flag;
    const char **text;
    int64_t *number, min, max;
    /* Gets the syntax's data. If it fails without a message, the help is shown. */
    int (*read)(void *data, char *value, struct weir_error *error);
};

/* What a command takes besides -c FILE and --help. */
struct weir_syntax {
    const char *help;
    const struct weir_option *options; /* NULL, or ended by an entry without a name */
    const char *only;                  /* if commands share a table: the names for this one */
    void *data;
    enum {
        WEIR_NO_OPERANDS,
        WEIR_OPERANDS,
        WEIR_OPERANDS_LAST, /* the first operand ends the options */
    } operands;
};

/* Returns -1 to go on, with the operands from argv[optind] on, or else the exit status. */
int weir_cli_parse(const struct weir_syntax *syntax, const char **config, int argc, char **argv);

/* Prints the help, and returns WEIR_EXIT_DONE if it was asked for, else WEIR_EXIT_USAGE. */
int weir_cli_usage(const char *help, bool asked);

/* config is the file given with -c before the command, or NULL. argv[0] is the command. */
typedef int weir_command(const char *config, int argc, char **argv);

struct weir_subcommand {
    const char *name;
    weir_command *run;
    const char *summary; /* NULL hides it from the help */
};

/* Runs the entry that the first operand names, or lists the table. */
int weir_cli_dispatch(const struct weir_subcommand *table, size_t count, const char *config,
                      int argc, char **argv);

/* The same for weir itself, which also takes --version and runs the first entry by default. */
int weir_cli_main(const struct weir_subcommand *table, size_t count, int argc, char **argv);
