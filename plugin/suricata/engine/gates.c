// SPDX-License-Identifier: GPL-2.0-only
#include "suricata/engine/gates.h"

#include "suricata/engine/config.h"
#include "suricata/engine/number.h"

#include "detect-flowbits.h"
#include "detect-flowint.h"
#include "flow-bit.h"
#include "host.h"

/* More than the kernel's idea of the packets' clock may be off. */
#define CLOCK_MARGIN_NS 10000000
#define SECOND_NS 1000000000ULL

extern uint16_t g_vlan_mask;

/* Flowbits and flowints. */

static bool tests_flowbit(const DetectFlowbitsData *data)
{
    return data->cmd == DETECT_FLOWBITS_CMD_ISSET || data->cmd == DETECT_FLOWBITS_CMD_ISNOTSET;
}

static bool writes_flowint(const DetectFlowintData *data)
{
    return data->modifier == FLOWINT_MODIFIER_SET || data->modifier == FLOWINT_MODIFIER_ADD ||
           data->modifier == FLOWINT_MODIFIER_SUB;
}

static bool tests_flowint(const DetectFlowintData *data)
{
    return !writes_flowint(data) && data->targettype != FLOWINT_TARGET_VAR;
}

/* Counts past the limit, which weir_read_keywords() looks for. */
static void add_var(struct weir_vars *vars, uint32_t var)
{
    if (vars->count++ < WEIR_VARS_MAX)
        vars->items[vars->count - 1] = var;
}

bool weir_read_flowbits(const void *flowbits, struct weir_rule *rule)
{
    const DetectFlowbitsData *data = flowbits;
    struct weir_vars *vars = tests_flowbit(data) ? &rule->reads : &rule->writes;

    if (!data->or_list_size)
        add_var(vars, data->idx);
    for (int i = 0; i < data->or_list_size; i++)
        add_var(vars, data->or_list[i]);
    rule->gates |= rule->reads.count ? WEIR_GATE_VARS : 0;
    return true;
}

bool weir_read_flowint(const void *flowint, struct weir_rule *rule)
{
    const DetectFlowintData *data = flowint;

    if (writes_flowint(data))
        add_var(&rule->writes, data->idx);
    else if (tests_flowint(data))
        add_var(&rule->reads, data->idx);
    rule->gates |= rule->reads.count ? WEIR_GATE_VARS : 0;
    return true;
}

bool weir_only_writes_flowbits(const Signature *signature)
{
    /* Even a silent match can use up one of the times that a transaction is logged with an alert.
     */
    bool guesses = signature->alproto != ALPROTO_UNKNOWN &&
                   DetectProtoContainsProto(&signature->proto, IPPROTO_UDP);

    if (signature->action || signature->sm_arrays[DETECT_SM_LIST_TMATCH] ||
        signature->sm_arrays[DETECT_SM_LIST_THRESHOLD] || guesses ||
        weir_setting_is_on("detect.guess-applayer-tx"))
        return false;
    WEIR_EACH_KEYWORD (keyword, signature, DETECT_SM_LIST_MATCH) {
        const void *data = keyword->ctx;

        if ((weir_keyword_is(keyword, "flowbits") && !tests_flowbit(data)) ||
            (weir_keyword_is(keyword, "flowint") && writes_flowint(data)))
            return false;
    }
    WEIR_EACH_KEYWORD (keyword, signature, DETECT_SM_LIST_POSTMATCH) {
        const DetectFlowbitsData *data = (const DetectFlowbitsData *)keyword->ctx;

        if (!weir_keyword_is(keyword, "flowbits") || data->or_list_size ||
            (data->cmd != DETECT_FLOWBITS_CMD_SET && data->cmd != DETECT_FLOWBITS_CMD_UNSET))
            return false;
    }
    return true;
}

static bool changes_flowbits(const Signature *signature, Flow *flow)
{
    WEIR_EACH_KEYWORD (keyword, signature, DETECT_SM_LIST_POSTMATCH) {
        const DetectFlowbitsData *data = (const DetectFlowbitsData *)keyword->ctx;

        if ((bool)FlowBitIsset(flow, data->idx) != (data->cmd == DETECT_FLOWBITS_CMD_SET))
            return true;
    }
    return false;
}

static bool matches(const SigMatchData *keyword, const Signature *signature,
                    const struct weir_detect_context *context, Packet *packet)
{
    return sigmatch_table[keyword->type].Match(context->detector, packet, signature, keyword->ctx) >
           0;
}

static bool vars_allow(const Signature *signature, const struct weir_detect_context *context)
{
    WEIR_EACH_KEYWORD (keyword, signature, DETECT_SM_LIST_MATCH) {
        const void *data = keyword->ctx;
        bool test = (weir_keyword_is(keyword, "flowbits") && tests_flowbit(data)) ||
                    (weir_keyword_is(keyword, "flowint") && tests_flowint(data));

        if (test && !matches(keyword, signature, context, context->packet))
            return false;
    }
    return true;
}

/* Counts. */

enum ends {
    CLIENT = 1,
    SERVER = 2,
    BOTH = 3,
    EITHER = 4,
};

struct count_test {
    enum weir_count count;
    enum ends ends; /* 0: not a test of a count */
    struct weir_range range;
};

static struct count_test stream_test(const DetectStreamSizeData *data)
{
    enum ends ends = data->flags == StreamSizeClient   ? CLIENT
                     : data->flags == StreamSizeServer ? SERVER
                     : data->flags == StreamSizeBoth   ? BOTH
                                                       : EITHER;

    return (struct count_test){WEIR_COUNT_STREAM, ends, weir_range_of(WEIR_COMPARISON(data->du32))};
}

static struct count_test age_test(const DetectU32Data *data)
{
    return (struct count_test){WEIR_COUNT_AGE, CLIENT, weir_range_of(WEIR_COMPARISON(*data))};
}

#if WEIR_SURICATA_MAJOR == 8
/* Not every release has a name for 4, which is both directions. */
static enum ends ends_of(DetectFlowDir direction)
{
    return direction == DETECT_FLOW_TOSERVER   ? CLIENT
           : direction == DETECT_FLOW_TOCLIENT ? SERVER
           : direction == 4                    ? BOTH
                                               : EITHER;
}

static struct count_test packets_test(const DetectFlowPkts *data)
{
    return (struct count_test){WEIR_COUNT_PACKETS, ends_of(data->dir),
                               weir_range_of(WEIR_COMPARISON(data->pkt_data))};
}

static struct count_test bytes_test(const DetectFlowBytes *data)
{
    return (struct count_test){WEIR_COUNT_BYTES, ends_of(data->dir),
                               weir_range_of(WEIR_COMPARISON(data->byte_data))};
}
#else
#define packets_test(data) ((struct count_test){0})
#define bytes_test(data) ((struct count_test){0})
#endif

static struct count_test count_test_of(const SigMatchData *keyword)
{
    const void *data = keyword->ctx;

    if (weir_keyword_is(keyword, "stream_size"))
        return stream_test(data);
    if (weir_keyword_is(keyword, "flow.age"))
        return age_test(data);
    if (weir_keyword_is(keyword, "flow.pkts"))
        return packets_test(data);
    return weir_keyword_is(keyword, "flow.bytes") ? bytes_test(data) : (struct count_test){0};
}

static bool read_count(struct count_test test, struct weir_rule *rule)
{
    /* Early and late in a long flow. */
    static const uint64_t usual[WEIR_COUNTS][2] = {[WEIR_COUNT_PACKETS] = {1000, 10000},
                                                   [WEIR_COUNT_BYTES] = {1000000, 10000000},
                                                   [WEIR_COUNT_STREAM] = {1000000, 10000000},
                                                   [WEIR_COUNT_AGE] = {1, 30}};

    rule->gates |= WEIR_GATE_COUNTS;
    rule->selective |= !weir_range_has(test.range, usual[test.count][0]) &&
                       !weir_range_has(test.range, usual[test.count][1]);
    return true;
}

bool weir_read_stream_size(const void *data, struct weir_rule *rule)
{
    struct count_test test = stream_test(data);

    for (int sender = 0; sender < 2; sender++) {
        if (test.ends != EITHER && (test.ends & 1 << sender))
            rule->scope.max_sent[sender] = WEIR_MAX(WEIR_MIN(test.range.max, UINT32_MAX), 1);
    }
    rule->scope.excludes |= WEIR_IS_UDP;
    return read_count(test, rule);
}

bool weir_read_age(const void *data, struct weir_rule *rule)
{
    return read_count(age_test(data), rule);
}

bool weir_read_bytes(const void *data, struct weir_rule *rule)
{
    return read_count(bytes_test(data), rule);
}

bool weir_read_packets(const void *data, struct weir_rule *rule)
{
    return read_count(packets_test(data), rule);
}

static uint64_t count_of(const Flow *flow, enum weir_count count, int sender)
{
    const TcpSession *session = flow->protoctx;

    switch (count) {
    case WEIR_COUNT_PACKETS:
        return sender ? flow->tosrcpktcnt : flow->todstpktcnt;
    case WEIR_COUNT_BYTES:
        return sender ? flow->tosrcbytecnt : flow->todstbytecnt;
    case WEIR_COUNT_STREAM:
        return sender ? session->server.next_seq - session->server.isn
                      : session->client.next_seq - session->client.isn;
    default:
        return SCTIME_SECS(flow->lastts) - SCTIME_SECS(flow->startts);
    }
}

static bool count_matches(struct count_test test, int sender, struct weir_detect_context *context)
{
    uint64_t value = count_of(context->packet->flow, test.count, sender);
    uint64_t *next = &context->next_change[test.count][sender];
    uint64_t change = value < test.range.min ? test.range.min : test.range.max + 1;

    /* All but the bytes start over at 2^32. */
    if (test.count != WEIR_COUNT_BYTES && (change <= value || change > UINT32_MAX))
        change = UINT32_MAX + 1ULL;
    if (change > value && (!*next || change < *next))
        *next = change;
    return weir_range_has(test.range, value);
}

static bool count_allows(struct count_test test, struct weir_detect_context *context)
{
    int matched = 0;

    /* Only a segment that holds the flow can start a session. */
    if (test.count == WEIR_COUNT_STREAM && !context->packet->flow->protoctx)
        return false;
    context->limits[0] |= WEIR_LIMIT_COUNTS;
    for (int sender = 0; sender < 2; sender++) {
        if (test.ends == EITHER || (test.ends & 1 << sender))
            matched += count_matches(test, sender, context);
    }
    return matched >= (test.ends == BOTH ? 2 : 1);
}

static bool counts_allow(const Signature *signature, struct weir_detect_context *context)
{
    bool allowed = true;

    WEIR_EACH_KEYWORD (keyword, signature, DETECT_SM_LIST_MATCH) {
        struct count_test test = count_test_of(keyword);

        if (test.ends)
            allowed &= count_allows(test, context);
    }
    return allowed;
}

/* Addresses, protocol and state. */

bool weir_read_state(const void *data, struct weir_rule *rule)
{
    rule->gates |= WEIR_GATE_STATE;
    return true;
}

bool weir_read_identity(const void *data, struct weir_rule *rule)
{
    rule->selective = true;
    return weir_read_state(data, rule);
}

bool weir_read_vlan(const void *data, struct weir_rule *rule)
{
    return !g_vlan_mask || weir_read_identity(data, rule);
}

/* The packet at hand may go the other way, or be an ICMP error about the flow. */
static void address_packet(Packet *packet, int sender)
{
    const Flow *flow = packet->flow;
    bool from_source = sender == ((flow->flags & FLOW_DIR_REVERSED) != 0);

    packet->src.family = packet->dst.family = FLOW_IS_IPV4(flow) ? AF_INET : AF_INET6;
    memcpy(packet->src.addr_data32, (from_source ? flow->src : flow->dst).addr_data32, 16);
    memcpy(packet->dst.addr_data32, (from_source ? flow->dst : flow->src).addr_data32, 16);
    packet->flowflags &= ~(FLOW_PKT_TOSERVER | FLOW_PKT_TOCLIENT);
    packet->flowflags |= sender ? FLOW_PKT_TOCLIENT : FLOW_PKT_TOSERVER;
    packet->flags &= ~(PKT_HOST_SRC_LOOKED_UP | PKT_HOST_DST_LOOKED_UP);
    packet->host_src = packet->host_dst = NULL;
}

/* A tag with the id 0 does not make another flow, so any packet may have more tags than this one,
 * or fewer. */
static bool vlan_allows(const SigMatchData *keyword, const Signature *signature,
                        const struct weir_detect_context *context, Packet *packet)
{
    bool allowed = !g_vlan_mask;

    for (int layers = packet->vlan_id[1] ? 2 : packet->vlan_id[0] != 0; layers <= 2; layers++) {
        packet->vlan_idx = layers;
        allowed |= matches(keyword, signature, context, packet);
    }
    return allowed;
}

/* After an empty datagram, the one that decides its side's protocol does not hold the flow. */
static bool protocol_is_settled(const Flow *flow)
{
    return flow->proto != IPPROTO_UDP ||
           ((flow->alproto_ts != ALPROTO_UNKNOWN || !flow->todstpktcnt) &&
            (flow->alproto_tc != ALPROTO_UNKNOWN || !flow->tosrcpktcnt));
}

static bool keyword_allows(const SigMatchData *keyword, const Signature *signature,
                           struct weir_detect_context *context, Packet *packet)
{
    if (weir_keyword_is(keyword, "iprep")) {
        context->limits[0] |= WEIR_LIMIT_LISTED;
        return weir_reputation_is_loading() || matches(keyword, signature, context, packet);
    }
    if (weir_keyword_is(keyword, "app-layer-protocol"))
        return !protocol_is_settled(packet->flow) || matches(keyword, signature, context, packet);
    if (weir_keyword_is(keyword, "vlan.id") || weir_keyword_is(keyword, "vlan.layers"))
        return vlan_allows(keyword, signature, context, packet);
    if (weir_keyword_is(keyword, "geoip") || weir_keyword_is(keyword, "sameip") ||
        weir_keyword_is(keyword, "tcp.session"))
        return matches(keyword, signature, context, packet);
    return true;
}

static bool flow_allows(const Signature *signature, uint32_t gates, int sender,
                        struct weir_detect_context *context)
{
    uint32_t *const limits[] = {&context->limits[sender], &context->limits[!sender]};
    Packet packet = *context->packet;
    bool allowed = true;

    address_packet(&packet, sender);
    if (gates & WEIR_GATE_DATASETS)
        allowed = weir_datasets_allow(context->lists, signature, &packet, limits);
    WEIR_EACH_KEYWORD (keyword, signature, DETECT_SM_LIST_MATCH) {
        if (gates & WEIR_GATE_STATE)
            allowed &= keyword_allows(keyword, signature, context, &packet);
    }
    HostDeReference(&packet.host_src);
    HostDeReference(&packet.host_dst);
    return allowed;
}

/* Every condition is asked, so that the limits do not depend on which one failed first. */
bool weir_gates_allow(const Signature *signature, uint32_t gates, int sender,
                      struct weir_detect_context *context)
{
    bool allowed = !(gates & WEIR_GATE_VARS) || vars_allow(signature, context);

    if (gates & WEIR_GATE_NO_EFFECT)
        allowed &= changes_flowbits(signature, context->packet->flow);
    if (gates & WEIR_GATE_COUNTS)
        allowed &= counts_allow(signature, context);
    if (gates & (WEIR_GATE_STATE | WEIR_GATE_DATASETS))
        allowed &= flow_allows(signature, gates, sender, context);
    return allowed;
}

uint32_t weir_limit_flags(const struct weir_detect_context *context, int sender)
{
    return context->limits[0] | context->limits[1] ? context->limits[sender] | WEIR_LIMIT_COUNTS
                                                   : 0;
}

/* By how much a count can grow while every answer stays the same. */
static uint32_t headroom(const struct weir_detect_context *context, enum weir_count count,
                         int sender)
{
    uint64_t change = context->next_change[count][sender];

    if (!change)
        return WEIR_HEADROOM_MAX;
    return WEIR_MIN(change - 1 - count_of(context->packet->flow, count, sender), WEIR_HEADROOM_MAX);
}

struct weir_limits weir_limits_of(const struct weir_detect_context *context,
                                  const struct weir_snapshot *probe, int client_side)
{
    const Flow *flow = context->packet->flow;
    const TcpSession *session = flow->proto == IPPROTO_TCP ? flow->protoctx : NULL;
    struct weir_limits limits = {.usage = probe->state.usage, .until = UINT64_MAX};
    uint64_t age = context->next_change[WEIR_COUNT_AGE][0];

    for (int sender = 0; sender < 2; sender++) {
        int side = client_side ^ sender;

        limits.usage.packets[side] += headroom(context, WEIR_COUNT_PACKETS, sender);
        limits.usage.bytes[side] += headroom(context, WEIR_COUNT_BYTES, sender);
        if (session)
            limits.next_seq[side] = (sender ? &session->server : &session->client)->next_seq +
                                    headroom(context, WEIR_COUNT_STREAM, sender);
    }
    if (age)
        limits.until = (SCTIME_SECS(flow->startts) + age) * SECOND_NS - CLOCK_MARGIN_NS -
                       weir_nanoseconds(context->packet->ts) + probe->time;
    return limits;
}
