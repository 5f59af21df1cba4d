/* SPDX-License-Identifier: GPL-2.0-only */
/* Why a rule keeps packets from being skipped, as `weir explain` tells it. A NULL array takes no
 * findings. */
#pragma once

#include "suricata/engine/rules.h"

/* What the rule needs that packet mode takes from it, or NULL. */
const char *weir_packet_mode_lack(const Signature *signature);

void weir_add_finding(json_t *findings, const Signature *signature, const char *kind,
                      const char *cause);

void weir_find_costly_rules(json_t *findings, const struct weir_ruleset *ruleset,
                            const struct weir_host_lists *lists);
