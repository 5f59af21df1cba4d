/* SPDX-License-Identifier: GPL-2.0-only */
/* Tells for each packet that reaches Suricata why it was not skipped. */
#pragma once

#include "suricata/engine/rules.h"
#include "suricata/engine/tally.h"

/* What is kept for each followed flow. */
struct weir_flow_causes {
    uint32_t serial;             /* of the slot that the counts are from */
    uint32_t taken[WEIR_PASSES]; /* of the kernel's counts, those that a packet was put down to */
    struct weir_hit_rules rules;
};

/* How far the hand-over has got with a flow. */
struct weir_handover_view {
    struct weir_flow_causes *causes; /* NULL if it was never followed */
    const struct weir_flow *slot;    /* NULL unless it is followed now */
    bool young, resting, shunned, was_armed;
    bool would_skip; /* this packet, in an audit */
};

/* Call once, before the workers start. */
void weir_causes_read_settings(void);

/* Around the flow worker. The second counts the packet. */
void weir_causes_begin(const Packet *packet);
void weir_causes_end(const Packet *packet);

/* Between those, after detection, if the packet has a flow. */
void weir_causes_judge(const Packet *packet, DetectEngineThreadCtx *detector,
                       const struct weir_handover_view *view);
