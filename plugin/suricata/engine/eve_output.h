/* SPDX-License-Identifier: GPL-2.0-only */
/* Writes records into each EVE output of Suricata that logs alerts. */
#pragma once

#include "suricata/engine/compat.h"

/* True if the output is new, and was added. */
bool weir_output_add(OutputJsonCtx *eve);

/* Before Suricata closes the first of them. */
void weir_output_close(void);

/* These are for one thread, once all outputs are open. */

bool weir_output_exists(void);

/* False if no output took it. */
bool weir_output_write(json_t *record);
