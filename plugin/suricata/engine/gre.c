// SPDX-License-Identifier: GPL-2.0-only
#include "suricata/engine/gre.h"

#include "core/log.h"
#include "suricata/engine/keywords.h"
#include "suricata/engine/plugin.h"
#include "suricata/engine/rules.h"
#include "suricata/engine/signature.h"

#include "detect-tag.h"

#define ANY_PORTS (SIG_FLAG_SP_ANY | SIG_FLAG_DP_ANY)
#define NEVER_IN_GRE                                                                               \
    (SIG_MASK_REQUIRE_PAYLOAD | SIG_MASK_REQUIRE_FLOW | SIG_MASK_REQUIRE_FLAGS_INITDEINIT |        \
     SIG_MASK_REQUIRE_FLAGS_UNUSUAL)

/* A rule that can match a GRE packet, or make Suricata log one. */
struct gre_rule {
    const Signature *signature;
    bool matches;
    bool tags_source, tags_target; /* a host tag logs all packets to and from that host */
    bool unknown;
};

static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static WEIR_VECTOR(struct gre_rule) gre_rules;
static uint32_t listed_generation, logged_generation, next_way;

static void read_tags(struct gre_rule *rule)
{
    bool both = weir_spans_both_directions(rule->signature);

    WEIR_EACH_KEYWORD (keyword, rule->signature, DETECT_SM_LIST_TMATCH) {
        const DetectTagData *tag = (const DetectTagData *)keyword->ctx;

        if (!weir_keyword_is(keyword, "tag")) {
            rule->unknown = true;
        } else if (tag->type != DETECT_TAG_TYPE_SESSION) {
            rule->tags_source |= both || tag->direction != DETECT_TAG_DIR_DST;
            rule->tags_target |= both || tag->direction != DETECT_TAG_DIR_SRC;
        }
    }
}

/* A GRE packet has no flow, ports or payload. */
static bool can_match_gre(const Signature *s)
{
    struct weir_rule rule = {.max_len = WEIR_PAYLOAD_MAX};

    if (!DetectProtoContainsProto(&s->proto, IPPROTO_GRE))
        return false;
    if (weir_stage_of(s) == WEIR_STAGE_EARLY)
        return true;
    if ((s->flags & ANY_PORTS) != ANY_PORTS)
        return false;
    if (s->type == SIG_TYPE_IPONLY)
        return true;
    return weir_stage_of(s) != WEIR_STAGE_PASSED && !(s->mask & NEVER_IN_GRE) &&
           weir_read_keywords(s, &rule);
}

static bool list_gre_rules(const DetectEngineCtx *engine)
{
    gre_rules.count = 0;
    for (const Signature *s = engine->sig_list; s; s = s->next) {
        struct gre_rule rule = {.signature = s,
                                .matches = can_match_gre(s),
                                .unknown = weir_stage_of(s) == WEIR_STAGE_UNKNOWN};

        read_tags(&rule);
        if ((rule.matches || rule.tags_source || rule.tags_target || rule.unknown) &&
            !WEIR_PUSH(gre_rules, rule))
            return false;
    }
    return true;
}

static bool is_source(const Signature *s, const Address *address)
{
    return (s->flags & SIG_FLAG_SRC_ANY) ||
           (address->family == AF_INET
                ? DetectAddressMatchIPv4(s->addr_src_match4, s->addr_src_match4_cnt, address)
                : DetectAddressMatchIPv6(s->addr_src_match6, s->addr_src_match6_cnt, address));
}

static bool is_target(const Signature *s, const Address *address)
{
    return (s->flags & SIG_FLAG_DST_ANY) ||
           (address->family == AF_INET
                ? DetectAddressMatchIPv4(s->addr_dst_match4, s->addr_dst_match4_cnt, address)
                : DetectAddressMatchIPv6(s->addr_dst_match6, s->addr_dst_match6_cnt, address));
}

static const Signature *rule_for(const Packet *outer)
{
    for (size_t i = 0; i < gre_rules.count; i++) {
        const struct gre_rule *rule = &gre_rules.items[i];
        const Signature *s = rule->signature;

        if (rule->unknown ||
            (rule->matches && is_source(s, &outer->src) && is_target(s, &outer->dst)) ||
            (rule->tags_source && (is_source(s, &outer->src) || is_source(s, &outer->dst))) ||
            (rule->tags_target && (is_target(s, &outer->src) || is_target(s, &outer->dst))))
            return s;
    }
    return NULL;
}

static bool is_listed(const struct weir_gre_bucket *bucket, const struct weir_key *key,
                      uint32_t generation)
{
    for (int way = 0; way < WEIR_GRE_WAYS; way++) {
        if (weir_gre_ends_are(&bucket->ways[way], key, generation))
            return true;
    }
    return false;
}

static void list_ends(struct weir_gre_bucket *bucket, const struct weir_key *key,
                      uint32_t generation, bool unmatched)
{
    struct weir_gre_ends *ends = &bucket->ways[next_way++ % WEIR_GRE_WAYS];

    for (int way = 0; way < WEIR_GRE_WAYS; way++) {
        if (bucket->ways[way].generation != generation)
            ends = &bucket->ways[way];
    }
    __atomic_add_fetch(&ends->serial, 1, __ATOMIC_SEQ_CST);
    memcpy(ends->addr, key->addr, sizeof(ends->addr));
    ends->generation = generation;
    ends->version = key->version;
    ends->unmatched = unmatched;
    __atomic_add_fetch(&ends->serial, 1, __ATOMIC_SEQ_CST);
}

/* Returns 0 if this thread's rules are not those that the kernel runs. */
static uint32_t generation_of(DetectEngineThreadCtx *detector)
{
    struct weir_groups *groups = &weir_plugin.kernel.groups;
    const struct weir_rules *rules = weir_rules_of(detector);

    pthread_mutex_lock(&groups->lock);

    uint32_t generation = rules && groups->ruleset == &rules->set ? groups->control->generation : 0;

    pthread_mutex_unlock(&groups->lock);
    return generation;
}

static void judge_ends(struct weir_gre_bucket *bucket, const struct weir_key *key,
                       const Packet *outer, DetectEngineThreadCtx *detector)
{
    uint32_t generation = generation_of(detector);

    if (!generation || is_listed(bucket, key, generation))
        return;
    if (listed_generation != generation)
        listed_generation = list_gre_rules(detector->de_ctx) ? generation : 0;
    if (!listed_generation)
        return;

    const Signature *s = rule_for(outer);

    list_ends(bucket, key, generation, !s);
    if (s && logged_generation != generation) {
        logged_generation = generation;
        weir_log(WEIR_LOG_WARNING,
                 "nothing is skipped in a GRE tunnel, since sid %u could match its outer packets",
                 s->id);
    }
}

void weir_admit_gre(const Packet *packet, DetectEngineThreadCtx *detector)
{
    struct weir_control *control = weir_plugin.kernel.control;
    const Packet *outer = packet->root;

    if (packet->recursion_level != 1 || !outer || outer->proto != IPPROTO_GRE)
        return;

    struct weir_key key = {.version = outer->src.family == AF_INET ? 4 : 6};
    size_t size = key.version == 4 ? 4 : 16;

    memcpy(key.addr[0], outer->src.addr_data8, size);
    memcpy(key.addr[1], outer->dst.addr_data8, size);

    struct weir_gre_bucket *bucket =
        &weir_plugin.kernel.gre[weir_gre_bucket_of(&key, control->seed)];

    if (is_listed(bucket, &key, WEIR_READ(control->generation)))
        return;
    pthread_mutex_lock(&lock);
    judge_ends(bucket, &key, outer, detector);
    pthread_mutex_unlock(&lock);
}
