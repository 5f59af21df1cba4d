/* SPDX-License-Identifier: GPL-2.0-only */
/* Suricata's TCP session beside the kernel's model of it. Streams are listed by side. */
#pragma once

#include "suricata/engine/compat.h"

#include "bpf/offload/offload.h"

/* True for TCP that is past its handshake. */
bool weir_has_session(const Flow *flow);

/* True if Suricata does nothing with this stream's payload but run packet rules on it. */
bool weir_stream_is_inert(const Flow *flow, const TcpStream *stream);

/* How far into the stream a sequence number is. */
static inline uint64_t weir_stream_offset(const TcpStream *stream, uint32_t seq)
{
    return STREAM_BASE_OFFSET(stream) + (seq - stream->base_seq);
}

/* True if the stream is reassembled, and lacks the last bytes that its sender is known to have
 * sent. */
bool weir_stream_lacks_end(const TcpStream *stream);

/* True if the next segment joins the stored bytes with no hole or overlap. A window probe's byte is
 * stored, but does not move next_seq. */
bool weir_stream_ends_at_next_seq(const TcpStream *stream);

/* For an encrypted stream that has no parser: how far past its first sequence number Suricata
 * stores the data before it inspects the next chunk. 0 for any other stream. */
uint32_t weir_stream_stored_until(const Flow *flow, const TcpStream *stream);

/* Where the ranges end that were acknowledged selectively, or 0 without any. */
uint32_t weir_stream_sack_end(const TcpStream *stream);

/* True if the session accepts whatever the model accepts, and then moves as the model does. */
bool weir_session_agrees(const TcpSession *session, TcpStream *const streams[2],
                         const struct weir_flow_state *model);

/* True if, after this packet, more plain ones would set off no stream inspection, and no
 * parsing but that of TLS records. The configs are the client's and the server's. */
bool weir_session_at_rest(TcpSession *session, Packet *packet,
                          const struct weir_direction_config config[2]);

/* Moves the session over skipped packets. */
void weir_session_repair(const TcpSession *session, TcpStream *const streams[2],
                         const struct weir_flow_state *model, SCTime_t now);

/* True if Suricata keeps a window of acknowledged bytes, to compare copies with. */
bool weir_streams_keep_a_window(void);

/* After a repair, drops the segments that the skipped packets of the stream's sender would have. */
void weir_stream_prune(Flow *flow, TcpStream *stream, const struct weir_half *model);
