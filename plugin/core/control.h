/* SPDX-License-Identifier: GPL-2.0-only */
/* Commands for the running daemon, over a socket that only root may open. */
#pragma once

#include "core/util.h"

#include <jansson.h>

/* Frees the request, and returns the part's answer or NULL. The error's code, left in errno,
 * is ECONNREFUSED if no daemon runs. */
json_t *weir_control_call(const char *run_dir, const char *part, json_t *request,
                          struct weir_error *error);

/* The daemon's side. It must hold the lock on run-dir. */
int weir_control_listen(const char *run_dir, struct weir_error *error);

/* A request that is an object gets the client's process id as "peer". */
typedef json_t *weir_control_handler(const char *part, const json_t *request, void *data,
                                     struct weir_error *error);
void weir_control_answer(int listener, weir_control_handler *handle, void *data);
