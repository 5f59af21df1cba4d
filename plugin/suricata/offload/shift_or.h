/* SPDX-License-Identifier: GPL-2.0-only */
/* Builds the filters of the floating lane: picks a stride, and sorts the patterns into buckets. */
#pragma once

#include "suricata/offload/arena.h"
#include "suricata/offload/pattern.h"

int weir_shift_or_build(struct weir_space *space, const struct weir_pattern *const *patterns,
                        size_t count, enum weir_payload_kind kind, struct weir_shift_or *filter);
