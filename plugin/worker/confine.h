/* SPDX-License-Identifier: GPL-2.0-only */
/* Takes the worker's privileges away. */
#pragma once

#include "core/util.h"

#include <jansson.h>

/* Call it before there are threads or input. identity is from weir_identity_find. */
int weir_confine(const json_t *identity, struct weir_error *error);
