/* SPDX-License-Identifier: GPL-2.0-only */
/* Drops the worker's user and capabilities, and installs its seccomp filter. */
#pragma once

#include "core/util.h"

#include <jansson.h>

/* Call it before there are threads or input. identity is from weir_identity_find. */
int weir_confine(const json_t *identity, struct weir_error *error);

/* Its two steps, for a process that needs the network in between. */
int weir_confine_user(const json_t *identity, struct weir_error *error);
int weir_confine_calls(struct weir_error *error);
