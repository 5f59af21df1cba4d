/* SPDX-License-Identifier: GPL-2.0-only */
/* Tells whether a packet's addresses are proven. Suricata's TCP states do not: a lone RST or FIN
 * moves them on, and it picks up sessions midstream. The packet's flow must be locked. */
#pragma once

#include "suricata/engine/compat.h"

/* Where each flow keeps its part of this, which needs no freeing. */
extern FlowStorageId weir_handshake_storage;

/* Call for each packet, after Suricata's stream engine has had it. */
void weir_handshake_follow(const Packet *packet);

/* True if each end has echoed the other's first number, and the packet fits their session. */
bool weir_handshake_proves(const Packet *packet);

/* True if the packet, or any part of its handshake, came out of a tunnel. */
bool weir_came_by_tunnel(const Packet *packet);
