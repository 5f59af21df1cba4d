/* SPDX-License-Identifier: GPL-2.0-only */
/* What the files of `weir host` share. */
#pragma once

#include "cli/cli.h"

#define WEIR_HOST_CONFIG_HELP "  -c FILE      weir.yaml, or a suricata.yaml\n"

weir_command weir_host_command_run, weir_host_command_replay;

/* Each prints an answer as a table. */
typedef void weir_host_printer(const json_t *answer);
weir_host_printer weir_host_print_tasks, weir_host_print_profiles, weir_host_print_tables,
    weir_host_print_settings, weir_host_print_alerts;

/* The path is NULL for standard output. */
int weir_host_write_export(const json_t *records, const char *path, struct weir_error *error);

/* Adds the file's records to the list, fitted to this machine's files. "-" is standard input. */
int weir_host_read_export(json_t *records, const char *path, struct weir_error *error);
