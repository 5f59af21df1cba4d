// SPDX-License-Identifier: GPL-2.0-only
#include "jail/source.h"

__attribute__((weak)) const struct weir_source_kind *const weir_source_kinds[] = {NULL};
