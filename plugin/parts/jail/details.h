/* SPDX-License-Identifier: GPL-2.0-only */
/* The daemon's answer to `weir jail status`. */
#pragma once

#include "parts/jail/supervisor.h"

/* A list with an object for each jail, or for the request's "jail". Each names the "top" addresses
 * with the most failures. */
json_t *weir_jails_details(const struct weir_supervisor *supervisor, const json_t *request,
                           struct weir_error *error);
