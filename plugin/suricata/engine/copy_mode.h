/* SPDX-License-Identifier: GPL-2.0-only */
/* The offload under AF_PACKET's copy-mode: tells the kernel when it may forward for Suricata. */
#pragma once

#include "suricata/engine/compat.h"

#include "suricata/offload/slot.h"

#define WEIR_COPY_RENEW_MS 100

/* Call for each packet. The first that Suricata forwards leads to its sockets. */
void weir_copy_mode_notice(const Packet *packet);

/* For a packet that was just synced. The kernel learns when Suricata has sent or dropped it. */
void weir_copy_mode_await(Packet *packet, const struct weir_slot *slot, int channel);

/* Call every WEIR_COPY_RENEW_MS, from one thread. The kernel stops forwarding soon without it. */
void weir_copy_mode_renew(void);
