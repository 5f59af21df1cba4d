/* SPDX-License-Identifier: GPL-2.0-only */
/* Hands TLS flows over once they are encrypted. Suricata still reassembles them for its record
 * parser, so after skipped records its stream and its parser must be moved on as well. */
#pragma once

#include "suricata/engine/compat.h"

#include "bpf/offload/offload.h"

/* True if the receiver's host-os-policy lets a copy of a segment replace its bytes. Any skipped
 * record could then turn into another kind until it is acknowledged. */
bool weir_tls_copies_win(const TcpStream *stream);

/* True if the parser only counts the bytes of this stream's application records. */
bool weir_tls_is_counting(const Flow *flow, const TcpStream *stream);

/* True if an encrypted flow will likely repay its hand-over: the packet starts a long record, or
 * much has come in shorter ones. */
bool weir_tls_promises_more(const Packet *packet);

/* For a stream that is only counted: finds where the first record that Suricata has no byte of
 * starts. False if the bytes that wait for the parser hold a hole, or anything but application
 * records. */
bool weir_tls_record_end(const Flow *flow, const TcpStream *stream, uint32_t *end);

/* Before weir_session_repair(): moves the stream and the parser over skipped packets. */
void weir_tls_repair(Flow *flow, TcpStream *stream, const struct weir_half *model, bool sent);

/* Suricata runs a TLS transaction's rules again each time that it parses. */
struct weir_tls_inspections {
    uint64_t parser, vars; /* hashes of what those rules read */
    bool done[2];          /* they ran on that, for the client and for the server */
};

/* Call after each packet. True once further runs would find what the last ones found. */
bool weir_tls_note_inspection(struct weir_tls_inspections *inspections, const Packet *packet);

/* The flowbits that a packet rule can change in an encrypted flow. Bits may share a place. */
struct weir_tls_late_bits {
    bool written[1 << 14];
};

void weir_tls_find_late_bits(struct weir_tls_late_bits *bits, const Signature *first);

/* Why the rule may match at any application record, or NULL. */
const char *weir_tls_rule_needs_records(const Signature *signature,
                                        const struct weir_tls_late_bits *bits);
