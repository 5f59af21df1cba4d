// SPDX-License-Identifier: GPL-2.0-only
#include "suricata/engine/rules.h"

#include "core/log.h"
#include "suricata/engine/config.h"
#include "suricata/engine/costs.h"
#include "suricata/engine/decoders.h"
#include "suricata/engine/findings.h"
#include "suricata/engine/flow_profile.h"
#include "suricata/engine/keywords.h"
#include "suricata/engine/pcap_log.h"
#include "suricata/engine/plugin.h"
#include "suricata/engine/report.h"
#include "suricata/engine/signature.h"
#include "suricata/engine/tally.h"
#include "suricata/engine/tls.h"

#include "detect-tag.h"

#define PROTOCOL_TRAITS (WEIR_IS_TCP | WEIR_IS_UDP | WEIR_IS_GRE | WEIR_IS_IPV4 | WEIR_IS_IPV6)

typedef WEIR_VECTOR(struct weir_span) span_list;

struct loader {
    struct weir_ruleset *set;
    span_list spans;
    int result;
};

static void add_span(struct loader *loader, unsigned __int128 low, unsigned __int128 high)
{
    if (!WEIR_PUSH(loader->spans, (struct weir_span){low, high}))
        loader->result = -ENOMEM;
}

static uint32_t finish_set(struct loader *loader)
{
    int number = weir_ruleset_intern(loader->set, loader->spans.items, loader->spans.count);

    loader->spans.count = 0;
    if (number < 0)
        loader->result = number;
    return number < 0 ? 0 : number;
}

static uint32_t read_ports(struct loader *loader, const DetectPort *port)
{
    for (; port; port = port->next)
        add_span(loader, port->port, port->port2);
    return finish_set(loader);
}

static uint32_t read_ipv4(struct loader *loader, const DetectMatchAddressIPv4 *ranges, int count)
{
    for (int i = 0; i < count; i++)
        add_span(loader, ranges[i].ip, ranges[i].ip2);
    return finish_set(loader);
}

static unsigned __int128 join_words(const uint32_t words[4])
{
    unsigned __int128 value = 0;

    for (int i = 0; i < 4; i++)
        value = value << 32 | words[i];
    return value;
}

static uint32_t read_ipv6(struct loader *loader, const DetectMatchAddressIPv6 *ranges, int count)
{
    for (int i = 0; i < count; i++)
        add_span(loader, join_words(ranges[i].ip), join_words(ranges[i].ip2));
    return finish_set(loader);
}

static void read_sets(struct loader *loader, const Signature *s, uint32_t sets[WEIR_FIELDS])
{
    if (!(s->flags & SIG_FLAG_SRC_ANY)) {
        sets[WEIR_SOURCE4] = read_ipv4(loader, s->addr_src_match4, s->addr_src_match4_cnt);
        sets[WEIR_SOURCE6] = read_ipv6(loader, s->addr_src_match6, s->addr_src_match6_cnt);
    }
    if (!(s->flags & SIG_FLAG_DST_ANY)) {
        sets[WEIR_TARGET4] = read_ipv4(loader, s->addr_dst_match4, s->addr_dst_match4_cnt);
        sets[WEIR_TARGET6] = read_ipv6(loader, s->addr_dst_match6, s->addr_dst_match6_cnt);
    }
    if (!(s->flags & SIG_FLAG_SP_ANY))
        sets[WEIR_SOURCE_PORT] = read_ports(loader, s->sp);
    if (!(s->flags & SIG_FLAG_DP_ANY))
        sets[WEIR_TARGET_PORT] = read_ports(loader, s->dp);
}

static uint32_t excluded_traits(const Signature *s)
{
    uint32_t direction = s->flags & (SIG_FLAG_TOSERVER | SIG_FLAG_TOCLIENT);
    bool gre =
        DetectProtoContainsProto(&s->proto, IPPROTO_GRE) && !(s->mask & SIG_MASK_REQUIRE_FLOW);

    return WEIR_IS_UNINSPECTED | (gre ? 0 : WEIR_IS_GRE) |
           (direction == SIG_FLAG_TOSERVER ? WEIR_IS_TO_CLIENT : 0) |
           (direction == SIG_FLAG_TOCLIENT ? WEIR_IS_TO_SERVER : 0) |
           (DetectProtoContainsProto(&s->proto, IPPROTO_TCP) ? 0 : WEIR_IS_TCP) |
           (DetectProtoContainsProto(&s->proto, IPPROTO_UDP) ? 0 : WEIR_IS_UDP) |
           (s->proto.flags & DETECT_PROTO_IPV4 ? WEIR_IS_IPV6 : 0) |
           (s->proto.flags & DETECT_PROTO_IPV6 ? WEIR_IS_IPV4 : 0) |
           (s->mask & SIG_MASK_REQUIRE_PAYLOAD ? WEIR_IS_ENCRYPTED : 0);
}

static bool can_match_skipped(const Signature *s)
{
    return weir_stage_of(s) != WEIR_STAGE_PASSED &&
           !(s->mask & (SIG_MASK_REQUIRE_FLAGS_INITDEINIT | SIG_MASK_REQUIRE_FLAGS_UNUSUAL));
}

static void add_rule(struct loader *loader, const struct weir_rule *rule)
{
    const Signature *s = rule->origin;
    struct weir_rule added = *rule;

    /* pcap-log needs the packets behind an alert. A guard's hit may raise an event, and so one. */
    added.holds |= weir_pcap_log_follows_alerts() && (!s || (s->action & ACTION_ALERT));
    if (!loader->result)
        loader->result = weir_ruleset_add(loader->set, &added);
}

static void add_signature(struct loader *loader, const Signature *s)
{
    struct weir_rule rule = {
        .sid = s->id,
        .origin = s,
        .scope = {.excludes = excluded_traits(s),
                  .app = s->flags & SIG_FLAG_APPLAYER ? s->alproto : ALPROTO_UNKNOWN},
        .min_len = s->mask & SIG_MASK_REQUIRE_PAYLOAD ? 1 : 0,
        .max_len = WEIR_PAYLOAD_MAX,
        .holds = s->sm_arrays[DETECT_SM_LIST_TMATCH] || (s->action & ~ACTION_ALERT),
    };

    if (!weir_read_keywords(s, &rule))
        return;
    if (weir_stage_of(s) == WEIR_STAGE_EARLY) {
        rule.scope = (struct weir_scope){.excludes = rule.scope.excludes & PROTOCOL_TRAITS};
        rule.gates = 0;
    }
    if (weir_in_packet_mode()) {
        rule.holds = false;
        rule.gates = 0;
    }
    read_sets(loader, s, rule.scope.sets);
    add_rule(loader, &rule);
}

/* A rule of which nothing is relied on: every packet is a hit. */
static void add_unknown(struct loader *loader, const Signature *s)
{
    const struct weir_rule rule = {
        .sid = s->id, .origin = s, .max_len = WEIR_PAYLOAD_MAX, .holds = !weir_in_packet_mode()};

    add_rule(loader, &rule);
}

/* A host tag logs all packets of a host from the moment that any flow sets it, which the kernel
 * would learn too late. So every packet to or from a host that could be tagged is a hit. */
static void add_host_tag(struct loader *loader, const Signature *s, enum weir_rule_field tagged)
{
    uint32_t sets[WEIR_FIELDS] = {0};

    read_sets(loader, s, sets);
    for (int end = WEIR_SOURCE4; end <= WEIR_TARGET4; end++) {
        struct weir_rule rule = {.sid = s->id, .origin = s, .max_len = WEIR_PAYLOAD_MAX};

        rule.scope.sets[end] = sets[tagged];
        rule.scope.sets[end + WEIR_SOURCE6] = sets[tagged + WEIR_SOURCE6];
        add_rule(loader, &rule);
    }
}

static struct weir_check first_byte_test(uint8_t mask, uint8_t value, uint32_t flags)
{
    return (struct weir_check){
        .op = {.kind = WEIR_OP_TEST,
               .flags = flags,
               .number = {.width = 1, .test = WEIR_TEST_EQUAL, .mask = mask, .value = value}}};
}

/* Guards are the datagrams that Suricata's decoders and parsers look into, written as rules. */
static void guard_teredo(struct loader *loader, struct weir_scope teredo)
{
    const struct weir_check ipv6_length = {
        .op = {.kind = WEIR_OP_JUMP,
               .flags = WEIR_OP_AT_START,
               .number = {.offset = 4, .width = 2, .value = 1, .post_offset = 40}}};
    const struct weir_check at_end = {
        .op = {.kind = WEIR_OP_DATA_AT, .flags = WEIR_OP_NEGATED, .number.offset = 1}};
    const struct weir_check origin_indication = {
        .op = {.kind = WEIR_OP_CONTENT, .content = {.len = 2, .limit = 2}},
        .bytes = (const uint8_t *)"\0"};
    /* In a queue, its verdict waits for the inner packet's worker: see may_change_worker(). */
    const struct weir_rule guards[] = {
        {.scope = teredo,
         .holds = weir_plugin.queued,
         .max_len = WEIR_PAYLOAD_MAX,
         .checks = {first_byte_test(0xf0, 0x60, 0), ipv6_length, at_end},
         .check_count = 3},
        {.scope = teredo,
         .holds = weir_plugin.queued,
         .max_len = WEIR_PAYLOAD_MAX,
         .checks = {origin_indication},
         .check_count = 1},
    };

    for (size_t i = 0; i < WEIR_COUNT(guards); i++)
        add_rule(loader, &guards[i]);
}

static void guard_quic(struct loader *loader)
{
    const struct weir_scope quic = {.excludes = WEIR_IS_TCP, .app = ALPROTO_QUIC};
    const struct weir_rule guards[] = {
        /* The parser reads long headers, and until the hello all that lack the fixed bit. */
        {.scope = quic,
         .holds = true,
         .max_len = WEIR_PAYLOAD_MAX,
         .checks = {first_byte_test(0x80, 0x80, 0)},
         .check_count = 1},
        {.scope = {.excludes = WEIR_IS_TCP | WEIR_IS_QUIC_DONE, .app = ALPROTO_QUIC},
         .holds = true,
         .max_len = WEIR_PAYLOAD_MAX,
         .checks = {first_byte_test(0x40, 0, 0)},
         .check_count = 1},
        /* It fails on those too short for the header that their flags announce. An IPS may
         * then drop the flow. */
        {.scope = quic, .holds = EngineModeIsIPS(), .max_len = 16},
        {.scope = quic,
         .holds = EngineModeIsIPS(),
         .max_len = 28,
         .checks = {first_byte_test(0x48, 0x08, 0)},
         .check_count = 1},
        {.scope = quic,
         .holds = EngineModeIsIPS(),
         .max_len = WEIR_GQUIC_HEADER_MAX - 1,
         .checks = {first_byte_test(0x4c, 0x04, 0)},
         .check_count = 1},
    };

    for (size_t i = 0; i < WEIR_COUNT(guards); i++)
        add_rule(loader, &guards[i]);
}

static uint32_t ports_where(struct loader *loader, bool (*test)(uint16_t port))
{
    for (uint32_t port = 0; port <= UINT16_MAX; port++) {
        if (test(port))
            add_span(loader, port, port);
    }
    return finish_set(loader);
}

/* The packets inside a tunnel are inspected even if its own flow is bypassed. The kernel scans an
 * outer payload only if it has not read the packet inside. */
static void guard_tunnel_ports(struct loader *loader, bool packet_mode)
{
    for (int end = WEIR_SOURCE_PORT; end <= WEIR_TARGET_PORT; end++) {
        struct weir_rule tunnel = {
            .scope.excludes = WEIR_IS_TCP, .min_len = 1, .max_len = WEIR_PAYLOAD_MAX};
        struct weir_scope teredo = tunnel.scope;

        tunnel.scope.sets[end] = ports_where(loader, weir_is_tunnel_port);
        add_rule(loader, &tunnel);
        /* Packet mode has no flows by which to tell Teredo. */
        if (!packet_mode)
            continue;
        teredo.sets[end] = ports_where(loader, weir_is_teredo_port);
        guard_teredo(loader, teredo);
    }
}

static void load_exact(struct loader *loader, const Signature *s)
{
    if (can_match_skipped(s))
        add_signature(loader, s);
    WEIR_EACH_KEYWORD (keyword, s, DETECT_SM_LIST_TMATCH) {
        const DetectTagData *tag = (const DetectTagData *)keyword->ctx;

        if (weir_keyword_is(keyword, "tag") && tag->type == DETECT_TAG_TYPE_SESSION)
            continue;
        if (!weir_keyword_is(keyword, "tag")) {
            add_unknown(loader, s);
            continue;
        }
        /* "src" is the source of the packet that matched, and not that of the rule. */
        if (tag->direction != DETECT_TAG_DIR_DST || weir_spans_both_directions(s))
            add_host_tag(loader, s, WEIR_SOURCE4);
        if (tag->direction != DETECT_TAG_DIR_SRC || weir_spans_both_directions(s))
            add_host_tag(loader, s, WEIR_TARGET4);
    }
}

static void note_stream_needs(struct weir_rules *rules, const Signature *s,
                              const struct weir_tls_late_bits *bits)
{
    const char *cause = weir_tls_rule_needs_records(s, bits);

    if (cause)
        weir_add_finding(rules->findings, s, "tls", cause);
    if (cause && !rules->records_sid)
        rules->records_sid = s->id;
    rules->needs_records |= cause != NULL;
    rules->reads_spurious |= strcasestr(s->sig_str, "pkt_spurious_retransmission") != NULL;
}

static int load(struct weir_rules *rules, const DetectEngineCtx *engine)
{
    struct loader loader = {.set = &rules->set};
    bool packet_mode = weir_in_packet_mode();
    struct weir_tls_late_bits late_bits;

    weir_tls_find_late_bits(&late_bits, engine->sig_list);
    if (!packet_mode)
        loader.result = weir_host_lists_find(&rules->lists, engine->sig_list);
    if (weir_plugin.offload.explain)
        rules->findings = json_array();
    weir_describe_decoders(&weir_plugin.kernel.control->decoders);
    guard_tunnel_ports(&loader, packet_mode);
    if (!packet_mode) {
        guard_quic(&loader);
        guard_teredo(&loader, (struct weir_scope){.excludes = WEIR_IS_TCP | WEIR_IS_NOT_TEREDO});
    }
    for (const Signature *s = engine->sig_list; s && !loader.result; s = s->next) {
        const char *lack = packet_mode ? weir_packet_mode_lack(s) : NULL;

        rules->has_frame_rules |= s->frame_inspect != NULL;
        rules->unfit += lack != NULL;
        if (!packet_mode)
            note_stream_needs(rules, s, &late_bits);
        if (lack)
            weir_add_finding(rules->findings, s, "unfit", lack);
        else if (weir_stage_of(s) == WEIR_STAGE_UNKNOWN)
            add_unknown(&loader, s);
        else if (packet_mode)
            add_signature(&loader, s);
        else
            load_exact(&loader, s);
    }
    rules->needs_records |= weir_eve_logs("frame") || StreamTcpInlineMode() || EngineModeIsIPS() ||
                            weir_pcap_log_dumps_streams();
    rules->reads_spurious |= weir_eve_logs_stream_events();
    weir_ruleset_finish(&rules->set);
    weir_find_costly_rules(rules->findings, &rules->set, &rules->lists);
    free(loader.spans.items);
    return loader.result;
}

static void start_packet_mode(const struct weir_rules *rules, uint32_t loaded)
{
    int result = weir_groups_compile_ports(&weir_plugin.kernel.groups);

    if (result < 0)
        weir_log(WEIR_LOG_WARNING,
                 "packet mode: nothing is skipped, since the rules do not fit: %s",
                 strerror(-result));
    else
        weir_log(rules->unfit ? WEIR_LOG_WARNING : WEIR_LOG_NOTICE,
                 "packet mode: %zu of %u rules cannot work this way; `weir explain` lists them",
                 rules->unfit, loaded);
}

static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static struct weir_rules *newest;
static struct weir_rules none; /* Suricata takes NULL for an error of its own */
int weir_rules_context_id;

static void free_rules(struct weir_rules *rules)
{
    weir_groups_forget(&weir_plugin.kernel.groups, &rules->set);
    weir_ruleset_clear(&rules->set);
    weir_host_lists_clear(&rules->lists);
    json_decref(rules->findings);
    free(rules);
}

static struct weir_rules *build(const DetectEngineCtx *engine)
{
    struct weir_groups *groups = &weir_plugin.kernel.groups;
    struct weir_rules *rules = calloc(1, sizeof(*rules));

    if (rules && load(rules, engine) == 0) {
        rules->version = engine->version;
        WEIR_WRITE(groups->control->dataset_writes, rules->lists.writes);
        weir_groups_use(groups, &rules->set);
        weir_tally_restart();
        if (weir_in_packet_mode())
            start_packet_mode(rules, engine->sig_cnt);
        else
            weir_log(WEIR_LOG_INFO,
                     "%u rules leave %zu checks for the packets of handed-over flows",
                     engine->sig_cnt, rules->set.entries.count);
        return rules;
    }
    weir_groups_use(groups, NULL);
    weir_log(WEIR_LOG_WARNING, "out of memory: nothing is skipped until the next rule reload");
    if (rules)
        free_rules(rules);
    return NULL;
}

void *weir_rules_acquire(void *unused)
{
    DetectEngineCtx *engine = DetectEngineGetCurrent();

    if (!engine)
        return &none;
    pthread_mutex_lock(&lock);
    if (!newest || newest->version != engine->version) {
        double began = weir_monotonic_seconds();

        newest = build(engine);
        weir_plugin.read_seconds = weir_monotonic_seconds() - began;
    }

    struct weir_rules *rules = newest ? newest : &none;

    rules->users++;
    pthread_mutex_unlock(&lock);
    DetectEngineDeReference(&engine);
    return rules;
}

void weir_rules_release(void *context)
{
    struct weir_rules *rules = context;

    pthread_mutex_lock(&lock);
    if (rules != &none && --rules->users == 0) {
        if (rules == newest) {
            /* Suricata is shutting down, and the report names rules. */
            if (rules->findings)
                weir_add_costs(rules->findings, &rules->set);
            weir_write_report(json_incref(rules->findings));
            newest = NULL;
        }
        free_rules(rules);
    }
    pthread_mutex_unlock(&lock);
}

const struct weir_rules *weir_rules_of(DetectEngineThreadCtx *detector)
{
    const struct weir_rules *rules =
        detector ? DetectThreadCtxGetGlobalKeywordThreadCtx(detector, weir_rules_context_id) : NULL;

    return rules == &none ? NULL : rules;
}
