/* SPDX-License-Identifier: GPL-2.0-only */
/* Keeps a followed flow in order although several rings and threads bring its packets. */
#pragma once

#include "suricata/engine/compat.h"

#include "bpf/offload/offload.h"

/* Suricata's lock on a flow is open between weir_before_packet() and the flow worker. These two go
 * round both, so that the other direction's thread cannot come between. */
void weir_split_lock(const Packet *packet);
void weir_split_unlock(void);

/* True if the packet's flow may be split, so that it needs those two. */
bool weir_may_be_split(const Packet *packet);

/* True if the two directions of the packet's flow may come through different rings. */
bool weir_is_split(const Packet *packet, const DetectEngineThreadCtx *detector);

/* With autofp, a scheduler that goes by addresses may give one ring's packets to two workers. */
struct weir_route {
    const void *ring;
    pthread_t worker;
};

struct weir_rings {
    const void *of[2];          /* a flow's client and server */
    struct weir_route usual[2]; /* of each channel's packets that have the flow's ports */
    uint32_t uncounted;   /* packets that were left out of the count since it was last right */
    uint32_t icmp_errors; /* that Suricata has had of the slot's */
    uint32_t awaited;     /* the slot's ICMP errors, as of errors_due */
    uint32_t detours;     /* the slot's, at the latest gap */
    uint64_t errors_due, wary_until; /* in the packets' time */
};

/* Call when the packet opens a slot. A flow that is not split must stay in that packet's ring. */
void weir_rings_open(struct weir_rings *rings, const struct weir_flow *slot, const Packet *packet);

/* True if the packet's direction has come through another ring before, as when two mirrors send a
 * flow. It then has no order. */
bool weir_rings_changed(struct weir_rings *rings, const Packet *packet);

/* True for an ICMP error or a fragmented packet. Its hash lacks the flow's ports, so it may take
 * another ring even with cluster_flow, or another worker. */
bool weir_may_stray(const Packet *packet, const Flow *flow);

/* True if it is such a packet, and has. Any other shows which route is the channel's usual one. */
bool weir_rings_is_stray(struct weir_rings *rings, int channel, const Packet *packet,
                         const Flow *flow);

/* Call for each packet since the slot was opened. */
void weir_rings_note(struct weir_rings *rings, const struct weir_flow *slot, const Packet *packet,
                     const struct weir_frame *frame);

/* Call for a packet that found its snapshot, with how far that was ahead of the count. */
void weir_rings_note_gap(struct weir_rings *rings, const struct weir_flow *slot,
                         const Packet *packet, int32_t gap);

/* True if a packet that held the flow may still wait in another ring than this one's. */
bool weir_rings_lag(const struct weir_rings *rings, const struct weir_flow *slot,
                    const Packet *packet);
