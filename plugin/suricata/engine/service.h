/* SPDX-License-Identifier: GPL-2.0-only */
/* A thread that filters new capture sockets, follows `weir offload pause`, and answers
 * `weir status`. */
#pragma once

#include "core/util.h"

/* As root. */
void weir_service_listen(void);
int weir_service_start(struct weir_error *error);
void weir_service_stop(void);
