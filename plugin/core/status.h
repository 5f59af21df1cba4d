/* SPDX-License-Identifier: GPL-2.0-only */
/* How a process offers its status to `weir status`. A part that works has a socket in run-dir, and
 * answers each connection with one JSON object. A part that is off runs no thread, so it leaves
 * that object in a file and keeps the file locked while its process lives. */
#pragma once

#include "core/util.h"

#include <jansson.h>

/* Returns a listening socket, for weir_rundir_close(). */
int weir_status_listen(const char *run_dir, const char *name, struct weir_error *error);

/* Answers one waiting connection. */
void weir_status_answer(int listener, const json_t *status);

/* Leaves a status for as long as this process, or the daemon that it forks, lives. */
int weir_status_leave(const char *run_dir, const char *name, json_t *status,
                      struct weir_error *error);
