/* SPDX-License-Identifier: GPL-2.0-only */
/* Compiles a selection of rules into a plan: the filters, automata and checks for one scan. */
#pragma once

#include "suricata/offload/arena.h"
#include "suricata/offload/ruleset.h"

/* Stores the plan's offset, which is 0 for no rules. programs has a place for each entry of the
 * ruleset; it remembers which are in the arena already, since plans share them. */
int weir_plan_compile(struct weir_space *space, const struct weir_ruleset *ruleset,
                      const weir_selection *selection, uint32_t *programs, uint32_t *plan);
