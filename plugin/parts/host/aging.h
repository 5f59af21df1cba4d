/* SPDX-License-Identifier: GPL-2.0-only */
/* What time does to profiles: their facts become normal, and those of files that are gone expire.
 * Only watched time counts, so neither a stop of weir nor a step of the clock brings these on. */
#pragma once

#include "parts/host/state.h"

/* To be called about once a second. */
void weir_host_age(struct weir_host *host);
