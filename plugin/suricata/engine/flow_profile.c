// SPDX-License-Identifier: GPL-2.0-only
#include "suricata/engine/flow_profile.h"

#include "suricata/engine/pcap_log.h"
#include "suricata/engine/plugin.h"
#include "suricata/engine/session.h"

#include "decode-geneve.h"
#include "decode-teredo.h"
#include "decode-vxlan.h"

/* A flow is heard of at least this often while it sends, so it must not time out sooner. */
#define SHORTEST_TIMEOUT 2
#define LONGEST_IDLE 250
#define SENT_CAP 65536U

SC_ATOMIC_EXTERN(unsigned int, flow_flags);

/* Rounded down to a power of two, so that a flow seldom changes its rule group. */
static uint32_t coarse_size(const TcpStream *stream)
{
    uint32_t size = WEIR_MIN(stream->next_seq - stream->isn, SENT_CAP);

    return size ? 1U << (31 - __builtin_clz(size)) : 0;
}

static enum weir_reason tcp_reason(const Flow *flow, const TcpStream *stream, bool records)
{
    if (records)
        return WEIR_REASON_ENCRYPTED;
    if (!weir_stream_is_inert(flow, stream))
        return WEIR_REASON_ACKS;
    if (!(flow->flags & FLOW_NOPAYLOAD_INSPECTION))
        return WEIR_REASON_DEPTH;
    return stream->flags & STREAMTCP_STREAM_FLAG_DEPTH_REACHED ? WEIR_REASON_ENCRYPTED_DEPTH
                                                               : WEIR_REASON_ENCRYPTED;
}

static uint8_t checksum_config(void)
{
    return stream_config.flags & STREAMTCP_INIT_FLAG_CHECKSUM_VALIDATION ? WEIR_CONFIG_CHECKSUM : 0;
}

static bool tcp_profile(const Flow *flow, const struct weir_rules *rules,
                        struct weir_flow_profile *profile)
{
    const TcpSession *session = flow->protoctx;

    if (!session || session->state != TCP_ESTABLISHED || (session->flags & STREAMTCP_FLAG_ASYNC))
        return false;

    const TcpStream *streams[] = {&session->client, &session->server};
    bool tls = rules && !rules->needs_records;
    bool counting[] = {weir_tls_is_counting(flow, streams[0]),
                       weir_tls_is_counting(flow, streams[1])};
    bool records[] = {tls && counting[0], tls && counting[1]};
    uint8_t shared = WEIR_CONFIG_SESSION | WEIR_TIMESTAMP_CONFIG | checksum_config() |
                     (stream_config.liberal_timestamps ? WEIR_CONFIG_LIBERAL : 0) |
                     (records[0] || records[1] ? WEIR_CONFIG_HITS_HOLD : 0);
    /* Each new size has the flow's rules selected again. Rules for an encrypted flow have no
     * pattern, so their gates leave them out by size. */
    bool sized = !(flow->flags & FLOW_NOPAYLOAD_INSPECTION);
    bool any = false;

    for (int sender = 0; sender < 2; sender++) {
        enum weir_reason reason = tcp_reason(flow, streams[sender], records[sender]);
        struct weir_direction_config *config = &profile->config[sender];

        any |= reason != WEIR_REASON_ACKS;
        profile->sent[sender] = sized ? coarse_size(streams[sender]) : 0;
        *config = (struct weir_direction_config){
            .isn = streams[sender]->isn,
            .flags = shared | (reason == WEIR_REASON_ACKS ? 0 : WEIR_CONFIG_DATA),
            .reason = reason,
            .peer_wscale = streams[!sender]->wscale,
        };
        /* Other streams are pruned by Suricata, which ignores the window if it keeps none. */
        if (!counting[sender] || weir_streams_keep_a_window())
            config->flags |= WEIR_CONFIG_OVERLAPS;
        if (reason == WEIR_REASON_ACKS)
            config->depth = weir_stream_stored_until(flow, streams[sender]);
        profile->traits[sender] =
            WEIR_IS_TCP | WEIR_IS_ESTABLISHED |
            (reason == WEIR_REASON_ACKS && !config->depth ? WEIR_IS_EMPTY : 0);
        if (!records[sender])
            continue;
        config->flags |= WEIR_CONFIG_RECORDS;
        config->depth = session->reassembly_depth;
    }
    return any;
}

static void set_both(struct weir_flow_profile *profile, uint32_t traits, enum weir_reason reason)
{
    profile->traits[0] = profile->traits[1] = traits;
    profile->config[0] = profile->config[1] =
        (struct weir_direction_config){.flags = WEIR_CONFIG_DATA, .reason = reason};
}

/* Suricata missed the handshake, or waits for a server that it never sees. Its stream engine then
 * ignores a plain segment. */
static bool sessionless_profile(const Flow *flow, const struct weir_rules *rules,
                                struct weir_flow_profile *profile)
{
    const TcpSession *session = flow->protoctx;
    enum ExceptionPolicy policy = stream_config.midstream_policy;

    if (session ? session->state != TCP_SYN_SENT || stream_config.async_oneside ||
                      (flow->flags & FLOW_TO_SRC_SEEN)
                : stream_config.midstream ||
                      (policy != EXCEPTION_POLICY_NOT_SET && policy != EXCEPTION_POLICY_PASS_FLOW))
        return false;
    set_both(profile, WEIR_IS_TCP | WEIR_IS_NOT_ESTABLISHED, WEIR_REASON_NO_SESSION);
    for (int sender = 0; sender < 2; sender++) {
        profile->config[sender].flags |= checksum_config();
        /* While it waits, it takes half of all sequence numbers for acknowledged ones. */
        if (session && (!rules || rules->reads_spurious)) {
            profile->config[sender].flags &= ~WEIR_CONFIG_DATA;
            profile->traits[sender] |= WEIR_IS_EMPTY;
        }
    }
    return true;
}

bool weir_is_tunnel_port(uint16_t port)
{
    return WEIR_VXLAN_PORT(port) || DecodeGeneveEnabledForPort(port, port);
}

bool weir_is_teredo_port(uint16_t port)
{
    return DecodeTeredoEnabledForPort(port, port);
}

bool weir_carries_tunnel(const Flow *flow)
{
    return flow->proto == IPPROTO_UDP &&
           (weir_is_tunnel_port(flow->sp) || weir_is_tunnel_port(flow->dp));
}

/* The kernel reads one level of tunnels, and none whose outer payload Suricata also parses. */
static bool is_closed_tunnel(const Flow *flow)
{
    return weir_carries_tunnel(flow) && (!weir_plugin.kernel.control->decoders.enabled ||
                                         flow->recursion_level || flow->alproto != ALPROTO_FAILED);
}

static bool state_profile(const Flow *flow, const struct weir_rules *rules,
                          struct weir_flow_profile *profile)
{
    bool udp = flow->proto == IPPROTO_UDP;

    if (!udp && flow->proto != IPPROTO_TCP)
        return false;
    if (flow->flow_state == FLOW_STATE_LOCAL_BYPASSED) {
        set_both(profile, WEIR_IS_UNINSPECTED | (udp ? WEIR_IS_UDP : WEIR_IS_TCP),
                 WEIR_REASON_BYPASSED);
        return true;
    }
    if (flow->flow_state > FLOW_STATE_ESTABLISHED || (flow->flags & FLOW_WRONG_THREAD))
        return false;
    profile->app = flow->alproto;
    if (!udp && !weir_has_session(flow))
        return sessionless_profile(flow, rules, profile);
    if (!udp)
        return tcp_profile(flow, rules, profile);
    if (flow->alproto != ALPROTO_FAILED && flow->alproto != ALPROTO_QUIC)
        return false;
    set_both(profile,
             WEIR_IS_UDP | (flow->flow_state == FLOW_STATE_ESTABLISHED ? WEIR_IS_ESTABLISHED
                                                                       : WEIR_IS_NOT_ESTABLISHED),
             flow->alproto == ALPROTO_QUIC ? WEIR_REASON_QUIC : WEIR_REASON_UDP);
    return true;
}

/* Suricata may enter its emergency mode at any time, and then also evicts flows that are idle. An
 * IPS drops the rest of an evicted flow, so there every pause holds it. */
static uint8_t idle_seconds(const Flow *flow)
{
    const FlowProtoTimeout *emergency = &flow_timeouts_emerg[flow->protomap];
    uint32_t timeout = FlowIsBypassed(flow)                         ? emergency->bypassed_timeout
                       : flow->flow_state == FLOW_STATE_ESTABLISHED ? emergency->est_timeout
                                                                    : emergency->new_timeout;

    timeout = WEIR_MIN(timeout, flow->timeout_policy);
    if (timeout < SHORTEST_TIMEOUT || EngineModeIsIPS() ||
        (SC_ATOMIC_GET(flow_flags) & FLOW_EMERGENCY))
        return 0;
    return WEIR_MIN(timeout - SHORTEST_TIMEOUT, (uint32_t)LONGEST_IDLE);
}

bool weir_flow_profile_of(const Flow *flow, const struct weir_rules *rules,
                          struct weir_flow_profile *profile)
{
    memset(profile, 0, sizeof(*profile));
    if (!state_profile(flow, rules, profile) || (flow->flags & FLOW_ACTION_DROP) ||
        is_closed_tunnel(flow) || flow->timeout_policy < SHORTEST_TIMEOUT ||
        weir_pcap_log_wants_flow(flow))
        return false;

    uint32_t shared = (FLOW_IS_IPV4(flow) ? WEIR_IS_IPV4 : WEIR_IS_IPV6) |
                      (flow->flags & FLOW_NOPAYLOAD_INSPECTION ? WEIR_IS_ENCRYPTED : 0) |
                      (flow->flags & WEIR_FLOW_UNINSPECTED ? WEIR_IS_UNINSPECTED : 0) |
                      (DecodeTeredoEnabledForPort(flow->sp, flow->dp) ? 0 : WEIR_IS_NOT_TEREDO);

    profile->config[0].idle_seconds = profile->config[1].idle_seconds = idle_seconds(flow);
    profile->traits[0] |= shared | WEIR_IS_TO_SERVER;
    profile->traits[1] |= shared | WEIR_IS_TO_CLIENT;
    return true;
}

/* Peers may clear QUIC's fixed bit (RFC 9287). Suricata then reads a short header as gQUIC, and
 * with the lowest bit set as an Initial packet, which makes a transaction unless that side's
 * hello is past. No flag shows that state, but such a packet without a transaction does. */
static void learn_quic(struct weir_flow_hints *hints, const Packet *packet)
{
    const Flow *flow = packet->flow;
    uint64_t transactions = AppLayerParserGetTxCnt(flow, flow->alstate);

    if (transactions != hints->transactions)
        hints->quic_done[0] = hints->quic_done[1] = false;
    else if (packet->proto == IPPROTO_UDP && packet->payload_len >= WEIR_GQUIC_HEADER_MAX &&
             (packet->payload[0] & 0xc1) == 0x01)
        hints->quic_done[!PKT_IS_TOSERVER(packet)] = true;
    hints->transactions = transactions;
}

/* Once one direction is past the depth, the other may never give Suricata cause to run its rules
 * again. Until it does, only its acknowledgements are skipped. */
static void learn_tls(struct weir_flow_hints *hints, const Packet *packet,
                      struct weir_flow_profile *profile)
{
    hints->tls_settled = weir_tls_note_inspection(&hints->tls, packet);
    for (int sender = 0; sender < 2 && !hints->tls_settled; sender++) {
        struct weir_direction_config *own = &profile->config[sender];
        struct weir_direction_config *peer = &profile->config[!sender];

        if ((peer->flags & (WEIR_CONFIG_DATA | WEIR_CONFIG_RECORDS)) != WEIR_CONFIG_DATA)
            continue;
        own->flags &= ~(WEIR_CONFIG_DATA | WEIR_CONFIG_RECORDS | WEIR_CONFIG_HITS_HOLD);
        own->reason = WEIR_REASON_ACKS;
        own->depth = 0;
        peer->flags &= ~WEIR_CONFIG_HITS_HOLD;
        profile->traits[sender] |= WEIR_IS_EMPTY;
    }
}

void weir_learn_hints(struct weir_flow_hints *hints, const Packet *packet,
                      struct weir_flow_profile *profile)
{
    hints->unsummed[!PKT_IS_TOSERVER(packet)] |= (packet->flags & PKT_IGNORE_CHECKSUM) != 0;
    if (profile->app == ALPROTO_QUIC && packet->flow->alstate)
        learn_quic(hints, packet);
    if (profile->config[0].flags & WEIR_CONFIG_HITS_HOLD)
        learn_tls(hints, packet, profile);
    for (int sender = 0; sender < 2; sender++) {
        if (hints->unsummed[sender])
            profile->config[sender].flags &= ~WEIR_CONFIG_CHECKSUM;
        if (hints->quic_done[sender])
            profile->traits[sender] |= WEIR_IS_QUIC_DONE;
    }
}

static bool has_frames(Flow *flow)
{
    const FramesContainer *frames = AppLayerFramesGetContainer(flow);

    return frames && (frames->toserver.cnt || frames->toclient.cnt);
}

bool weir_flow_at_rest(Packet *packet, const struct weir_rules *rules,
                       const struct weir_flow_profile *profile, const struct weir_flow_hints *hints)
{
    Flow *flow = packet->flow;
    bool to_server = PKT_IS_TOSERVER(packet);

    if ((packet->flags & (PKT_HAS_TAG | PKT_FIRST_TAG)) || weir_pcap_log_wants_more(packet))
        return false;
    /* Rules on the protocol run once more in each direction after it is detected. */
    if (flow->flags & (to_server ? FLOW_PROTO_DETECT_TS_DONE : FLOW_PROTO_DETECT_TC_DONE))
        return false;
    if (FlowChangeProto(flow))
        return false;
    if (flow->proto == IPPROTO_UDP)
        return (to_server ? flow->alproto_ts : flow->alproto_tc) != ALPROTO_UNKNOWN;
    if (profile->config[0].reason == WEIR_REASON_NO_SESSION)
        return true;
    /* Suricata 7 inspects open frames at every packet. */
    if (WEIR_SURICATA_MAJOR == 7 && rules->has_frame_rules && has_frames(flow))
        return false;
    if (profile->config[0].flags & WEIR_CONFIG_HITS_HOLD)
        return hints->tls_settled && weir_session_at_rest(flow->protoctx, packet, profile->config);
    return !packet->app_update_direction && !(flow->flags & WEIR_FLOW_APP_PENDING) &&
           weir_session_at_rest(flow->protoctx, packet, profile->config);
}

static bool same_app(uint16_t rule, uint16_t flow)
{
    return AppProtoEquals(rule, flow);
}

static bool allows(const struct weir_direction *direction, const void *origin, uint32_t gates)
{
    return weir_gates_allow(origin, gates, direction->sender, direction->context);
}

static unsigned __int128 address_value(const Flow *flow, const FlowAddress *address)
{
    unsigned __int128 value = 0;

    for (int i = 0; i < (FLOW_IS_IPV4(flow) ? 1 : 4); i++)
        value = value << 32 | ntohl(address->addr_data32[i]);
    return value;
}

struct weir_direction weir_direction_of(const struct weir_flow_profile *profile, int sender,
                                        struct weir_detect_context *context)
{
    const Flow *flow = context->packet->flow;
    bool from_source = sender == ((flow->flags & FLOW_DIR_REVERSED) != 0);

    return (struct weir_direction){
        .traits = profile->traits[sender],
        .source = address_value(flow, from_source ? &flow->src : &flow->dst),
        .target = address_value(flow, from_source ? &flow->dst : &flow->src),
        .source_port = from_source ? flow->sp : flow->dp,
        .target_port = from_source ? flow->dp : flow->sp,
        .sent = {profile->sent[0], profile->sent[1]},
        .app = profile->app,
        .same_app = same_app,
        .allows = allows,
        .sender = sender,
        .context = context,
    };
}
