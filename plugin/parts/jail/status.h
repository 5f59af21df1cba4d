/* SPDX-License-Identifier: GPL-2.0-only */
/* The jails' counters and problems, for `weir status`. */
#pragma once

#include "parts/jail/supervisor.h"

/* The jails' object in `weir status --json`. */
json_t *weir_jails_status(const struct weir_supervisor *supervisor);
