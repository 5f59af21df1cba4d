/* SPDX-License-Identifier: GPL-2.0-only */
/* The index by which the kernel program finds a flow's slot. The caller holds the kernel's lock. */
#pragma once

#include "suricata/offload/kernel.h"

/* Fails with EEXIST if a flow has this key, and with ENOSPC if its bucket is full. */
int weir_index_check(const struct weir_kernel *kernel, const struct weir_key *key);

/* For a key that has passed the check. */
void weir_index_add(struct weir_kernel *kernel, const struct weir_key *key, uint32_t slot);
void weir_index_remove(struct weir_kernel *kernel, const struct weir_key *key);
