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

/* Ask before the flow worker runs. Until then only a tunnel's packet or a last fragment has this
 * flag. Suricata has made another packet of it, which counts in its place. */
static inline bool weir_packet_counts(const Packet *packet)
{
    return !PKT_IS_PSEUDOPKT(packet) && !(packet->flags & PKT_NOPAYLOAD_INSPECTION);
}

/* After the flow worker, for each packet. */
void weir_causes_count(const Packet *packet, bool counts);

/* After detection, if the packet has a flow. */
void weir_causes_judge(const Packet *packet, DetectEngineThreadCtx *detector,
                       const struct weir_handover_view *view);
