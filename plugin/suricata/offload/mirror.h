/* SPDX-License-Identifier: GPL-2.0-only */
/* XDP hides a skipped packet from the host too, so it is only for interfaces that get copies. */
#pragma once

#include "core/util.h"

/* Fails, saying why, if the interface may carry traffic that this host needs. */
int weir_mirror_check(unsigned int ifindex, struct weir_error *error);
