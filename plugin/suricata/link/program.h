/* SPDX-License-Identifier: GPL-2.0-only */
/* Finds the weir program that the plugin starts as its daemon. */
#pragma once

#include "core/util.h"

#include <limits.h>

/* Finds the weir program that belongs to this weir.so. It will run as root, so this fails if
 * others could have replaced it. */
int weir_program_find(char path[PATH_MAX], struct weir_error *error);
