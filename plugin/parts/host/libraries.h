/* SPDX-License-Identifier: GPL-2.0-only */
/* The shared libraries of a program, as an object that gives each path's version. A new version
 * changes the program's calls as a new executable does, but the kernel's hooks do not see it. */
#pragma once

#include <jansson.h>
#include <stdbool.h>
#include <sys/types.h>

/* Adds the libraries that the process has loaded. True if any is new. */
bool weir_host_libraries_find(json_t *libraries, pid_t pid);

/* True if any has changed or gone since the last time. versions starts as an empty object, and
 * saves looking at a file again for the next program. */
bool weir_host_libraries_changed(json_t *libraries, json_t *versions);
