/* SPDX-License-Identifier: GPL-2.0-only */
/* A split flow's directions wait in two rings, so Suricata may be further in either. Nearly all
 * of a session is moved by the packets of one sender alone, and is checked and repaired by sender.
 * Channel n carries what side n sends. */
#pragma once

#include "suricata/offload/slot.h"

/* Copies what the packets of one side move: its sequence, and its acknowledgement of the other. */
void weir_channels_copy_sender(struct weir_flow_state *to, const struct weir_flow_state *from,
                               int side);

/* These two take Suricata's present state, and add what was skipped before the packet that was
 * just synced, or before whichever packet comes next in each channel. */
void weir_channels_add_due(const struct weir_slot *slot, const struct weir_control *control,
                           int channel, const struct weir_sync *sync,
                           struct weir_flow_state *state);
void weir_channels_add_next(const struct weir_slot *slot, struct weir_flow_state *state);

/* Takes a channel's own snapshot, and for each side whether Suricata agrees with it. True if the
 * channel may be armed: every packet that held the flow has been handled, and both sides have
 * agreed since. */
bool weir_channels_confirm(struct weir_slot *slot, int channel,
                           const struct weir_snapshot *snapshot, const bool agrees[2]);
