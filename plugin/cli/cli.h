/* SPDX-License-Identifier: GPL-2.0-only */
#pragma once

#include "core/settings.h"

enum weir_exit {
    WEIR_EXIT_DONE,
    WEIR_EXIT_FAILED,
    WEIR_EXIT_USAGE,
};

/* config is the file given with -c before the command, or NULL. argv[0] is the command. */
typedef int weir_command(const char *config, int argc, char **argv);

weir_command weir_command_status;

/* Runs the command of that name in the Python package. */
weir_command weir_command_python;

/* Reads that file or, given NULL, whichever file the plugin would take its settings from. */
int weir_cli_settings(struct weir_settings *settings, const char *config);
