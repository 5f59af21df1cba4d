// SPDX-License-Identifier: GPL-2.0-only
#include "suricata/engine/gre.h"

#include "core/log.h"
#include "suricata/engine/plugin.h"
#include "suricata/engine/rules.h"

#define ANY_PORTS (SIG_FLAG_SP_ANY | SIG_FLAG_DP_ANY)

static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static WEIR_VECTOR(const Signature *) ip_only; /* those that can match GRE */
static uint32_t listed_generation, logged_generation, next_way;

static bool list_ip_only(const DetectEngineCtx *engine)
{
    ip_only.count = 0;
    for (const Signature *s = engine->sig_list; s; s = s->next) {
        if (s->type == SIG_TYPE_IPONLY && (s->flags & ANY_PORTS) == ANY_PORTS &&
            DetectProtoContainsProto(&s->proto, IPPROTO_GRE) && !WEIR_PUSH(ip_only, s))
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

static const Signature *ip_only_rule_for(const Packet *outer)
{
    for (size_t i = 0; i < ip_only.count; i++) {
        if (is_source(ip_only.items[i], &outer->src) && is_target(ip_only.items[i], &outer->dst))
            return ip_only.items[i];
    }
    return NULL;
}

static unsigned __int128 value_of(const Address *address)
{
    unsigned __int128 value = 0;

    for (int i = 0; i < (address->family == AF_INET ? 1 : 4); i++)
        value = value << 32 | ntohl(address->addr_data32[i]);
    return value;
}

static bool has_no_app(uint16_t rule, uint16_t flow)
{
    return false;
}

/* With no flow, nothing would tell the kernel when a gate's answer changes. */
static bool is_open(const struct weir_direction *direction, const void *origin, uint32_t gates)
{
    return true;
}

static int choose_plan(const Packet *outer, const struct weir_rules *rules,
                       struct weir_choice *choice)
{
    const struct weir_direction direction = {
        .traits = WEIR_IS_GRE | WEIR_IS_ENCRYPTED | WEIR_IS_NOT_TEREDO |
                  (outer->src.family == AF_INET ? WEIR_IS_IPV4 : WEIR_IS_IPV6),
        .source = value_of(&outer->src),
        .target = value_of(&outer->dst),
        .same_app = has_no_app,
        .allows = is_open,
    };
    int result = weir_groups_choose(&weir_plugin.kernel.groups, &rules->set, &direction, choice);

    free(choice->gates.items);
    return result;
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
                      const struct weir_choice *choice, bool refused)
{
    struct weir_gre_ends *ends = &bucket->ways[next_way++ % WEIR_GRE_WAYS];

    for (int way = 0; way < WEIR_GRE_WAYS; way++) {
        if (bucket->ways[way].generation != choice->generation)
            ends = &bucket->ways[way];
    }
    __atomic_add_fetch(&ends->serial, 1, __ATOMIC_SEQ_CST);
    memcpy(ends->addr, key->addr, sizeof(ends->addr));
    ends->generation = choice->generation;
    ends->plan = choice->plan;
    ends->version = key->version;
    ends->refused = refused;
    __atomic_add_fetch(&ends->serial, 1, __ATOMIC_SEQ_CST);
}

static void judge_ends(struct weir_gre_bucket *bucket, const struct weir_key *key,
                       const Packet *outer, DetectEngineThreadCtx *detector)
{
    const struct weir_rules *rules = weir_rules_of(detector);
    struct weir_choice choice = {0};

    /* That fails unless this thread's rules are those of the generation. */
    if (!rules || choose_plan(outer, rules, &choice) < 0 ||
        is_listed(bucket, key, choice.generation))
        return;
    if (listed_generation != choice.generation)
        listed_generation = list_ip_only(detector->de_ctx) ? choice.generation : 0;
    if (!listed_generation)
        return;

    const Signature *s = ip_only_rule_for(outer);

    list_ends(bucket, key, &choice, s);
    if (s && logged_generation != choice.generation) {
        logged_generation = choice.generation;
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
