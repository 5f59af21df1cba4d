/* SPDX-License-Identifier: GPL-2.0-only */
/* What `weir explain` ranks the rules by. */
#pragma once

#include "suricata/engine/rules.h"

/* Adds a finding for each rule that hit. Gives each finding its rule's hits, and its reach: the
 * share of a usual site's packets that the rule's header and state apply to. */
void weir_add_costs(json_t *findings, const struct weir_ruleset *ruleset);
