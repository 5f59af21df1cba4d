// SPDX-License-Identifier: GPL-2.0-only
#include "suricata/engine/keywords.h"

#include "detect-bytejump.h"
#include "detect-bytetest.h"
#include "detect-content.h"
#include "detect-engine-event.h"
#include "detect-engine-uint.h"
#include "detect-flow.h"
#include "detect-flowbits.h"
#include "detect-flowint.h"
#include "detect-isdataat.h"
#include "detect-threshold.h"

#ifndef DETECT_CONTENT_WITHIN2DEPTH
#define DETECT_CONTENT_WITHIN2DEPTH 0
#define DETECT_CONTENT_DISTANCE2OFFSET 0
#endif

#define CONTENT_VARIABLES                                                                          \
    (DETECT_CONTENT_OFFSET_VAR | DETECT_CONTENT_DEPTH_VAR | DETECT_CONTENT_DISTANCE_VAR |          \
     DETECT_CONTENT_WITHIN_VAR)
#define CONTENT_UNDERSTOOD                                                                         \
    (CONTENT_VARIABLES | DETECT_CONTENT_NOCASE | DETECT_CONTENT_NEGATED | DETECT_CONTENT_OFFSET |  \
     DETECT_CONTENT_DEPTH | DETECT_CONTENT_DISTANCE | DETECT_CONTENT_WITHIN |                      \
     DETECT_CONTENT_STARTS_WITH | DETECT_CONTENT_ENDS_WITH | DETECT_CONTENT_RAWBYTES |             \
     DETECT_CONTENT_REPLACE | DETECT_CONTENT_RELATIVE_NEXT | DETECT_CONTENT_WITHIN2DEPTH |         \
     DETECT_CONTENT_DISTANCE2OFFSET | DETECT_CONTENT_FAST_PATTERN |                                \
     DETECT_CONTENT_FAST_PATTERN_ONLY | DETECT_CONTENT_FAST_PATTERN_CHOP | DETECT_CONTENT_MPM |    \
     DETECT_CONTENT_NO_DOUBLE_INSPECTION_REQUIRED)
#define ISDATAAT_UNDERSTOOD (ISDATAAT_RELATIVE | ISDATAAT_RAWBYTES | ISDATAAT_NEGATED)
#define FLOW_UNDERSTOOD                                                                            \
    (DETECT_FLOW_FLAG_TOSERVER | DETECT_FLOW_FLAG_TOCLIENT | DETECT_FLOW_FLAG_ESTABLISHED |        \
     DETECT_FLOW_FLAG_NOT_ESTABLISHED | DETECT_FLOW_FLAG_STATELESS | DETECT_FLOW_FLAG_ONLYSTREAM | \
     DETECT_FLOW_FLAG_NOSTREAM | DETECT_FLOW_FLAG_NO_FRAG | DETECT_FLOW_FLAG_ONLY_FRAG)
#define TEST_UNDERSTOOD                                                                            \
    (DETECT_BYTETEST_LITTLE | DETECT_BYTETEST_BIG | DETECT_BYTETEST_RELATIVE |                     \
     DETECT_BYTETEST_BITMASK)
#define JUMP_UNDERSTOOD                                                                            \
    (DETECT_BYTEJUMP_BEGIN | DETECT_BYTEJUMP_END | DETECT_BYTEJUMP_LITTLE | DETECT_BYTEJUMP_BIG |  \
     DETECT_BYTEJUMP_RELATIVE | DETECT_BYTEJUMP_ALIGN)

/* Each reader returns false if the rule can never match a skipped packet. */
typedef bool reader(const void *data, struct weir_rule *rule);

/* Checks past the limit are left out, as if they always matched. */
static bool add_check(struct weir_rule *rule, struct weir_check check)
{
    if (rule->check_count < WEIR_OPS_MAX)
        rule->checks[rule->check_count++] = check;
    return true;
}

static bool read_opaque(const void *data, struct weir_rule *rule)
{
    return add_check(rule, (struct weir_check){.op.kind = WEIR_OP_OPAQUE});
}

static bool read_nothing(const void *data, struct weir_rule *rule)
{
    return true;
}

static bool read_never(const void *data, struct weir_rule *rule)
{
    return false;
}

static bool is_modest(int64_t offset)
{
    return offset > -WEIR_UNBOUNDED / 2 && offset < WEIR_UNBOUNDED / 2;
}

/* False if the content's place depends on something that the kernel does not know. */
static bool place_content(const DetectContentData *data, struct weir_op *op)
{
    bool within = data->flags & DETECT_CONTENT_WITHIN;
    int64_t reach = (int64_t)data->distance + data->within;

    /* Suricata takes a limit below the start of the buffer as none. */
    if ((data->flags & CONTENT_VARIABLES) || !is_modest(data->distance) || !is_modest(reach) ||
        (within && reach < 0))
        return false;
    op->content.first = data->offset;
    if (data->depth)
        op->content.limit = data->depth;
    if (within || (data->flags & DETECT_CONTENT_DISTANCE))
        op->flags |= WEIR_OP_RELATIVE;
    if (data->flags & DETECT_CONTENT_DISTANCE)
        op->content.distance = data->distance;
    if (within)
        op->content.limit = (int32_t)WEIR_MIN(op->content.limit, reach);
    return true;
}

static bool read_content(const void *content, struct weir_rule *rule)
{
    const DetectContentData *data = content;
    struct weir_check check = {
        .op = {.kind = WEIR_OP_CONTENT,
               .content = {.len = data->content_len, .limit = WEIR_UNBOUNDED}},
        .bytes = data->content,
        .nocase = data->flags & DETECT_CONTENT_NOCASE,
    };
    bool placed = place_content(data, &check.op);

    if (data->flags & ~CONTENT_UNDERSTOOD)
        return read_opaque(content, rule);
    if (data->flags & DETECT_CONTENT_ENDS_WITH)
        check.op.flags |= WEIR_OP_AT_END;
    if (data->flags & DETECT_CONTENT_NEGATED) {
        if (!placed || (check.op.flags & WEIR_OP_AT_END))
            return true;
        check.op.flags |= WEIR_OP_NEGATED;
    }
    return add_check(rule, check);
}

static bool read_byte_test(const void *test, struct weir_rule *rule)
{
    static const uint32_t tests[] = {
        [DETECT_BYTETEST_OP_LT] = WEIR_TEST_LESS,
        [DETECT_BYTETEST_OP_GT] = WEIR_TEST_GREATER,
        [DETECT_BYTETEST_OP_EQ] = WEIR_TEST_EQUAL,
        [DETECT_BYTETEST_OP_AND] = WEIR_TEST_AND,
        [DETECT_BYTETEST_OP_OR] = WEIR_TEST_LESS | WEIR_TEST_GREATER, /* it is an exclusive or */
        [DETECT_BYTETEST_OP_GE] = WEIR_TEST_GREATER | WEIR_TEST_EQUAL,
        [DETECT_BYTETEST_OP_LE] = WEIR_TEST_LESS | WEIR_TEST_EQUAL,
    };
    const DetectBytetestData *data = test;
    bool masked = data->flags & DETECT_BYTETEST_BITMASK;

    if ((data->flags & ~TEST_UNDERSTOOD) || data->nbytes < 1 || data->nbytes > 8 ||
        data->op >= WEIR_COUNT(tests) || !tests[data->op] || !is_modest(data->offset))
        return true;

    struct weir_op op = {
        .kind = WEIR_OP_TEST,
        .flags = (data->flags & DETECT_BYTETEST_RELATIVE ? WEIR_OP_RELATIVE : 0) |
                 (data->flags & DETECT_BYTETEST_LITTLE ? WEIR_OP_LITTLE : 0) |
                 (data->neg_op ? WEIR_OP_NEGATED : 0),
        .number = {.offset = data->offset,
                   .width = data->nbytes,
                   .test = tests[data->op],
                   .shift = masked ? data->bitmask_shift_count : 0,
                   .mask = masked ? data->bitmask : UINT64_MAX,
                   .value = data->value},
    };

    return add_check(rule, (struct weir_check){.op = op});
}

static bool read_byte_jump(const void *jump, struct weir_rule *rule)
{
    const DetectBytejumpData *data = jump;

    /* Wider values could overflow, which Suricata does in its own way. */
    if ((data->flags & ~JUMP_UNDERSTOOD) || data->nbytes < 1 || data->nbytes > 4 ||
        !is_modest(data->offset))
        return read_opaque(jump, rule);

    struct weir_op op = {
        .kind = WEIR_OP_JUMP,
        .flags = (data->flags & DETECT_BYTEJUMP_RELATIVE ? WEIR_OP_RELATIVE : 0) |
                 (data->flags & DETECT_BYTEJUMP_LITTLE ? WEIR_OP_LITTLE : 0) |
                 (data->flags & DETECT_BYTEJUMP_BEGIN ? WEIR_OP_AT_START : 0) |
                 (data->flags & DETECT_BYTEJUMP_END ? WEIR_OP_AT_END : 0) |
                 (data->flags & DETECT_BYTEJUMP_ALIGN ? WEIR_OP_ALIGN : 0),
        .number = {.offset = data->offset,
                   .width = data->nbytes,
                   .value = data->multiplier,
                   .post_offset = data->post_offset},
    };

    return add_check(rule, (struct weir_check){.op = op});
}

static bool limit_length(struct weir_rule *rule, int64_t min, int64_t max)
{
    rule->min_len = (int32_t)WEIR_MAX(rule->min_len, min);
    rule->max_len = (int32_t)WEIR_MIN(rule->max_len, max);
    return true;
}

static bool read_isdataat(const void *isdataat, struct weir_rule *rule)
{
    const DetectIsdataatData *data = isdataat;
    bool negated = data->flags & ISDATAAT_NEGATED;
    struct weir_op op = {.kind = WEIR_OP_DATA_AT,
                         .flags = negated ? WEIR_OP_NEGATED : 0,
                         .number.offset = data->dataat};

    if (data->flags & ~ISDATAAT_UNDERSTOOD)
        return true;
    if (data->flags & ISDATAAT_RELATIVE)
        return add_check(rule, (struct weir_check){.op = op});
    return negated ? limit_length(rule, 0, data->dataat)
                   : limit_length(rule, WEIR_MIN(data->dataat + 1U, WEIR_PAYLOAD_MAX), INT32_MAX);
}

struct bounds {
    int64_t min, max;
};

static struct bounds bounds_of(DetectUintMode mode, int64_t first, int64_t second)
{
    switch (mode) {
    case DetectUintModeEqual:
        return (struct bounds){first, first};
    case DetectUintModeLt:
        return (struct bounds){0, first - 1};
    case DetectUintModeLte:
        return (struct bounds){0, first};
    case DetectUintModeGt:
        return (struct bounds){first + 1, UINT32_MAX};
    case DetectUintModeGte:
        return (struct bounds){first, UINT32_MAX};
    case DetectUintModeRange:
        return (struct bounds){first + 1, second - 1};
    default:
        return (struct bounds){0, UINT32_MAX};
    }
}

static bool read_dsize(const void *dsize, struct weir_rule *rule)
{
    const DetectU16Data *data = dsize;
    struct bounds bounds = bounds_of(data->mode, data->arg1, data->arg2);

    return limit_length(rule, WEIR_MIN(bounds.min, WEIR_PAYLOAD_MAX), bounds.max);
}

static bool read_stream_size(const void *size, struct weir_rule *rule)
{
    const DetectStreamSizeData *data = size;
    int64_t max = WEIR_MAX(bounds_of(data->du32.mode, data->du32.arg1, data->du32.arg2).max, 1);

    if (data->flags == StreamSizeClient || data->flags == StreamSizeBoth)
        rule->scope.max_sent[0] = max;
    if (data->flags == StreamSizeServer || data->flags == StreamSizeBoth)
        rule->scope.max_sent[1] = max;
    rule->scope.excludes |= WEIR_IS_UDP;
    return true;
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

static bool read_flowbits(const void *flowbits, struct weir_rule *rule)
{
    const DetectFlowbitsData *data = flowbits;
    struct weir_vars *vars = tests_flowbit(data) ? &rule->reads : &rule->writes;

    if (!data->or_list_size)
        add_var(vars, data->idx);
    for (int i = 0; i < data->or_list_size; i++)
        add_var(vars, data->or_list[i]);
    return true;
}

static bool read_flowint(const void *flowint, struct weir_rule *rule)
{
    const DetectFlowintData *data = flowint;

    if (writes_flowint(data))
        add_var(&rule->writes, data->idx);
    else if (tests_flowint(data))
        add_var(&rule->reads, data->idx);
    return true;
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
    reader *read;
} keywords[] = {
    {"content", read_content},
    {"flow", read_flow},
    {"flowbits", read_flowbits},
    {"pcre", read_opaque},
    {"dsize", read_dsize},
    {"byte_test", read_byte_test},
    {"byte_jump", read_byte_jump},
    {"isdataat", read_isdataat},
    {"stream_size", read_stream_size},
    {"flowint", read_flowint},
    {"byte_extract", read_opaque},
    {"byte_math", read_opaque},
    {"base64_decode", read_opaque},
    {"asn1", read_opaque},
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
    {"itype", read_never},
    {"icode", read_never},
    /* These may match. */
    {"tcp.flags", read_nothing},
    {"tcp.seq", read_nothing},
    {"tcp.ack", read_nothing},
    {"tcp.window", read_nothing},
    {"ttl", read_nothing},
    {"id", read_nothing},
    {"tos", read_nothing},
    {"fragbits", read_nothing},
    {"xbits", read_nothing},
    {"hostbits", read_nothing},
    {"iprep", read_nothing},
    {"geoip", read_nothing},
    {"app-layer-protocol", read_nothing},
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
    {"sameip", NULL},
    {"ipopts", NULL},
    {"fragoffset", NULL},
    {"rpc", NULL},
    {"tcp.mss", NULL},
    {"tcp.wscale", NULL},
    {"tcp.session", NULL},
    {"vlan.id", NULL},
    {"vlan.layers", NULL},
    {"icmp_id", NULL},
    {"icmp_seq", NULL},
    {"icmpv6.mtu", NULL},
    {"template2", NULL},
    {"flow.age", NULL},
    {"flow.elephant", NULL},
    {"flow.bytes", NULL},
    {"flow.bytes_toclient", NULL},
    {"flow.bytes_toserver", NULL},
    {"flow.pkts", NULL},
    {"flow.pkts_toclient", NULL},
    {"flow.pkts_toserver", NULL},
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
};

static reader *reader_for(const SigMatchData *keyword)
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

/* Packet buffers, such as tcp.hdr, are engines of their own beside these two lists. */
static bool has_other_engine(const Signature *signature)
{
    for (const DetectEnginePktInspectionEngine *engine = signature->pkt_inspect; engine;
         engine = engine->next) {
        if (engine->sm_list >= DETECT_SM_LIST_MAX)
            return true;
    }
    return false;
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

bool weir_read_keywords(const Signature *signature, struct weir_rule *rule)
{
    static const int conditions[] = {DETECT_SM_LIST_PMATCH, DETECT_SM_LIST_MATCH};
    static const int effects[] = {DETECT_SM_LIST_POSTMATCH, DETECT_SM_LIST_THRESHOLD};
    /* A keyword without a reader may act even if the rule then fails, as lua does. So only what
     * Suricata checks before it counts. */
    bool unknown = has_other_engine(signature) || !weir_keywords_listed(signature) ||
                   weir_drops_for_unseen_fault(signature);

    for (size_t i = 0; i < WEIR_COUNT(conditions); i++) {
        WEIR_EACH_KEYWORD (keyword, signature, conditions[i]) {
            reader *read = reader_for(keyword);

            unknown |= !read;
            if (!unknown && !read(keyword->ctx, rule))
                return false;
            /* Suricata goes on in the decoded data, and never comes back to the payload. */
            if (weir_keyword_is(keyword, "base64_decode")) {
                unknown |= !has_only_readers(signature, DETECT_SM_LIST_BASE64_DATA);
                break;
            }
        }
    }
    for (size_t i = 0; i < WEIR_COUNT(effects); i++) {
        WEIR_EACH_KEYWORD (keyword, signature, effects[i]) {
            reader *read = reader_for(keyword);

            if (!read || !read(keyword->ctx, rule))
                rule->holds = true;
        }
    }
    rule->holds |= unknown || rule->writes.count > WEIR_VARS_MAX;
    rule->writes.count = WEIR_MIN(rule->writes.count, WEIR_VARS_MAX);
    if (unknown || rule->reads.count > WEIR_VARS_MAX)
        rule->reads.count = 0;
    return true;
}

bool weir_vars_allow(const Signature *signature, DetectEngineThreadCtx *detector, Packet *packet)
{
    WEIR_EACH_KEYWORD (keyword, signature, DETECT_SM_LIST_MATCH) {
        const void *data = keyword->ctx;
        bool test = (weir_keyword_is(keyword, "flowbits") && tests_flowbit(data)) ||
                    (weir_keyword_is(keyword, "flowint") && tests_flowint(data));

        if (test && sigmatch_table[keyword->type].Match(detector, packet, signature, data) <= 0)
            return false;
    }
    return true;
}
