/* SPDX-License-Identifier: GPL-2.0-only */
/* Chooses a rule's fast pattern, and encodes its checks for the kernel. */
#pragma once

#include "suricata/offload/rule.h"

struct weir_pattern {
    uint8_t bytes[WEIR_PATTERN_MAX];
    uint8_t len; /* 0: none, so the rule is tried on every packet */
    uint8_t lane;
    bool nocase;
    uint16_t anchor; /* the check it was cut from */
    uint16_t cut;    /* its offset in that content */
    /* All but rule and next, which are known once the rule is placed. */
    struct weir_output output;
    double share; /* of packets in which the kernel may have to run the rule, roughly */
};

void weir_pattern_choose(const struct weir_rule *rule, struct weir_pattern *pattern);
int weir_short_stride(int pattern_len);
void weir_check_encode(const struct weir_check *check, struct weir_op *op);
