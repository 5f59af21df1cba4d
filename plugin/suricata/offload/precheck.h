/* SPDX-License-Identifier: GPL-2.0-only */
/* Finds a few bytes at a known place that every match of a rule has. The kernel compares those
 * before it runs the rule. */
#pragma once

#include "suricata/offload/rule.h"

/* The anchor is the check that holds the fast pattern, or WEIR_OPS_MAX. */
struct weir_precheck weir_precheck_choose(const struct weir_rule *rule, size_t anchor);
