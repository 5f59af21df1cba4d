// SPDX-License-Identifier: GPL-2.0-only
#include "suricata/engine/session.h"

#include "stream-tcp-list.h"
#include "util-host-os-info.h"

#define UNSETTLED_SESSION                                                                          \
    (STREAMTCP_FLAG_MIDSTREAM_ESTABLISHED | STREAMTCP_FLAG_ZWP_TS | STREAMTCP_FLAG_ZWP_TC)
#define UNSETTLED_STREAM (STREAMTCP_STREAM_FLAG_KEEPALIVE | STREAMTCP_STREAM_FLAG_RST_RECV)
/* Suricata inspects such a stream without waiting for a whole chunk. */
#define FLUSHED_STREAM                                                                             \
    (STREAMTCP_STREAM_FLAG_DEPTH_REACHED | STREAMTCP_STREAM_FLAG_TRIGGER_RAW |                     \
     STREAMTCP_STREAM_FLAG_NEW_RAW_DISABLED)

bool weir_has_session(const Flow *flow)
{
    const TcpSession *session = flow->protoctx;

    return flow->proto == IPPROTO_TCP && session && session->state >= TCP_ESTABLISHED;
}

/* Inline, a stream that takes no more data is inspected once more, at its sender's next payload. */
static bool awaits_inspection(const Flow *flow, const TcpStream *stream)
{
    return StreamTcpInlineMode() && !(flow->flags & WEIR_FLOW_UNINSPECTED) &&
           !(stream->flags & STREAMTCP_STREAM_FLAG_DISABLE_RAW) && !RB_EMPTY(&stream->seg_tree);
}

bool weir_stream_is_inert(const Flow *flow, const TcpStream *stream)
{
    const TcpSession *session = flow->protoctx;

    return (stream->flags & STREAMTCP_STREAM_FLAG_NOREASSEMBLY) ||
           ((session->flags & STREAMTCP_FLAG_APP_LAYER_DISABLED) &&
            (stream->flags & STREAMTCP_STREAM_FLAG_NEW_RAW_DISABLED) &&
            !awaits_inspection(flow, stream));
}

uint32_t weir_stream_sack_end(const TcpStream *stream)
{
    if (!stream->sack_size)
        return 0;
    return weir_sack_end(RB_MAX(TCPSACK, (struct TCPSACK *)&stream->sack_tree)->re);
}

static bool timestamps_agree(const TcpStream *stream, const TcpStream *peer,
                             const struct weir_half *half)
{
    if (!half->ts_bound)
        return true;
    return weir_leq(stream->last_ts, half->ts_bound) &&
           (!half->ts_kept || half->ts_kept == stream->last_ts) &&
           !(stream->flags & STREAMTCP_STREAM_FLAG_ZERO_TIMESTAMP) &&
           peer->os_policy != OS_POLICY_HPUX11;
}

bool weir_session_agrees(const TcpSession *session, TcpStream *const streams[2],
                         const struct weir_flow_state *model)
{
    for (int side = 0; side < 2; side++) {
        const TcpStream *stream = streams[side];
        const struct weir_half *half = &model->half[side];
        uint32_t sack_end = weir_stream_sack_end(stream);

        if (stream->next_seq != half->next_seq || stream->last_ack != half->last_ack ||
            (sack_end && (!half->sack_end || !weir_leq(sack_end, half->sack_end))) ||
            stream->window != half->window || !weir_leq(half->next_win, stream->next_win))
            return false;
        if ((session->flags & STREAMTCP_FLAG_TIMESTAMP) &&
            !timestamps_agree(stream, streams[!side], half))
            return false;
    }
    return true;
}

static uint64_t buffer_end(const TcpStream *stream)
{
    if (!stream->sb.head)
        return StreamingBufferGetConsecutiveDataRightEdge(&stream->sb);

    const StreamingBufferBlock *last = RB_MAX(SBB, (struct SBB *)&stream->sb.sbb_tree);

    return last->offset + last->len;
}

bool weir_stream_lacks_end(const TcpStream *stream)
{
    return !(stream->flags & STREAMTCP_STREAM_FLAG_NOREASSEMBLY) &&
           buffer_end(stream) < weir_stream_offset(stream, stream->next_seq);
}

bool weir_stream_ends_at_next_seq(const TcpStream *stream)
{
    return buffer_end(stream) == weir_stream_offset(stream, stream->next_seq);
}

/* The parser has had all that was acknowledged and captured, or has asked for more than that.
 * Suricata tells it of bytes that the capture missed only when others follow them. */
static bool parser_at_rest(const TcpStream *stream)
{
    uint64_t end = WEIR_MIN(weir_stream_offset(stream, stream->last_ack), buffer_end(stream));
    uint64_t progress = STREAM_APP_PROGRESS(stream);

    return progress >= end || (StreamTcpIsSetStreamFlagAppProtoDetectionCompleted(stream) &&
                               !(stream->flags & STREAMTCP_STREAM_FLAG_HAS_GAP) &&
                               StreamingBufferGetConsecutiveDataRightEdge(&stream->sb) == end &&
                               end - progress < stream->data_required);
}

static bool raw_data_ready(TcpSession *session, const TcpStream *stream, Packet *packet)
{
    uint8_t flags = packet->flowflags;

    /* Suricata picks the stream by the packet's direction. */
    packet->flowflags = stream == &session->client ? FLOW_PKT_TOSERVER : FLOW_PKT_TOCLIENT;

    bool ready = StreamReassembleRawHasDataReady(session, packet);

    packet->flowflags = flags;
    return ready;
}

uint32_t weir_stream_stored_until(const Flow *flow, const TcpStream *stream)
{
    const TcpSession *session = flow->protoctx;
    uint32_t chunk = stream == &session->client ? stream_config.reassembly_toserver_chunk_size
                                                : stream_config.reassembly_toclient_chunk_size;

    /* Urgent data shifts the stream against the sequence numbers. */
    if (!(flow->flags & FLOW_NOPAYLOAD_INSPECTION) || StreamTcpInlineMode() ||
        !(session->flags & STREAMTCP_FLAG_APP_LAYER_DISABLED) ||
        (session->tcp_packet_flags & TH_URG) || (stream->flags & FLUSHED_STREAM) ||
        !weir_stream_ends_at_next_seq(stream))
        return 0;

    uint64_t until = STREAM_RAW_PROGRESS(stream) + chunk;

    return session->reassembly_depth ? WEIR_MIN(until, session->reassembly_depth) : until;
}

/* No acknowledgement of what the stream holds would give Suricata a chunk to inspect. */
static bool is_only_stored(const TcpStream *stream, const struct weir_direction_config *config)
{
    return config->depth && weir_leq(stream->last_ack, stream->next_seq) &&
           weir_leq(stream->next_seq, config->isn + config->depth);
}

static bool stream_at_rest(TcpSession *session, const TcpStream *stream, Packet *packet,
                           const struct weir_direction_config *config)
{
    if (stream->flags & UNSETTLED_STREAM)
        return false;
    if ((stream->flags & STREAMTCP_STREAM_FLAG_NOREASSEMBLY) ||
        (config->flags & WEIR_CONFIG_RECORDS))
        return true;
    if ((stream->flags & STREAMTCP_STREAM_FLAG_DEPTH_REACHED) ||
        raw_data_ready(session, stream, packet))
        return false;
    return weir_stream_is_inert(packet->flow, stream) || is_only_stored(stream, config) ||
           (stream->last_ack == stream->next_seq &&
            ((session->flags & STREAMTCP_FLAG_APP_LAYER_DISABLED) || parser_at_rest(stream)));
}

/* The SSH and TLS parsers ask for it, but Suricata 7 obeys only with stream.bypass. */
static bool awaits_bypass(const TcpSession *session)
{
    return (session->flags & STREAMTCP_FLAG_BYPASS) &&
           (WEIR_SURICATA_MAJOR > 7 || StreamTcpBypassEnabled());
}

bool weir_session_at_rest(TcpSession *session, Packet *packet,
                          const struct weir_direction_config config[2])
{
    /* If more than packet rules ran on this packet, the kernel could not foresee their effect. */
    return !(session->flags & UNSETTLED_SESSION) && !awaits_bypass(session) &&
           !(packet->flags & PKT_DETECT_HAS_STREAMDATA) &&
           stream_at_rest(session, &session->client, packet, &config[0]) &&
           stream_at_rest(session, &session->server, packet, &config[1]);
}

static void raise_to(uint32_t *value, uint32_t floor)
{
    if (weir_leq(*value, floor))
        *value = floor;
}

static void remove_range(TcpStream *stream, StreamTcpSackRecord *range)
{
    stream->sack_size -= range->re - range->le;
    RB_REMOVE(TCPSACK, &stream->sack_tree, range);
    SCFree(range);
    StreamTcpDecrMemuse(sizeof(*range));
}

/* Suricata has seen the block's start, in a SACK that was passed. It joins ranges that touch. */
static void lengthen_sack(TcpStream *stream, const struct weir_sack *sack)
{
    StreamTcpSackRecord *range, *next, *grown = NULL;
    uint32_t right = sack->right;

    if (sack->left == sack->right)
        return;
    RB_FOREACH_SAFE (range, TCPSACK, &stream->sack_tree, next) {
        if (!weir_leq(range->le, sack->right))
            break;
        if (!weir_leq(sack->left, range->re))
            continue;
        raise_to(&right, range->re);
        if (grown)
            remove_range(stream, range);
        else if (weir_leq(range->le, sack->left))
            grown = range;
    }
    if (!grown)
        return;
    stream->sack_size += right - grown->re;
    grown->re = right;
}

void weir_session_repair(const TcpSession *session, TcpStream *const streams[2],
                         const struct weir_flow_state *model, SCTime_t now)
{
    for (int side = 0; side < 2; side++) {
        TcpStream *stream = streams[side];
        const struct weir_half *half = &model->half[side];

        raise_to(&stream->next_seq, half->next_seq);
        raise_to(&stream->last_ack, half->last_ack);
        raise_to(&stream->next_win, half->next_win);
        stream->window = half->window;
        lengthen_sack(stream, &half->sack);
        StreamTcpSackPruneList(stream);
        raise_to(&stream->next_win, stream->last_ack + stream->window + stream->sack_size);
        if (!(session->flags & STREAMTCP_FLAG_TIMESTAMP) || !half->ts_bound)
            continue;
        stream->last_pkt_ts = (uint32_t)SCTIME_SECS(now);
        if (half->ts_kept)
            raise_to(&stream->last_ts, half->ts_kept);
    }
}

/* The switch is private. Parsing an overlap rule turns it on for good, even if that rule is then
 * refused. So Suricata is given a stream of one finished byte to prune. */
bool weir_streams_keep_a_window(void)
{
    static bool known_to_keep;

    if (WEIR_READ(known_to_keep))
        return true;

    TcpSession session = {
        .flags = STREAMTCP_FLAG_APP_LAYER_DISABLED,
        .client = {.tcp_flags = TH_ACK,
                   .last_ack = 1,
                   .raw_progress_rel = 1,
                   .log_progress_rel = 1},
    };

    StreamTcpPruneSession(&(Flow){.protoctx = &session}, STREAM_TOSERVER);
    if (session.client.base_seq)
        return false;
    WEIR_WRITE(known_to_keep, true);
    return true;
}

void weir_stream_prune(Flow *flow, TcpStream *stream, const struct weir_half *model)
{
    const TcpSession *session = flow->protoctx;
    uint32_t window = stream->window;
    /* As in the kernel's advance_base(). */
    uint32_t from = weir_stream_is_inert(flow, stream) ? stream->last_ack : stream->next_seq;

    /* A flow's last inspection has moved the stream on, and its alerts are yet to be logged. */
    if (flow->flow_end_flags || !weir_leq(model->base_seq, from))
        return;
    /* Suricata keeps a window of bytes, so the smallest one that a skipped packet met counts. */
    stream->window = from - model->base_seq;
    StreamTcpPruneSession(flow, stream == &session->client ? STREAM_TOSERVER : STREAM_TOCLIENT);
    stream->window = window;
}
