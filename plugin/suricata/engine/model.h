/* SPDX-License-Identifier: GPL-2.0-only */
/* Puts a flow into the terms of the kernel's model, and checks that model against it. */
#pragma once

#include "suricata/engine/compat.h"

#include "suricata/offload/slot.h"

/* A flow's streams by side, or two NULLs if it has no TCP session that the kernel follows. */
struct weir_streams {
    const Flow *flow;
    TcpStream *of[2];
};

/* What the kernel starts from. It saves a trip through the ring if no packet is on its way. */
struct weir_guess weir_model_guess(const struct weir_streams *streams);

/* A state that, applied to the flow, changes nothing. */
struct weir_flow_state weir_model_unchanged(const struct weir_streams *streams);

/* True if, as far as the session goes, this channel may be armed by its own packet's snapshot. */
bool weir_model_agrees(const struct weir_streams *streams, struct weir_slot *slot, int channel,
                       const struct weir_snapshot *snapshot);

/* Gives a split flow the windows that the snapshot's packet was sent into. The packets that opened
 * them may have been skipped behind one that still waits in the other ring. */
void weir_model_widen(const struct weir_streams *streams, const struct weir_slot *slot,
                      const struct weir_snapshot *snapshot);
