/* SPDX-License-Identifier: GPL-2.0-only */
/* How one of Suricata's packets looked to the kernel program, and when it got there. */
#pragma once

#include "suricata/engine/compat.h"

#include "bpf/offload/offload.h"

/* Finds the number of the packet's interface or NFQUEUE. False if the offload does not know it. */
bool weir_find_interface(const Packet *packet, size_t *interface);

/* Parses the packet as the kernel program did. False for one that the program cannot parse. */
bool weir_parse_packet(const Packet *packet, struct weir_frame *frame);

/* For a live packet with a tag. Stops XDP's skipping on its interface if XDP did not see the tag,
 * as when a veth's peer keeps it apart. No setting on this side shows that. */
void weir_notice_hidden_vlan(const Packet *packet);

/* True if Suricata put the packet, or the one around it, together from fragments. */
bool weir_is_rebuilt(const Packet *packet);

/* The size of the frame that held the packet, or 0 if it was rebuilt. */
uint32_t weir_captured_len(const Packet *packet);

/* True if the packet came under MPLS, or in a tunnel whose packets the kernel never skips. */
bool weir_is_wrapped(const Packet *packet);

/* An arrival is a packet's number in a capture or a queue, or else its time. This one is no earlier
 * than that of any packet that the kernel program has had, or 0 if the card's clock is unknown. */
uint64_t weir_arrival_now(const Packet *packet, const struct weir_iface *iface);
bool weir_arrived_by(const Packet *packet, uint64_t arrival);

/* Takes the kernel program's time for this packet. Returns the offset from that to the packet's. */
uint64_t weir_arrival_learn_clock(const Packet *packet, uint64_t time, struct weir_iface *iface);

/* A time of the kernel program's that was surely over when the packet arrived, given such an
 * offset. 0 unless the packet was stamped by the wall clock as it arrived. */
uint64_t weir_time_before_arrival(const Packet *packet, uint64_t clock_offset);
