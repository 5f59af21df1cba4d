// SPDX-License-Identifier: GPL-2.0-only
#include "suricata/engine/findings.h"

#include "core/text.h"
#include "suricata/engine/keywords.h"
#include "suricata/engine/plugin.h"
#include "suricata/engine/signature.h"

#include "detect-flow.h"

#define FLOW_STATE                                                                                 \
    (DETECT_FLOW_FLAG_ESTABLISHED | DETECT_FLOW_FLAG_NOT_ESTABLISHED | DETECT_FLOW_FLAG_ONLYSTREAM)
/* A payload length from a range narrower than this is rare enough. */
#define NARROW_DSIZE 64

static const char *keyword_lack(const SigMatchData *keyword)
{
    static const char *const stateful[] = {
        "flowbits", "flowint",  "flowvar",  "stream_size",
        "xbits",    "hostbits", "flow.age", "app-layer-protocol"};
    const char *name = sigmatch_table[keyword->type].name;

    if (!strcmp(name, "flow") && (((const DetectFlowData *)keyword->ctx)->flags & FLOW_STATE))
        return "it needs the state of its flow";
    for (size_t i = 0; i < WEIR_COUNT(stateful); i++) {
        if (!strcmp(name, stateful[i]))
            return "it needs earlier packets";
    }
    if (strstr(name, "flow.pkts") || strstr(name, "flow.bytes"))
        return "it needs earlier packets";
    return strstr(name, "-event") || strstr(name, "-csum")
               ? "it needs Suricata to check each packet"
               : NULL;
}

const char *weir_packet_mode_lack(const Signature *s)
{
    uint32_t direction = s->flags & (SIG_FLAG_TOSERVER | SIG_FLAG_TOCLIENT);

    /* Packets of other protocols are never skipped. */
    if (!DetectProtoContainsProto(&s->proto, IPPROTO_TCP) &&
        !DetectProtoContainsProto(&s->proto, IPPROTO_UDP))
        return NULL;
    if (s->app_inspect || s->frame_inspect || s->alproto != ALPROTO_UNKNOWN)
        return "it needs a parsed protocol";
#ifdef SIG_FLAG_REQUIRE_STREAM_ONLY
    if (s->flags & SIG_FLAG_REQUIRE_STREAM_ONLY)
        return "it needs the reassembled stream";
#endif
    if (s->type == SIG_TYPE_IPONLY)
        return "it needs the first packet of each flow";
    if (s->mask & (SIG_MASK_REQUIRE_FLAGS_INITDEINIT | SIG_MASK_REQUIRE_FLAGS_UNUSUAL))
        return "it needs TCP's control packets";
    if (s->sm_arrays[DETECT_SM_LIST_TMATCH])
        return "it tags later packets";
    WEIR_EACH_KEYWORD (keyword, s, DETECT_SM_LIST_MATCH) {
        if (keyword_lack(keyword))
            return keyword_lack(keyword);
    }
    if (direction == SIG_FLAG_TOSERVER || direction == SIG_FLAG_TOCLIENT)
        return "it needs to know which end is the client";
    return NULL;
}

void weir_add_finding(json_t *findings, const Signature *s, const char *kind, const char *cause)
{
    if (!findings)
        return;

    WEIR_FREE char *header = strndup(s->sig_str, strcspn(s->sig_str, "("));

    json_array_append_new(findings,
                          json_pack("{s:s, s:I, s:I, s:o, s:o, s:s}", "kind", kind, "gid",
                                    (json_int_t)s->gid, "sid", (json_int_t)s->id, "msg",
                                    weir_json_text(s->msg ? s->msg : ""), "where",
                                    weir_json_text(header ? header : ""), "cause", cause));
}

static bool rejects_most(const struct weir_ruleset *ruleset, const struct weir_rule_entry *entry)
{
    const struct weir_output *output = &entry->pattern.output;

    for (uint32_t i = 0; i < entry->op_count; i++) {
        const struct weir_op *op = &ruleset->ops.items[entry->first_op + i];
        bool plain = !(op->flags & WEIR_OP_NEGATED);

        if (plain && (op->kind == WEIR_OP_CONTENT ||
                      (op->kind == WEIR_OP_TEST && op->number.test == WEIR_TEST_EQUAL)))
            return true;
    }
    return output->max_len - output->min_len < NARROW_DSIZE;
}

static const char *why_it_blocks(const Signature *s)
{
    enum weir_stage stage = weir_stage_of(s);

    if (stage == WEIR_STAGE_UNKNOWN)
        return "weir does not know when Suricata runs it, so all packets are hits";
    if (stage != WEIR_STAGE_PASSED && !weir_keywords_listed(s))
        return "it has a keyword that weir does not read, so most packets are hits";
    if (weir_drops_for_unseen_fault(s))
        return "it drops for a checksum or a stream event, so all packets are hits";
    return "it has no content for the kernel to find, so most packets are hits";
}

/* A flow is established long before it is handed over, unless it is seen one way only. A rule on
 * UDP alone is taken to be meant for such flows. */
static bool is_for_flow_starts(const struct weir_scope *scope)
{
    return (scope->excludes & WEIR_IS_ESTABLISHED) && !(scope->excludes & WEIR_IS_TCP);
}

/* For a rule that most payloads match. */
static void blame_broad_rule(json_t *findings, const struct weir_rule_entry *entry,
                             const struct weir_host_lists *lists)
{
    const Signature *s = entry->origin;
    enum weir_dataset_trust trust =
        entry->gates & WEIR_GATE_DATASETS ? weir_dataset_trust(lists, s) : WEIR_DATASETS_WATCHED;
    bool settles = (entry->gates & WEIR_GATE_NO_EFFECT) && !entry->op_count;

    if (trust == WEIR_DATASETS_UNWATCHED)
        weir_add_finding(
            findings, s, "blocks",
            "weir cannot foresee the changes to its dataset, so most packets are hits");
    else if (trust == WEIR_DATASETS_WRITTEN)
        weir_add_finding(findings, s, "gated",
                         "a rule writes its dataset, so a host's new flows interrupt the skipping");
    else if (entry->selective || settles)
        return;
    else if (entry->gates & WEIR_GATE_VARS)
        weir_add_finding(findings, s, "gated",
                         "while its flowbits or flowints allow it, most packets are hits");
    else if (entry->gates)
        weir_add_finding(
            findings, s, "gated",
            "while a flow's counts, addresses or state allow it, most packets are hits");
    else if (entry->scope.excludes & WEIR_IS_ESTABLISHED)
        weir_add_finding(findings, s, "gated", "in UDP that gets no answer, most packets are hits");
    else
        weir_add_finding(findings, s, "blocks", why_it_blocks(s));
}

void weir_find_costly_rules(json_t *findings, const struct weir_ruleset *ruleset,
                            const struct weir_host_lists *lists)
{
    for (size_t i = 0; findings && i < ruleset->entries.count; i++) {
        const struct weir_rule_entry *entry = &ruleset->entries.items[i];
        const struct weir_pattern *pattern = &entry->pattern;

        if (!entry->origin || is_for_flow_starts(&entry->scope))
            continue;
        if (!rejects_most(ruleset, entry))
            blame_broad_rule(findings, entry, lists);
        else if (pattern->lane == WEIR_LANE_FLOATING && pattern->len < 4 &&
                 pattern->output.max_len >= WEIR_LARGE_PAYLOAD)
            weir_add_finding(findings, entry->origin, "slows",
                             "its best content is under four bytes and can be anywhere");
    }
}
