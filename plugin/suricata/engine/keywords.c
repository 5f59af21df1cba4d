// SPDX-License-Identifier: GPL-2.0-only
#include "suricata/engine/keywords.h"

#include "suricata/engine/gates.h"
#include "suricata/engine/header_keywords.h"
#include "suricata/engine/host_lists.h"
#include "suricata/engine/payload_keywords.h"

#include "detect-engine-event.h"
#include "detect-flow.h"
#include "detect-threshold.h"

#define FLOW_UNDERSTOOD                                                                            \
    (DETECT_FLOW_FLAG_TOSERVER | DETECT_FLOW_FLAG_TOCLIENT | DETECT_FLOW_FLAG_ESTABLISHED |        \
     DETECT_FLOW_FLAG_NOT_ESTABLISHED | DETECT_FLOW_FLAG_STATELESS | DETECT_FLOW_FLAG_ONLYSTREAM | \
     DETECT_FLOW_FLAG_NOSTREAM | DETECT_FLOW_FLAG_NO_FRAG | DETECT_FLOW_FLAG_ONLY_FRAG)
static bool read_nothing(const void *data, struct weir_rule *rule)
{
    return true;
}

static bool read_never(const void *data, struct weir_rule *rule)
{
    return false;
}

static bool read_flow(const void *flow, struct weir_rule *rule)
{
    const DetectFlowData *data = flow;

    if (data->flags & ~FLOW_UNDERSTOOD)
        return true;
    if (!(data->flags & DETECT_FLOW_FLAG_STATELESS)) {
        if (data->flags & DETECT_FLOW_FLAG_ESTABLISHED)
            rule->scope.excludes |= WEIR_IS_NOT_ESTABLISHED;
        if (data->flags & DETECT_FLOW_FLAG_NOT_ESTABLISHED)
            rule->scope.excludes |= WEIR_IS_ESTABLISHED;
    }
    return !(data->flags & DETECT_FLOW_FLAG_ONLY_FRAG);
}

/* A rate_filter of threshold.config gives the rule another action, such as drop or pass. */
static bool read_threshold(const void *threshold, struct weir_rule *rule)
{
    rule->holds |= ((const DetectThresholdData *)threshold)->type == TYPE_RATE;
    return true;
}

/* Every keyword that a packet rule may have if any of its keywords is to be relied on. Those with a
 * reader change nothing else that the offload relies on. tests/offload/test_rule_reading.py reads
 * this. */
static const struct {
    const char *name;
    weir_reader *read;
} keywords[] = {
    {"content", weir_read_content},
    {"flow", read_flow},
    {"flowbits", weir_read_flowbits},
    {"pcre", weir_read_opaque},
    {"dsize", weir_read_dsize},
    {"byte_test", weir_read_byte_test},
    {"byte_jump", weir_read_byte_jump},
    {"isdataat", weir_read_isdataat},
    {"stream_size", weir_read_stream_size},
    {"flowint", weir_read_flowint},
    {"byte_extract", weir_read_opaque},
    {"byte_math", weir_read_opaque},
    {"base64_decode", weir_read_opaque},
    {"asn1", weir_read_opaque},
    {"threshold", read_threshold},
    {"detection_filter", read_threshold},
    /* The kernel passes each packet that could raise an event. */
    {"decode-event", read_never},
    {"stream-event", read_never},
    {"engine-event", read_never},
    {"app-layer-event", read_never},
    /* The stated exception. */
    {"ipv4-csum", read_never},
    {"tcpv4-csum", read_never},
    {"tcpv6-csum", read_never},
    {"udpv4-csum", read_never},
    {"udpv6-csum", read_never},
    {"icmpv4-csum", read_never},
    {"icmpv6-csum", read_never},
    /* The kernel passes ICMP and IP options. */
    {"itype", read_never},
    {"icode", read_never},
    {"icmp_id", read_never},
    {"icmp_seq", read_never},
    {"icmpv6.mtu", read_never},
    {"ipopts", read_never},
    /* Only flow.rate-tracking marks a flow as one, and with that the offload is off. */
    {"flow.elephant", read_never},
    /* The kernel checks these in each packet. */
    {"rpc", weir_read_rpc},
    {"tcp.flags", weir_read_tcp_flags},
    {"tcp.seq", weir_read_seq},
    {"tcp.ack", weir_read_ack},
    {"tcp.window", weir_read_window},
    {"tcp.mss", weir_read_mss},
    {"tcp.wscale", weir_read_wscale},
    {"ttl", weir_read_ttl},
    {"template2", weir_read_ttl},
    {"id", weir_read_id},
    {"tos", weir_read_tos},
    {"fragbits", weir_read_fragbits},
    {"fragoffset", weir_read_fragoffset},
    /* These are decided for each flow. */
    {"app-layer-protocol", weir_read_identity},
    {"geoip", weir_read_identity},
    {"iprep", weir_read_identity},
    {"sameip", weir_read_identity},
    {"vlan.id", weir_read_vlan},
    {"vlan.layers", weir_read_state},
    {"tcp.session", weir_read_state},
    {"flow.age", weir_read_age},
    {"flow.bytes", weir_read_bytes},
    {"flow.pkts", weir_read_packets},
    /* These may match: other flows, the clock and the unix socket change them unnoticed. */
    {"xbits", read_nothing},
    {"hostbits", read_nothing},
    /* Only what Suricata checks before these counts, and a match may change later packets. */
    {"lua", NULL},
    {"entropy", NULL},
    {"flowvar", NULL},
    {"pktvar", NULL},
    {"replace", NULL},
    {"bypass", NULL},
    {"config", NULL},
    {"nfq_set_mark", NULL},
    {"tag", NULL},
    /* Packet buffers, and what only a buffer can have: see weir_read_buffers(). */
    {"tcp.hdr", NULL},
    {"udp.hdr", NULL},
    {"ipv4.hdr", NULL},
    {"ipv6.hdr", NULL},
    {"icmpv4.hdr", NULL},
    {"icmpv6.hdr", NULL},
    {"ip.src", NULL},
    {"ip.dst", NULL},
    {"bsize", NULL},
    {"dataset", NULL},
    {"datarep", NULL},
    /* These leave only marks on the signature or on another keyword, where they are read. */
    {"nocase", NULL},
    {"rawbytes", NULL},
    {"offset", NULL},
    {"depth", NULL},
    {"distance", NULL},
    {"within", NULL},
    {"startswith", NULL},
    {"endswith", NULL},
    {"fast_pattern", NULL},
    {"prefilter", NULL},
    {"pkt_data", NULL},
    {"base64_data", NULL},
    {"ip_proto", NULL},
    {"l3_proto", NULL},
    {"alert", NULL},
    {"noalert", NULL},
    {"sid", NULL},
    {"gid", NULL},
    {"rev", NULL},
    {"msg", NULL},
    {"classtype", NULL},
    {"priority", NULL},
    {"reference", NULL},
    {"metadata", NULL},
    {"target", NULL},
    {"requires", NULL},
    /* Other names for tcp.flags and its like. */
    {"flags", NULL},
    {"seq", NULL},
    {"ack", NULL},
    {"window", NULL},
    {"flow.bytes_toclient", NULL},
    {"flow.bytes_toserver", NULL},
    {"flow.pkts_toclient", NULL},
    {"flow.pkts_toserver", NULL},
};

static weir_reader *reader_for(const SigMatchData *keyword)
{
    for (size_t i = 0; i < WEIR_COUNT(keywords); i++) {
        if (weir_keyword_is(keyword, keywords[i].name))
            return keywords[i].read;
    }
    return NULL;
}

static bool is_listed(const char *name, size_t len)
{
    for (size_t i = 0; i < WEIR_COUNT(keywords); i++) {
        if (!strncasecmp(name, keywords[i].name, len) && !keywords[i].name[len])
            return true;
    }
    return false;
}

/* Reads the rule's text, since a modifier leaves nothing in the signature that names it. */
bool weir_keywords_listed(const Signature *signature)
{
    const char *option = strchr(signature->sig_str, '(');

    if (!option)
        return false;
    for (const char *end = option++; (end = strchr(end + 1, ';'));) {
        if (end[-1] == '\\')
            continue;
        option += strspn(option, " \t");
        if (!is_listed(option, strcspn(option, " \t:;")))
            return false;
        option = end + 1;
    }
    return true;
}

static bool has_only_readers(const Signature *signature, int list)
{
    WEIR_EACH_KEYWORD (keyword, signature, list) {
        if (!reader_for(keyword))
            return false;
    }
    return true;
}

/* The kernel skips only in established sessions. Suricata's own rules drop for a handshake event.
 */
static bool is_event_of_established(const SigMatchData *keyword)
{
    static const char *const other_states[] = {"3whs_",    "4whs_",    "fin",       "closewait_",
                                               "closing_", "lastack_", "timewait_", "shutdown_"};

    if (!weir_keyword_is(keyword, "stream-event") && !weir_keyword_is(keyword, "engine-event"))
        return false;

    const char *name = DEvents[((const DetectEngineEventData *)keyword->ctx)->event].event_name;
    size_t prefix = strlen("stream.");
    bool established = !strncmp(name, "stream.", prefix);

    for (size_t i = 0; established && i < WEIR_COUNT(other_states); i++)
        established = strncmp(name + prefix, other_states[i], strlen(other_states[i])) != 0;
    return established;
}

bool weir_drops_for_unseen_fault(const Signature *signature)
{
    bool drops = signature->action & (ACTION_DROP | ACTION_REJECT_ANY), unseen = false;

    WEIR_EACH_KEYWORD (keyword, signature, DETECT_SM_LIST_THRESHOLD)
        drops |= ((const DetectThresholdData *)keyword->ctx)->type == TYPE_RATE;
    WEIR_EACH_KEYWORD (keyword, signature, DETECT_SM_LIST_MATCH) {
        unseen |=
            strstr(sigmatch_table[keyword->type].name, "-csum") || is_event_of_established(keyword);
    }
    return drops && unseen && EngineModeIsIPS();
}

/* False if the rule cannot match. A keyword without a reader may act even if the rule then fails,
 * as lua does. So only what Suricata checks before it counts. */
static bool read_conditions(const Signature *signature, struct weir_rule *rule, bool *unknown)
{
    static const int lists[] = {DETECT_SM_LIST_PMATCH, DETECT_SM_LIST_MATCH};
    bool buffers = !*unknown; /* Suricata checks them first */

    for (size_t i = 0; i < WEIR_COUNT(lists); i++) {
        WEIR_EACH_KEYWORD (keyword, signature, lists[i]) {
            weir_reader *read = reader_for(keyword);

            *unknown |= !read;
            if (!*unknown && !read(keyword->ctx, rule))
                return false;
            /* Suricata goes on in the decoded data, and never comes back to the payload. */
            if (weir_keyword_is(keyword, "base64_decode")) {
                *unknown |= !has_only_readers(signature, DETECT_SM_LIST_BASE64_DATA);
                break;
            }
        }
    }
    if (buffers)
        weir_read_datasets(signature, rule);
    return !buffers || weir_read_buffers(signature, rule);
}

static void read_effects(const Signature *signature, struct weir_rule *rule)
{
    static const int lists[] = {DETECT_SM_LIST_POSTMATCH, DETECT_SM_LIST_THRESHOLD};

    for (size_t i = 0; i < WEIR_COUNT(lists); i++) {
        WEIR_EACH_KEYWORD (keyword, signature, lists[i]) {
            weir_reader *read = reader_for(keyword);

            if (!read || !read(keyword->ctx, rule))
                rule->holds = true;
        }
    }
}

bool weir_read_keywords(const Signature *signature, struct weir_rule *rule)
{
    bool unknown = !weir_buffers_known(signature) || !weir_keywords_listed(signature) ||
                   weir_drops_for_unseen_fault(signature);
    bool writes_dataset = weir_writes_dataset(signature);

    /* Suricata writes the dataset once it has found the fast pattern, before it checks the rest. */
    if (writes_dataset && !unknown) {
        weir_read_fast_pattern(signature, rule);
        weir_read_datasets(signature, rule);
    } else if (!read_conditions(signature, rule, &unknown)) {
        return false;
    }
    read_effects(signature, rule);
    if (!writes_dataset && weir_only_writes_flowbits(signature))
        rule->gates |= WEIR_GATE_NO_EFFECT;

    bool too_many = rule->writes.count > WEIR_VARS_MAX || rule->reads.count > WEIR_VARS_MAX;

    rule->holds |= unknown || writes_dataset || rule->writes.count > WEIR_VARS_MAX;
    rule->writes.count = WEIR_MIN(rule->writes.count, WEIR_VARS_MAX);
    if (unknown || too_many) {
        rule->gates = 0;
        rule->selective = false;
    }
    return true;
}
