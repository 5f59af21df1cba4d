/* SPDX-License-Identifier: GPL-2.0-only */
/* Packet mode's port groups. They ignore addresses and direction, which Suricata then checks. */
#pragma once

#include "suricata/offload/plan.h"

/* Stores the offset of a struct weir_port_plans, and returns the number of groups. */
int weir_port_plans_compile(struct weir_space *space, const struct weir_ruleset *ruleset,
                            uint32_t *programs, uint32_t *plans);
