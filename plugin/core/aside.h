/* SPDX-License-Identifier: GPL-2.0-only */
/* Keeps a damaged state file as NAME.damaged-N. `weir status` names each such file until the
 * operator removes it, so reporting the damage needs no room on the disk. */
#pragma once

#include "core/util.h"

#include <jansson.h>
#include <limits.h>

/* Renames the file, never over an earlier copy, and logs why. kept, unless it is NULL, gets the new
 * path. The caller must hold the lock of the file's writers. */
int weir_set_aside(const char *path, const char *why, char kept[PATH_MAX],
                   struct weir_error *error);

/* The paths of the copies that are kept of state_dir/name, as an array. name may be "*". */
json_t *weir_kept_aside(const char *state_dir, const char *name);
