/* SPDX-License-Identifier: GPL-2.0-only */
/* Small files in state-dir, which are replaced as a whole. */
#pragma once

#include "core/util.h"

#include <jansson.h>
#include <limits.h>

const char *weir_state_path(const char *state_dir, const char *name, char path[PATH_MAX]);

/* A reader sees the old text or the new, also after a power cut. Writers must take turns. */
int weir_replace_file(const char *path, const char *text, struct weir_error *error);

/* A cache is an object of objects, each of which has "tried", a Unix time in seconds. One that is
 * missing or damaged reads as empty. */
json_t *weir_cache_read(const char *state_dir, const char *name);

/* Sets these members, and drops those that nobody has tried for long. */
int weir_cache_update(const char *state_dir, const char *name, json_t *members,
                      struct weir_error *error);

/* Changes when the file does. */
uint64_t weir_file_stamp(const char *path);
