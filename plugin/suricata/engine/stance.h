/* SPDX-License-Identifier: GPL-2.0-only */
/* Reads from a flow whether what remains of it is matching packet by packet. */
#pragma once

#include "suricata/engine/rules.h"

#include "bpf/offload/offload.h"

/* All that a flow's terms depend on, but for the gates. Lists the client, then the server.
 * Compared as bytes. */
struct weir_stance {
    uint32_t traits[2];
    uint32_t sent[2];
    struct weir_terms terms[2]; /* without a plan */
    uint32_t app;
};

/* UDP ports on which Suricata decodes VXLAN or Geneve, and Teredo. */
bool weir_is_tunnel_port(uint16_t port);
bool weir_is_teredo_port(uint16_t port);

/* False if the flow is in no state that can be handed over. */
bool weir_stance_of(const Flow *flow, struct weir_stance *stance);

/* What only a flow's packets show, for the client and the server. */
struct weir_habits {
    bool unsummed[2];  /* Suricata does not check its checksums */
    bool quic_done[2]; /* the parser has its hello, and reads no further */
    uint64_t transactions;
};

/* Learns from a packet that Suricata has just handled, and adds all it knows to the stance. */
void weir_learn_habits(struct weir_habits *habits, const Packet *packet,
                       struct weir_stance *stance);

/* True if plain packets in this packet's direction would from now on meet packet rules only. */
bool weir_flow_at_rest(Packet *packet, const struct weir_rules *rules);

struct weir_gate_context {
    DetectEngineThreadCtx *detector;
    Packet *packet;
};

/* Describes what the client (0) or the server (1) sends. */
struct weir_direction weir_direction_of(const struct weir_stance *stance, int sender,
                                        struct weir_gate_context *context);
