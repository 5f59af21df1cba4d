/* SPDX-License-Identifier: GPL-2.0-only */
/* Keywords that a flow decides: by its variables, addresses, protocol or counts. A costly rule is
 * left out of the flow's plan while one of them keeps it from matching. */
#pragma once

#include "suricata/engine/host_lists.h"

#include "bpf/offload/offload.h"

weir_reader weir_read_flowbits, weir_read_flowint, weir_read_stream_size, weir_read_age,
    weir_read_bytes, weir_read_packets, weir_read_vlan;

/* For a keyword that Suricata's own function decides: one that picks few flows, and any other. */
weir_reader weir_read_identity, weir_read_state;

/* True if a match does nothing but set or unset flowbits. */
bool weir_only_writes_flowbits(const Signature *signature);

enum weir_count {
    WEIR_COUNT_PACKETS,
    WEIR_COUNT_BYTES,
    WEIR_COUNT_STREAM,
    WEIR_COUNT_AGE,
    WEIR_COUNTS,
};

/* Asks about the flow of the packet that Suricata has just handled, and collects for how long the
 * answers last. Pairs list the client, then the server. */
struct weir_detect_context {
    DetectEngineThreadCtx *detector;
    Packet *packet;
    const struct weir_host_lists *lists;
    uint32_t limits[2];                   /* WEIR_LIMIT_ flags */
    uint64_t next_change[WEIR_COUNTS][2]; /* a count at which an answer may change, or 0 */
};

/* Whether these gates of the signature let it act on what the client (0) or the server sends. */
bool weir_gates_allow(const Signature *signature, uint32_t gates, int sender,
                      struct weir_detect_context *context);

/* The flags for the config of that sender's direction. */
uint32_t weir_limit_flags(const struct weir_detect_context *context, int sender);

/* The limits of the answers so far. The probe is the kernel's snapshot for the packet. */
struct weir_limits weir_limits_of(const struct weir_detect_context *context,
                                  const struct weir_snapshot *probe, int client_side);
