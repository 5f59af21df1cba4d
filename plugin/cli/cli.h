/* SPDX-License-Identifier: GPL-2.0-only */
/* The commands of the weir program, and what they share. */
#pragma once

#include "cli/options.h"
#include "parts/schema.h"

#include <jansson.h>

weir_command weir_command_status, weir_command_run, weir_command_reload;
weir_command weir_command_ban, weir_command_jail, weir_command_log, weir_command_host;
weir_command weir_command_seccomp, weir_command_offload, weir_command_doctor;
weir_command weir_command_jail_status, weir_command_action, weir_command_action_worker;

/* What `weir top` and `weir metrics` read. It is no part of the public surface. */
weir_command weir_command_peek;

/* Runs the command of that name in the Python package. */
weir_command weir_command_python;

/* weir_settings_read(), which reports what is wrong. If that does not fail, returns how many faults
 * lie in sections that a command can do without. Declare the settings as WEIR_SETTINGS. */
int weir_cli_settings(struct weir_settings *settings, const char *config);

/* Reports the error, and returns WEIR_EXIT_FAILED. */
int weir_cli_fail(const struct weir_error *error);

/* These print one line, in which no outside text can drive the terminal. */
void weir_print_line(const char *format, ...) __attribute__((format(printf, 1, 2)));
void weir_print_json(const json_t *value);
