/* SPDX-License-Identifier: GPL-2.0-only */
/* Records since when each jail's logs have been unread. Lines without a date that were written
 * meanwhile count as of that time. */
#pragma once

#include "parts/jail/state.h"

/* Unix seconds for each jail. 0 for one that the last worker did not run on the same sources. */
json_t *weir_pause_times(const struct weir_jails_state *state);

/* Notes which jails the new worker runs. */
void weir_pause_end(struct weir_jails_state *state);
