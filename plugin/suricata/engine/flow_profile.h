/* SPDX-License-Identifier: GPL-2.0-only */
/* Tells from a flow's state whether Suricata now only runs packet rules on it, so that the kernel
 * can take over, and describes each direction for the kernel. */
#pragma once

#include "suricata/engine/gates.h"
#include "suricata/engine/rules.h"
#include "suricata/engine/tls.h"

#include "bpf/offload/offload.h"

/* All that a flow's config depends on, but for its gates. Lists the client, then the server.
 * Compared as bytes. */
struct weir_flow_profile {
    uint32_t traits[2];
    uint32_t sent[2];
    struct weir_direction_config config[2]; /* without a plan */
    uint32_t app;
};

/* UDP ports on which Suricata decodes VXLAN or Geneve, and Teredo. */
bool weir_is_tunnel_port(uint16_t port);
bool weir_is_teredo_port(uint16_t port);
bool weir_carries_tunnel(const Flow *flow);

/* False if the flow is in no state that can be handed over. The rules may be NULL. */
bool weir_flow_profile_of(const Flow *flow, const struct weir_rules *rules,
                          struct weir_flow_profile *profile);

/* What only a flow's packets show, for the client and the server. */
struct weir_flow_hints {
    bool unsummed[2];  /* Suricata does not check its checksums */
    bool quic_done[2]; /* the parser has its hello, and reads no further */
    uint64_t transactions;
    struct weir_tls_inspections tls;
    bool tls_settled;
};

/* Learns from a packet that Suricata has just handled, and adds all it knows to the profile. */
void weir_learn_hints(struct weir_flow_hints *hints, const Packet *packet,
                      struct weir_flow_profile *profile);

/* True if plain packets in this packet's direction would from now on run through packet rules only.
 */
bool weir_flow_at_rest(Packet *packet, const struct weir_rules *rules,
                       const struct weir_flow_profile *profile,
                       const struct weir_flow_hints *hints);

/* Describes what the client (0) or the server (1) sends. */
struct weir_direction weir_direction_of(const struct weir_flow_profile *profile, int sender,
                                        struct weir_detect_context *context);
