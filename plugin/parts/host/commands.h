/* SPDX-License-Identifier: GPL-2.0-only */
/* Answers the requests of `weir host`, on the running detector or on the saved profiles. */
#pragma once

#include "parts/host/state.h"

/* Whether the request can do without the right to change the saved profiles. */
bool weir_host_only_reads(const json_t *request);

/* Each answer is a list. */
json_t *weir_host_command(struct weir_host *host, const json_t *request, struct weir_error *error);
