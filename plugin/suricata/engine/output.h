/* SPDX-License-Identifier: GPL-2.0-only */
/* Writes records into each EVE output of Suricata that logs alerts. */
#pragma once

#include <jansson.h>
#include <stdbool.h>

/* Before the outputs are opened. `closing` is called before the first of them is closed. */
void weir_output_register(void (*closing)(void));

/* These are for one thread, once all outputs are open. */

bool weir_output_exists(void);

/* False if no output took it. */
bool weir_output_write(json_t *record);
