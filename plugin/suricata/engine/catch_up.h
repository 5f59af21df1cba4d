/* SPDX-License-Identifier: GPL-2.0-only */
/* Keeps Suricata's view of a flow as if it had seen every packet. Each needs an open slot. */
#pragma once

#include "suricata/engine/followed.h"

/* Applies what was skipped before the packet, and notes whether the packet may arm the flow. */
void weir_catch_up_to_packet(Flow *flow, struct followed *followed, Packet *packet);

/* Stops skipping, and applies all that was skipped. */
void weir_catch_up_to_end(Flow *flow, struct followed *followed);

/* Packets may be skipped for the rest of this second, so the flow must not time out before. */
void weir_postpone_end(Flow *flow, struct followed *followed);
