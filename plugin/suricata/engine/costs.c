// SPDX-License-Identifier: GPL-2.0-only
#include "suricata/engine/costs.h"

#include "suricata/engine/findings.h"
#include "suricata/engine/plugin.h"

#define LOWEST_CLIENT_PORT 32768
/* A rule for fewer addresses than a /24 has, or one that waits for a flow's state, meets few flows.
 */
#define NETWORK_SIZE 256
#define FEW 0.01
/* A server on an unusual port is likelier than one in 65,536. */
#define UNUSUAL_PORTS 100
/* Servers send the data, and clients acknowledge every second packet. */
#define SERVER_SHARE (2.0 / 3)

#define TCP_FLOW (WEIR_IS_TCP | WEIR_IS_ESTABLISHED)
#define UDP_FLOW (WEIR_IS_UDP | WEIR_IS_ESTABLISHED)

/* The long flows of a usual site. */
static const struct kind {
    double share;
    uint32_t traits;
    AppProto app;
    uint16_t port; /* 0 is any */
} kinds[] = {
    {0.6, TCP_FLOW | WEIR_IS_ENCRYPTED, ALPROTO_TLS, 443},
    {0.2, UDP_FLOW | WEIR_IS_QUIC_DONE, ALPROTO_QUIC, 443},
    {0.08, TCP_FLOW, ALPROTO_HTTP1, 80},
    {0.02, TCP_FLOW | WEIR_IS_ENCRYPTED, ALPROTO_SSH, 22},
    {0.06, TCP_FLOW, ALPROTO_UNKNOWN, 0},
    {0.035, UDP_FLOW, ALPROTO_UNKNOWN, 0},
    {0.005, WEIR_IS_UDP | WEIR_IS_NOT_ESTABLISHED, ALPROTO_UNKNOWN, 0},
};

/* How many values from low to high the set holds. */
static double count_in(const struct weir_ruleset *ruleset, uint32_t number, unsigned __int128 low,
                       unsigned __int128 high)
{
    const struct weir_span_set *set = number ? ruleset->sets.items[number - 1] : NULL;
    double count = set ? 0 : (double)(high - low) + 1;

    for (size_t i = 0; set && i < set->count; i++) {
        unsigned __int128 from = WEIR_MAX(set->spans[i].low, low);
        unsigned __int128 to = WEIR_MIN(set->spans[i].high, high);

        count += from <= to ? (double)(to - from) + 1 : 0;
    }
    return count;
}

static double port_reach(const struct weir_ruleset *ruleset, const struct kind *kind,
                         uint32_t client, uint32_t server)
{
    double clients = count_in(ruleset, client, LOWEST_CLIENT_PORT, UINT16_MAX) /
                     (UINT16_MAX + 1 - LOWEST_CLIENT_PORT);
    double servers = count_in(ruleset, server, 0, UINT16_MAX);

    if (kind->port)
        return clients * count_in(ruleset, server, kind->port, kind->port);
    return clients * WEIR_MAX(servers / (UINT16_MAX + 1), 1.0 / UNUSUAL_PORTS);
}

static double address_reach(const struct weir_ruleset *ruleset, const struct weir_scope *scope,
                            bool ipv4)
{
    double reach = scope->excludes & (ipv4 ? WEIR_IS_IPV4 : WEIR_IS_IPV6) ? 0 : 1;

    for (int end = 0; end < 2; end++) {
        uint32_t set = scope->sets[(ipv4 ? WEIR_SOURCE4 : WEIR_SOURCE6) + end];
        double count = count_in(ruleset, set, 0, ~(unsigned __int128)0);

        reach *= count >= NETWORK_SIZE ? 1 : count > 0 ? FEW : 0;
    }
    return reach;
}

static double reach_of(const struct weir_ruleset *ruleset, const struct weir_rule_entry *entry)
{
    const struct weir_scope *scope = &entry->scope;
    uint32_t source = scope->sets[WEIR_SOURCE_PORT], target = scope->sets[WEIR_TARGET_PORT];
    double reach = 0;

    for (const struct kind *kind = kinds; kind < kinds + WEIR_COUNT(kinds); kind++) {
        uint32_t upward = WEIR_IS_TO_SERVER | (kind->traits & WEIR_IS_TCP ? WEIR_IS_EMPTY : 0);
        double share = 0;

        if (scope->excludes & kind->traits)
            continue;
        if (!(scope->excludes & WEIR_IS_TO_CLIENT))
            share += SERVER_SHARE * port_reach(ruleset, kind, target, source);
        if (!(scope->excludes & upward))
            share += (1 - SERVER_SHARE) * port_reach(ruleset, kind, source, target);
        if (scope->app && !AppProtoEquals(scope->app, kind->app))
            share *= kind->app == ALPROTO_UNKNOWN ? FEW : 0;
        reach += kind->share * share;
    }
    return reach * (entry->gates ? FEW : 1) *
           (0.8 * address_reach(ruleset, scope, true) + 0.2 * address_reach(ruleset, scope, false));
}

/* A rule has several entries if it is for both directions, or tags hosts. */
static void add_number(json_t *sums, json_int_t sid, double value)
{
    char key[24];

    snprintf(key, sizeof(key), "%lld", sid);
    json_object_set_new(sums, key, json_real(json_real_value(json_object_get(sums, key)) + value));
}

void weir_add_costs(json_t *findings, const struct weir_ruleset *ruleset)
{
    json_auto_t *reaches = json_object(), *hits = json_object();
    json_t *finding;
    size_t at;

    for (size_t i = 0; i < ruleset->entries.count; i++) {
        const struct weir_rule_entry *entry = &ruleset->entries.items[i];
        uint64_t count = weir_plugin.kernel.groups.space.arena->hits[i % WEIR_HIT_COUNTERS];

        if (!entry->origin)
            continue;
        add_number(reaches, entry->sid, reach_of(ruleset, entry));
        add_number(hits, entry->sid, (double)count);
        if (count)
            weir_add_finding(findings, entry->origin, "hits",
                             "what the kernel checks of it has matched packets");
    }
    json_array_foreach (findings, at, finding) {
        char key[24];

        snprintf(key, sizeof(key), "%lld", json_integer_value(json_object_get(finding, "sid")));
        json_object_set(finding, "reach", json_object_get(reaches, key));
        json_object_set(finding, "hits", json_object_get(hits, key));
    }
}
