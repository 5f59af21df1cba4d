/* SPDX-License-Identifier: GPL-2.0-only */
/* state-dir/reserve holds some room on the disk, so that the stores still open and a wrong ban can
 * still be lifted when the rest is full. It needs no lock. */
#pragma once

#include "core/util.h"

#define WEIR_RESERVE_SLICES 16

/* Takes as much room as is missing, or as there is. Fails if half is still missing. */
int weir_reserve_fill(const char *state_dir, struct weir_error *error);

/* Frees one slice, since another program may take whatever is free. False if none is left. */
bool weir_reserve_spend(const char *state_dir);
