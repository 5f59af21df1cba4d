/* SPDX-License-Identifier: GPL-2.0-only */
/* mode: audit. Suricata gets every packet, but the hand-over is driven only by those that the
 * kernel would have passed. An alert on any other is one that the offload would have lost. */
#pragma once

#include "suricata/engine/compat.h"

#include "suricata/offload/slot.h"

/* What is known of the packet at hand. All zero outside an audit. */
struct weir_audited {
    struct weir_mark *mark;
    uint32_t tag;
    bool unseen; /* it would have been skipped */
};

/* Before Suricata handles a packet of a followed flow. */
struct weir_audited weir_audit_find_mark(const struct weir_slot *slot,
                                         const struct weir_frame *frame);

/* After detection. Notes lost alerts, clears audited, and returns whether the packet was unseen. */
bool weir_audit_check_alerts(struct weir_audited *audited, const Packet *packet);

/* The rules whose alerts would have been lost. */
json_t *weir_audit_describe(void);
