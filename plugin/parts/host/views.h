/* SPDX-License-Identifier: GPL-2.0-only */
/* Profiles and tasks as `weir host` prints them. */
#pragma once

#include "parts/host/state.h"

json_t *weir_host_view_profile(const struct weir_host *host,
                               const struct weir_host_profile *profile);

/* The same, with its facts, its calls, its pairs and the programs that it started. */
json_t *weir_host_view_tables(const struct weir_host *host,
                              const struct weir_host_profile *profile);

/* Sorts the threads. A process has the sum of its threads' calls, and their highest LFC. */
json_t *weir_host_view_tasks(const struct weir_host *host, weir_host_threads *threads, bool apart);
