/* SPDX-License-Identifier: GPL-2.0-only */
/* The plugin's pointers in each of Suricata's flows. */
#pragma once

#include "suricata/engine/compat.h"

bool weir_flow_storage_add(FlowStorageId *storage, const char *name, void (*release)(void *));

/* Raises flow.memcap by what the pointers take, or Suricata would lose flows that it keeps alone.
 * Call once all storage is registered, and before Suricata reads that setting. */
void weir_flow_storage_make_room(void);
