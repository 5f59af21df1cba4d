/* SPDX-License-Identifier: GPL-2.0-only */
/* Suricata's hashes of the flows that have a slot. Other packets go by without a second lookup. */
#pragma once

#include <stdbool.h>
#include <stdint.h>

void weir_flow_hashes_add(uint32_t hash);
void weir_flow_hashes_remove(uint32_t hash);
bool weir_flow_hashes_may_have(uint32_t hash);
