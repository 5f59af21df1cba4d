/* SPDX-License-Identifier: GPL-2.0-only */
/* Keywords that test the IP, TCP or UDP header. A skipped packet has no IP options or extension
 * headers, so each field lies at a fixed distance from the TCP or UDP header. */
#pragma once

#include "suricata/engine/reader.h"

weir_reader weir_read_tcp_flags, weir_read_seq, weir_read_ack, weir_read_window, weir_read_mss,
    weir_read_wscale, weir_read_ttl, weir_read_id, weir_read_tos, weir_read_fragbits,
    weir_read_fragoffset;

/* False if the signature has a packet buffer, or a keyword in one, that weir does not know. */
bool weir_buffers_known(const Signature *signature);

/* Reads the contents and byte tests in tcp.hdr and its like. False as for a reader. */
bool weir_read_buffers(const Signature *signature, struct weir_rule *rule);
