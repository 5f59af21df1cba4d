// SPDX-License-Identifier: GPL-2.0-only
#include "suricata/engine/causes.h"

#include "suricata/engine/arrival.h"
#include "suricata/engine/flow_profile.h"
#include "suricata/engine/pcap_log.h"
#include "suricata/engine/plugin.h"
#include "suricata/engine/session.h"
#include "suricata/engine/tls.h"

/* Suricata's usual stream.reassembly.depth. Only what is reassembled beyond it is a setting's. */
#define USUAL_DEPTH (1 << 20)
/* A flow that waits for more packets than this is not being handed over. */
#define LONGEST_WAIT 2048

static __thread struct worker {
    bool judged; /* the packet that it handles */
    weir_blame blame;
    SCTime_t refused_at; /* when stream.reassembly.memcap last refused one of its segments */
    struct weir_tally *tally;
} current;

static bool inspects_tls, inspects_ssh; /* when they are encrypted, too */

/* Through memory, or the compiler would look the thread's copy up again for each use. */
static struct worker *this_worker(void)
{
    struct worker *volatile worker = &current;

    return worker;
}

static bool is_full(const char *name)
{
    const char *value = NULL;

    return SCConfGet(name, &value) == 1 && value && !strcmp(value, "full");
}

void weir_causes_read_settings(void)
{
    inspects_tls = is_full("app-layer.protocols.tls.encryption-handling");
    inspects_ssh = is_full("app-layer.protocols.ssh.encryption-handling");
}

static weir_blame setting(enum weir_culprit_kind kind, uint32_t id)
{
    return weir_blame_of(WEIR_CAUSE_SETTING, kind, id);
}

static uint64_t bytes_sent(const TcpStream *stream)
{
    return weir_stream_offset(stream, stream->next_seq);
}

static weir_blame blame_depth(const Flow *flow)
{
    uint32_t depth = ((const TcpSession *)flow->protoctx)->reassembly_depth;

    if (depth == stream_config.reassembly_depth)
        return setting(WEIR_CULPRIT_DEPTH, 0);
    if (flow->alproto != ALPROTO_UNKNOWN && flow->alproto != ALPROTO_FAILED &&
        depth == AppLayerParserGetStreamDepth(flow))
        return setting(WEIR_CULPRIT_PROTOCOL_DEPTH, flow->alproto);
    return setting(WEIR_CULPRIT_FILE_DEPTH, 0);
}

static weir_blame blame_tls(const TcpStream *stream, const struct weir_rules *rules)
{
    if (StreamTcpInlineMode() || EngineModeIsIPS())
        return WEIR_CAUSE_PARSED;
    if (rules && rules->records_sid)
        return weir_blame_of(WEIR_CAUSE_RULE, WEIR_CULPRIT_TLS_RULE, rules->records_sid);
    if (rules && rules->needs_records)
        return setting(
            weir_pcap_log_dumps_streams() ? WEIR_CULPRIT_PCAP_LOG : WEIR_CULPRIT_FRAME_LOG, 0);
    if (weir_tls_copies_win(stream))
        return setting(WEIR_CULPRIT_OS_POLICY, 0);
    return stream->flags & STREAMTCP_STREAM_FLAG_HAS_GAP ? WEIR_CAUSE_LOSS : WEIR_CAUSE_PARSED;
}

/* Suricata 8 goes on reassembling it, unless it is set to bypass it. */
static bool is_encrypted_ssh(const Flow *flow)
{
    return WEIR_SURICATA_MAJOR > 7 && flow->alproto == ALPROTO_SSH &&
           (inspects_ssh || (flow->flags & FLOW_NOPAYLOAD_INSPECTION));
}

static weir_blame blame_reassembly(const Flow *flow, const TcpStream *stream,
                                   const struct weir_rules *rules)
{
    bool encrypts = flow->alproto == ALPROTO_TLS || flow->alproto == ALPROTO_SSH;
    weir_blame blame = flow->alstate && !encrypts ? WEIR_CAUSE_PARSED : WEIR_CAUSE_START;

    if (is_encrypted_ssh(flow) || (flow->alproto == ALPROTO_TLS && inspects_tls))
        return setting(WEIR_CULPRIT_ENCRYPTION, flow->alproto);
    if (flow->alproto == ALPROTO_TLS && (flow->flags & FLOW_NOPAYLOAD_INSPECTION))
        blame = blame_tls(stream, rules);
    /* The segments around the depth itself are not beyond it. */
    if (blame <= WEIR_CAUSE_PARSED && bytes_sent(stream) > USUAL_DEPTH &&
        ((const TcpSession *)flow->protoctx)->reassembly_depth - 1 >= USUAL_DEPTH)
        return blame_depth(flow);
    return blame;
}

static bool is_reassembled(const Flow *flow, const TcpStream *stream,
                           const struct weir_rules *rules)
{
    return !weir_stream_is_inert(flow, stream) &&
           !(rules && !rules->needs_records && weir_tls_is_counting(flow, stream));
}

static bool are_both_reassembled(const Packet *packet, const struct weir_rules *rules)
{
    const TcpSession *session = packet->flow->protoctx;

    return is_reassembled(packet->flow, &session->client, rules) &&
           is_reassembled(packet->flow, &session->server, rules);
}

/* For a flow in a state that can be handed over. */
static weir_blame blame_wait(const struct weir_handover_view *view)
{
    if (view->resting && !view->slot && !WEIR_READ(weir_plugin.kernel.free_count))
        return setting(WEIR_CULPRIT_MAX_FLOWS, 0);
    if (view->resting || (view->causes && view->causes->taken[WEIR_PASS_STATE] > LONGEST_WAIT))
        return WEIR_CAUSE_OTHER;
    return WEIR_CAUSE_START;
}

static weir_blame blame_tcp(const Packet *packet, const struct weir_rules *rules,
                            const struct weir_handover_view *view)
{
    const Flow *flow = packet->flow;
    const TcpSession *session = flow->protoctx;

    /* The capture has missed the SYN/ACK. */
    if (session && session->state == TCP_SYN_SENT && (flow->flags & FLOW_TO_SRC_SEEN))
        return WEIR_CAUSE_LOSS;
    if (!session || session->state != TCP_ESTABLISHED || (session->flags & STREAMTCP_FLAG_ASYNC))
        return view->slot && !weir_has_session(flow) ? blame_wait(view) : WEIR_CAUSE_OTHER;

    /* An acknowledgement goes with the data that it is for. */
    bool of_client = !!PKT_IS_TOSERVER(packet) == (packet->payload_len > 0);
    const TcpStream *stream = of_client ? &session->client : &session->server;
    const TcpStream *other = of_client ? &session->server : &session->client;

    if (is_reassembled(flow, stream, rules))
        return blame_reassembly(flow, stream, rules);
    /* SSH's window adjustments can hold a fast transfer before it is ever armed. */
    if ((view->was_armed || is_encrypted_ssh(flow)) && is_reassembled(flow, other, rules))
        return blame_reassembly(flow, other, rules);
    return blame_wait(view);
}

/* Suricata sets the flag only when a parser meets the hole. */
static bool has_missed_bytes(const TcpStream *stream)
{
    const StreamingBufferBlock *first = stream->sb.head;

    return (stream->flags & STREAMTCP_STREAM_FLAG_HAS_GAP) || weir_stream_lacks_end(stream) ||
           (first && first->offset > STREAM_BASE_OFFSET(stream));
}

/* Suricata has no event for that, and refuses to grow a buffer somewhat below the cap. */
static bool is_refused_by_memcap(const Packet *packet)
{
    const TcpSession *session = packet->flow->protoctx;

    return packet->payload_len && !(packet->flags & PKT_STREAM_ADD) && session &&
           weir_stream_lacks_end(PKT_IS_TOSERVER(packet) ? &session->client : &session->server) &&
           !StreamTcpReassembleCheckMemcap(StreamTcpReassembleGetMemcap() / 16);
}

/* A flow stays at its start if Suricata lacks the bytes that tell its protocol. */
static weir_blame blame_missed_bytes(const Flow *flow, weir_blame blame)
{
    const TcpSession *session = flow->protoctx;

    if ((blame != WEIR_CAUSE_START && blame != WEIR_CAUSE_LOSS) || !weir_has_session(flow) ||
        !(has_missed_bytes(&session->client) || has_missed_bytes(&session->server)))
        return blame;
    return SCTIME_CMP_GTE(current.refused_at, flow->startts) ? setting(WEIR_CULPRIT_MEMCAP, 0)
                                                             : WEIR_CAUSE_LOSS;
}

/* Some settings keep the kernel from reading the tunnels that it knows. */
static weir_blame blame_shunning(const Packet *packet)
{
    const Packet *outer = packet->recursion_level == 1 ? packet->root : NULL;

    if (!outer || !(outer->proto == IPPROTO_GRE ||
                    (outer->proto == IPPROTO_UDP && weir_is_tunnel_port(outer->dp))))
        return WEIR_CAUSE_OTHER;
    if (weir_pcap_log_is_on())
        return setting(WEIR_CULPRIT_PCAP_LOG, 0);
    return weir_plugin.kernel.control->spanning && !EngineModeIsIPS()
               ? setting(WEIR_CULPRIT_SPANNING, 0)
               : WEIR_CAUSE_OTHER;
}

static weir_blame blame_state(const Packet *packet, const struct weir_rules *rules,
                              const struct weir_handover_view *view)
{
    const Flow *flow = packet->flow;
    /* Nothing else is to blame for what Suricata would reassemble anyway. */
    bool reassembled = weir_has_session(flow) && are_both_reassembled(packet, rules);

    if (view->shunned && !reassembled)
        return blame_shunning(packet);
    if (flow->flags & (FLOW_ACTION_DROP | FLOW_WRONG_THREAD))
        return WEIR_CAUSE_OTHER;

    weir_blame blame = view->causes ? blame_wait(view) : WEIR_CAUSE_OTHER;

    if (flow->proto == IPPROTO_TCP)
        blame = blame_missed_bytes(flow, blame_tcp(packet, rules, view));
    if (weir_pcap_log_wants_flow(flow) && !reassembled)
        return setting(WEIR_CULPRIT_PCAP_LOG, 0);
    return blame;
}

/* A hit on a guard, which has no sid, is a datagram that a parser reads. */
static weir_blame blame_hit(const struct weir_hit_rules *hit, const struct weir_rules *rules)
{
    weir_blame blames[WEIR_HIT_RULES] = {WEIR_CAUSE_PARSED};
    uint32_t count = 0;

    if (!hit->count)
        return weir_blame_of(WEIR_CAUSE_RULE, WEIR_CULPRIT_OVER_BUDGET, 0);
    for (uint32_t i = 0; rules && i < WEIR_MIN(hit->count, (uint32_t)WEIR_HIT_RULES); i++) {
        uint32_t number = hit->numbers[i];
        uint32_t sid = number < rules->set.entries.count ? rules->set.entries.items[number].sid : 0;
        weir_blame blame = weir_blame_of(WEIR_CAUSE_RULE, WEIR_CULPRIT_RULE, sid);
        uint32_t at = 0;

        while (at < count && blames[at] != blame)
            at++;
        if (sid && at == count)
            blames[count++] = blame;
    }
    for (uint32_t at = 1; at < count && current.tally; at++)
        weir_tally_add_culprit(current.tally, blames[at]);
    return blames[0];
}

/* The kernel counts a flow's passes, and each packet takes one of those. So the sums are right
 * although no packet is matched with its own. */
static enum weir_pass take_pass(struct weir_flow_causes *causes, const struct weir_flow *slot)
{
    enum weir_pass pass = WEIR_PASSES - 1;

    if (causes->serial != slot->serial)
        *causes = (struct weir_flow_causes){.serial = slot->serial};
    while (pass != WEIR_PASS_STATE && causes->taken[pass] == WEIR_READ(slot->passes.count[pass]))
        pass--;
    causes->taken[pass]++;
    if (pass == WEIR_PASS_HIT)
        causes->rules = slot->passes.rules;
    return pass;
}

/* What made a flow rest: the most frequent pass of its trial. */
static enum weir_pass commonest_pass(const struct weir_flow_causes *causes)
{
    enum weir_pass most = WEIR_PASS_STATE;

    for (enum weir_pass pass = 0; pass < WEIR_PASSES; pass++) {
        if (causes->taken[pass] > causes->taken[most])
            most = pass;
    }
    return most;
}

/* Out of line, to keep the way short for the flows that were never followed. */
static __attribute__((noinline)) weir_blame blame_flow(const Packet *packet,
                                                       DetectEngineThreadCtx *detector,
                                                       const struct weir_handover_view *view)
{
    enum weir_pass pass = view->slot      ? take_pass(view->causes, view->slot)
                          : view->resting ? commonest_pass(view->causes)
                                          : WEIR_PASS_STATE;

    if (weir_is_paused())
        return WEIR_CAUSE_PAUSED;
    if (pass == WEIR_PASS_STATE)
        return blame_state(packet, weir_rules_of(detector), view);
    if (pass == WEIR_PASS_HIT)
        return blame_hit(&view->causes->rules, weir_rules_of(detector));
    return pass == WEIR_PASS_LOSS ? WEIR_CAUSE_LOSS : WEIR_CAUSE_OTHER;
}

/* What blame_state() finds for HTTP and the like before the depth, which is most of what stays. */
static bool is_plainly_parsed(const Flow *flow)
{
    const TcpSession *session = flow->protoctx;

    return session && session->state == TCP_ESTABLISHED && flow->alstate &&
           flow->alproto != ALPROTO_TLS && flow->alproto != ALPROTO_SSH &&
           !(session->flags & (STREAMTCP_FLAG_APP_LAYER_DISABLED | STREAMTCP_FLAG_ASYNC)) &&
           !((session->client.flags | session->server.flags) &
             STREAMTCP_STREAM_FLAG_NOREASSEMBLY) &&
           bytes_sent(&session->client) + bytes_sent(&session->server) <= USUAL_DEPTH;
}

void weir_causes_judge(const Packet *packet, DetectEngineThreadCtx *detector,
                       const struct weir_handover_view *view)
{
    struct worker *worker = this_worker();
    const Flow *flow = packet->flow;
    bool tcp = flow->proto == IPPROTO_TCP;

    if (tcp && is_refused_by_memcap(packet))
        worker->refused_at = packet->ts;
    worker->judged = true;
    if (view->would_skip)
        worker->blame = WEIR_CAUSE_AUDIT;
    else if (!tcp && flow->proto != IPPROTO_UDP)
        worker->blame = WEIR_CAUSE_OTHER;
    else if (!view->slot && (tcp ? !view->young && !view->resting && is_plainly_parsed(flow)
                                 : flow->alstate && flow->alproto != ALPROTO_QUIC))
        worker->blame = WEIR_CAUSE_PARSED;
    else
        worker->blame = view->young ? WEIR_CAUSE_START : blame_flow(packet, detector, view);
}

/* Packet mode has no flows, and passes only hits. */
static weir_blame blame_unjudged(const Packet *packet)
{
    bool hit = weir_in_packet_mode() && (packet->flags & PKT_WANTS_FLOW) &&
               (packet->proto == IPPROTO_TCP || packet->proto == IPPROTO_UDP);

    return hit ? WEIR_CAUSE_RULE : WEIR_CAUSE_OTHER;
}

void weir_causes_count(const Packet *packet, bool counts)
{
    struct worker *worker = this_worker();
    weir_blame blame = worker->judged ? worker->blame : blame_unjudged(packet);
    size_t interface;

    worker->judged = false;
    if (!counts || (!worker->tally && !(worker->tally = weir_tally_new())))
        return;
    if (!weir_find_interface(packet, &interface))
        interface = 0;
    if (!weir_plugin.offline && weir_plugin.interfaces.items[interface].attach == WEIR_ATTACH_NONE)
        blame = setting(WEIR_CULPRIT_INTERFACE, interface);
    else if (WEIR_SURICATA_MAJOR == 7 && WEIR_READ(weir_plugin.stale_vlan))
        blame = setting(WEIR_CULPRIT_THIRD_VLAN, 0);
    else if (weir_is_paused() && blame != WEIR_CAUSE_AUDIT)
        blame = WEIR_CAUSE_PAUSED;
    weir_tally_add(worker->tally, interface, blame);
}
