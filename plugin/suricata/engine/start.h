/* SPDX-License-Identifier: GPL-2.0-only */
/* Starts the offload: checks Suricata's settings, loads the kernel programs and attaches them. */
#pragma once

#include "core/util.h"

/* Fails if the offload is off, or cannot work in this run mode of Suricata's. */
int weir_offload_check_mode(int mode, struct weir_error *error);

/* As root, once Suricata's devices exist. */
int weir_offload_start(struct weir_error *error);
