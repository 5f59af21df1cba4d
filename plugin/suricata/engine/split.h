/* SPDX-License-Identifier: GPL-2.0-only */
/* Lets two threads share a followed flow, as when each direction has its own interface. */
#pragma once

#include "suricata/engine/compat.h"

/* Suricata's lock on a flow is open between weir_before_packet() and the flow worker. These two go
 * round both, so that the other direction's thread cannot come between. */
void weir_split_lock(const Packet *packet);
void weir_split_unlock(void);

/* True if the packet's flow may be split, so that it needs those two. */
bool weir_may_be_split(const Packet *packet);

/* True if the two directions of the packet's flow may come through different rings. */
bool weir_is_split(const Packet *packet, const DetectEngineThreadCtx *detector);

struct weir_rings {
    const void *of[2]; /* a flow's client and server */
};

/* For a flow that is not split, and so must stay in this packet's ring. */
void weir_rings_share(struct weir_rings *rings, const Packet *packet);

/* True if the packet's direction has come through another ring before, as when two mirrors send a
 * flow. It then has no order. */
bool weir_rings_changed(struct weir_rings *rings, const Packet *packet);
