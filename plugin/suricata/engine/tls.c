// SPDX-License-Identifier: GPL-2.0-only
#include "suricata/engine/tls.h"

#include "suricata/engine/keywords.h"
#include "suricata/engine/session.h"
#include "suricata/engine/signature.h"

#include "app-layer-ssl.h"
#include "detect-flowbits.h"
#include "flow-var.h"

#define HELLOS (SSL_AL_FLAG_STATE_CLIENT_HELLO | SSL_AL_FLAG_STATE_SERVER_HELLO)
#define ENDED_STREAM                                                                               \
    (STREAMTCP_STREAM_FLAG_NOREASSEMBLY | STREAMTCP_STREAM_FLAG_DEPTH_REACHED |                    \
     STREAMTCP_STREAM_FLAG_HAS_GAP)
/* Suricata's work on this many encrypted bytes costs about as much as a hand-over. */
#define BREAK_EVEN 8192UL
/* Larger buffers are left to Suricata to grow, so that its limits on them hold. */
#define ROOM_MAX (16 << 20)

#if WEIR_SURICATA_MAJOR == 7
#define HANDSHAKE_DONE(to_server) TLS_HANDSHAKE_DONE
#else
#define HANDSHAKE_DONE(to_server)                                                                  \
    ((to_server) ? (int)TLS_STATE_CLIENT_HANDSHAKE_DONE : (int)TLS_STATE_SERVER_HANDSHAKE_DONE)
#endif

static SSLStateConnp *parser_of(const Flow *flow, const TcpStream *stream)
{
    SSLState *state = flow->alstate;

    if (flow->alproto != ALPROTO_TLS || !state)
        return NULL;
    return stream == &((TcpSession *)flow->protoctx)->client ? &state->client_connp
                                                             : &state->server_connp;
}

bool weir_tls_copies_win(const TcpStream *stream)
{
    return stream->os_policy == OS_POLICY_OLD_LINUX || stream->os_policy == OS_POLICY_SOLARIS ||
           stream->os_policy == OS_POLICY_HPUX11 || stream->os_policy == OS_POLICY_LAST;
}

bool weir_tls_is_counting(const Flow *flow, const TcpStream *stream)
{
    const TcpSession *session = flow->protoctx;
    const SSLStateConnp *parser = parser_of(flow, stream);
    const SSLState *state = flow->alstate;

    /* Urgent data shifts the stream against the sequence numbers. */
    if (!parser || !(flow->flags & FLOW_NOPAYLOAD_INSPECTION) ||
        (session->flags & STREAMTCP_FLAG_APP_LAYER_DISABLED) ||
        (session->tcp_packet_flags & TH_URG) || AppLayerFramesGetContainer((Flow *)flow) ||
        weir_tls_copies_win(stream))
        return false;
    /* Zeros would hide the gap or the overlap that Suricata meets at the next segment. */
    if (!weir_stream_ends_at_next_seq(stream))
        return false;
    /* After the hellos, the parser no longer reads a record's version. */
    return (stream->flags & (ENDED_STREAM | STREAMTCP_STREAM_FLAG_DISABLE_RAW)) ==
               STREAMTCP_STREAM_FLAG_DISABLE_RAW &&
           (state->flags & HELLOS) == HELLOS && parser->version != TLS_VERSION_UNKNOWN &&
           parser->version != SSL_VERSION_2 && parser->content_type == WEIR_TLS_APPLICATION;
}

/* From a record's start, finds the end of the application records that begin in the bytes. */
static uint32_t past_plain_records(const uint8_t *bytes, uint32_t len, uint32_t at)
{
    while (at < len && len - at >= WEIR_TLS_HEADER && weir_tls_is_plain(bytes + at))
        at += WEIR_TLS_HEADER + weir_be16(bytes + at + 3);
    return at;
}

bool weir_tls_promises_more(const Packet *packet)
{
    const Flow *flow = packet->flow;
    uint32_t len = packet->payload_len;

    return WEIR_MAX(flow->todstbytecnt, flow->tosrcbytecnt) >= 2 * BREAK_EVEN ||
           past_plain_records(packet->payload, len, 0) >= len + BREAK_EVEN;
}

/* False unless the stream holds all bytes from the parser's place up to next_seq. */
static bool unparsed_bytes(const TcpStream *stream, const uint8_t **bytes, uint32_t *len)
{
    const StreamingBufferBlock *block = stream->sb.head;
    uint64_t from = STREAM_APP_PROGRESS(stream), to = weir_stream_offset(stream, stream->next_seq);

    *len = 0;
    if (from != weir_stream_offset(stream, stream->last_ack) || stream->data_required)
        return false;
    if (from < to && !block)
        StreamingBufferGetDataAtOffset(&stream->sb, bytes, len, from);
    else if (from < to && block->offset <= from && block->offset + block->len == to)
        StreamingBufferSBBGetDataAtOffset(&stream->sb, block, bytes, len, from);
    return from + *len == to;
}

bool weir_tls_record_end(const Flow *flow, const TcpStream *stream, uint32_t *end)
{
    const SSLStateConnp *parser = parser_of(flow, stream);
    const uint8_t *bytes = NULL;
    uint32_t len, at = 0;

    if (!parser || !unparsed_bytes(stream, &bytes, &len) ||
        (parser->bytes_processed && parser->bytes_processed < WEIR_TLS_HEADER))
        return false;
    if (parser->bytes_processed)
        at = WEIR_TLS_HEADER + parser->record_length - parser->bytes_processed;
    at = past_plain_records(bytes, len, at);
    if (at < len)
        return false;
    *end = stream->last_ack + at;
    return true;
}

/* As StreamTcpPruneSession() does after each packet that the stream's sender sends. */
static void drop_bytes_before(TcpStream *stream, uint32_t seq)
{
    TcpSegment *segment;

    StreamingBufferSlideToOffset(&stream->sb, &stream_config.sbcnf,
                                 weir_stream_offset(stream, seq));
    stream->base_seq = seq;
    stream->raw_progress_rel = stream->log_progress_rel = 0;
    while ((segment = RB_MIN(TCPSEG, &stream->seg_tree)) &&
           StreamingBufferSegmentIsBeforeWindow(&stream->sb, &segment->sbseg)) {
        RB_REMOVE(TCPSEG, &stream->seg_tree, segment);
        StreamTcpSegmentReturntoPool(segment);
    }
}

/* The size that Suricata grows a buffer to, segment by segment, until it holds that many bytes. */
static size_t grown_size(size_t size, size_t needed)
{
#ifdef STREAMTCP_FLAG_REGION_SIZE /* came with the doubling, in 8.0.9 */
    while (size < needed)
        size += WEIR_MIN(size, 1 << 20);
    return size;
#else
    size_t step = stream_config.sbcnf.buf_size;

    return (needed + step - 1) / step * step;
#endif
}

/* Appends zeros by moving a buffer without gaps to a cleared one. That gets the size which it would
 * have without weir, since Suricata places and limits the bytes behind a hole by it. */
static bool grow_with_zeros(TcpStream *stream, uint64_t from, uint64_t to, uint32_t most_held)
{
    StreamingBufferRegion *region = &stream->sb.region;
    size_t end = to - region->stream_offset, needed = WEIR_MAX(end, WEIR_MIN(most_held, to));

    if (!region->buf_size || region->next || stream->sb.head ||
        STREAM_BASE_OFFSET(stream) != region->stream_offset ||
        from != region->stream_offset + region->buf_offset ||
        region->buf_offset > region->buf_size || needed <= region->buf_size || needed > ROOM_MAX)
        return false;

    size_t size = grown_size(region->buf_size, needed);
    uint8_t *grown = stream_config.sbcnf.Calloc(1, size);

    if (!grown)
        return false;
    memcpy(grown, region->buf, region->buf_offset);
    stream_config.sbcnf.Free(region->buf, region->buf_size);
    region->buf = grown;
    region->buf_size = size;
    region->buf_offset = end;
    return true;
}

/* Zeros stand for the skipped bytes. If stream.reassembly.memcap refuses them, Suricata finds a
 * gap, as it would have with the real ones. */
static void add_zeros(TcpStream *stream, uint64_t from, uint64_t to)
{
    /* Never written. */
    static uint8_t zeros[1 << 20];
    StreamingBufferSegment ignored;

    while (from < to) {
        uint32_t len = WEIR_MIN(to - from, sizeof(zeros));

        if (StreamingBufferInsertAt(&stream->sb, &stream_config.sbcnf, &ignored, zeros, len, from))
            return;
        from += len;
    }
}

void weir_tls_repair(Flow *flow, TcpStream *stream, const struct weir_half *model, bool sent)
{
    if (!weir_tls_is_counting(flow, stream) || stream->data_required ||
        !weir_leq(stream->next_seq, model->next_seq) ||
        !weir_leq(stream->last_ack, model->last_ack))
        return;

    SSLStateConnp *parser = parser_of(flow, stream);
    uint64_t had = weir_stream_offset(stream, stream->next_seq),
             end = weir_stream_offset(stream, model->next_seq);
    /* In a split flow, an ACK can overtake the data that it acknowledges. */
    uint32_t acked = weir_leq(model->last_ack, model->next_seq) ? model->last_ack : model->next_seq;
    bool at_rest = STREAM_APP_PROGRESS(stream) == end;

    if (sent && !weir_leq(model->base_seq, stream->base_seq) && weir_leq(model->base_seq, acked))
        drop_bytes_before(stream, model->base_seq);
    had = WEIR_MAX(had, STREAM_BASE_OFFSET(stream));
    if (had < end && !grow_with_zeros(stream, had, end, model->most_held))
        add_zeros(stream, had, end);
    stream->segs_right_edge = model->next_seq;
    stream->app_progress_rel = (at_rest ? model->next_seq : acked) - stream->base_seq;
    if (at_rest)
        return;
    /* To the parser, all that it has not read yet is the rest of one long record. */
    parser->record_length = model->record_end - acked;
    parser->bytes_processed = parser->record_length ? WEIR_TLS_HEADER : 0;
}

static uint64_t hash_vars(const Flow *flow)
{
    uint64_t hash = 0;

    for (const GenericVar *var = flow->flowvar; var; var = var->next)
        hash = weir_mix(hash + 1, (uint64_t)var->type << 32 | var->idx);
    return hash;
}

bool weir_tls_note_inspection(struct weir_tls_inspections *inspections, const Packet *packet)
{
    const Flow *flow = packet->flow;
    SSLState *state = flow->alstate;
    bool to_server = PKT_IS_TOSERVER(packet);
    int client = AppLayerParserGetStateProgress(IPPROTO_TCP, ALPROTO_TLS, state, STREAM_TOSERVER);
    int server = AppLayerParserGetStateProgress(IPPROTO_TCP, ALPROTO_TLS, state, STREAM_TOCLIENT);
    uint64_t parser =
        weir_mix((uint64_t)state->flags << 32 | state->current_flags,
                 (uint64_t)flow->de_ctx_version << 32 | state->events << 16 | client << 8 | server);
    uint64_t vars = hash_vars(flow);
    bool ran = packet->proto == IPPROTO_TCP &&
               (packet->app_update_direction ||
                (flow->flags & (to_server ? FLOW_TS_APP_UPDATED : FLOW_TC_APP_UPDATED))) &&
               (to_server ? state->tx_data.updated_ts : state->tx_data.updated_tc);

    if (parser != inspections->parser || vars != inspections->vars)
        inspections->done[0] = inspections->done[1] = false;
    /* Parsing comes before the rules, but a flowbit may have been set after some of them. */
    inspections->done[!to_server] |= ran && vars == inspections->vars;
    inspections->parser = parser;
    inspections->vars = vars;
    /* The parser clears current_flags only when it happens to start at a record. */
    return inspections->done[0] && inspections->done[1] && !state->current_flags &&
           client >= HANDSHAKE_DONE(true) && server >= HANDSHAKE_DONE(false);
}

static bool is_any_of(const SigMatchData *keyword, const char *const *names)
{
    while (*names && !weir_keyword_is(keyword, *names))
        names++;
    return *names;
}

static bool reads_only_the_transaction(const DetectEngineAppInspectionEngine *engine)
{
    /* Not lua, dataset or tls_cert_expired, whose answers change with time. */
    static const char *const steady[] = {"content",
                                         "pcre",
                                         "bsize",
                                         "isdataat",
                                         "absent",
                                         "byte_test",
                                         "byte_jump",
                                         "byte_extract",
                                         "app-layer-event",
                                         "ssl_version",
                                         "ssl_state",
                                         "tls.version",
                                         "tls.subject",
                                         "tls.issuerdn",
                                         "tls.fingerprint",
                                         "tls.cert_chain_len",
                                         "tls_cert_notbefore",
                                         "tls_cert_notafter",
                                         NULL};

    for (const SigMatchData *keyword = engine->smd; keyword;
         keyword = keyword->is_last ? NULL : keyword + 1) {
        if (!is_any_of(keyword, steady))
            return false;
    }
    /* A bare hook matches at each run for as long as the transaction stands there. */
    return engine->v2.Callback || engine->progress < HANDSHAKE_DONE(engine->dir == 0);
}

static bool reads_only_the_flow(const Signature *s)
{
    static const char *const steady[] = {"flow", "flowbits", "app-layer-protocol", NULL};

    for (const DetectEnginePktInspectionEngine *engine = s->pkt_inspect; engine;
         engine = engine->next) {
        if (engine->sm_list != DETECT_SM_LIST_MATCH)
            return false;
    }
    WEIR_EACH_KEYWORD (keyword, s, DETECT_SM_LIST_MATCH) {
        if (!is_any_of(keyword, steady))
            return false;
    }
    return true;
}

void weir_tls_find_late_bits(struct weir_tls_late_bits *bits, const Signature *first)
{
    memset(bits, 0, sizeof(*bits));
    for (const Signature *s = first; s; s = s->next) {
        if (weir_stage_of(s) == WEIR_STAGE_PASSED || (s->mask & SIG_MASK_REQUIRE_PAYLOAD))
            continue;
        WEIR_EACH_KEYWORD (keyword, s, DETECT_SM_LIST_POSTMATCH) {
            const DetectFlowbitsData *data = (const DetectFlowbitsData *)keyword->ctx;

            if (weir_keyword_is(keyword, "flowbits"))
                bits->written[data->idx % WEIR_COUNT(bits->written)] = true;
        }
    }
}

/* Whether a transaction's rules run on the packet that sets the bit, or only on a later one,
 * depends on the packets before it. */
static bool reads_late_bit(const Signature *s, const struct weir_tls_late_bits *bits)
{
    bool late = false;

    WEIR_EACH_KEYWORD (keyword, s, DETECT_SM_LIST_MATCH) {
        const DetectFlowbitsData *data = (const DetectFlowbitsData *)keyword->ctx;

        if (!weir_keyword_is(keyword, "flowbits"))
            continue;
        late |= !data->or_list_size && bits->written[data->idx % WEIR_COUNT(bits->written)];
        for (int i = 0; i < data->or_list_size; i++)
            late |= bits->written[data->or_list[i] % WEIR_COUNT(bits->written)];
    }
    return late;
}

const char *weir_tls_rule_needs_records(const Signature *s, const struct weir_tls_late_bits *bits)
{
    bool inspects = false, steady = true;

    if (s->alproto != ALPROTO_TLS && s->alproto != ALPROTO_UNKNOWN)
        return NULL;
    if (s->frame_inspect)
        return "it inspects each record as a frame";
    for (const DetectEngineAppInspectionEngine *engine = s->app_inspect; engine;
         engine = engine->next) {
        if (engine->stream ||
            (engine->alproto != ALPROTO_TLS && engine->alproto != ALPROTO_UNKNOWN))
            continue;

        bool past = engine->mpm && engine->progress < HANDSHAKE_DONE(engine->dir == 0);

        /* Its fast pattern is in the handshake, which Suricata does not search again. */
        if (past && !(s->flags & SIG_FLAG_MPM_NEG))
            return NULL;
        /* Suricata 7 relies on that for a negated one too, and so does not remember the match. */
        if (past && WEIR_SURICATA_MAJOR == 7)
            return "its fast pattern is negated, so Suricata 7 matches it again at each record";
        inspects = true;
        steady &= reads_only_the_transaction(engine);
    }
    if (inspects && (!steady || !reads_only_the_flow(s) || reads_late_bit(s, bits)))
        return "it has no fast pattern in the handshake, and tests something that changes later";
    return NULL;
}
