// SPDX-License-Identifier: GPL-2.0-only
#include "suricata/engine/alerts.h"

#include "suricata/engine/handshake.h"
#include "suricata/link/feed.h"

/* Replaced by a reload. Every worker has left the old rules before the next reload begins, so
 * the one before the last is free. */
static struct {
    DetectAddressHead heads[2];
    const DetectAddressHead *current;
    uint32_t version;
} home;

void weir_alerts_read_home(const DetectEngineCtx *engine)
{
    DetectAddressHead *next = &home.heads[home.current == home.heads];

    if (!SCConfGetNode("vars.address-groups.HOME_NET") ||
        (engine && engine->version == home.version))
        return;
    home.version = engine ? engine->version : 0;
    DetectAddressHeadCleanup(next);
    if (weir_parse_addresses(engine, next, "$HOME_NET") >= 0)
        __atomic_store_n(&home.current, next, __ATOMIC_RELEASE);
}

static struct weir_feed_end describe_end(Address address)
{
    const DetectAddressHead *head = __atomic_load_n(&home.current, __ATOMIC_ACQUIRE);
    struct weir_feed_end end = {.home = DetectAddressLookupInHead(head, &address) != NULL};

    memcpy(end.address, address.addr_data8, sizeof(end.address));
    return end;
}

/* As in Suricata's parser, an option ends at a semicolon that follows no backslash. */
static const char *next_option(const char *at)
{
    while ((at = strchr(at + 1, ';')) && at[-1] == '\\')
        continue;
    return at;
}

/* A signature keeps only the description of its class, so the name comes from its text. */
static void read_class(const char *rule, char name[WEIR_CLASS_ROOM])
{
    for (const char *at = rule ? strchr(rule, '(') : NULL; at; at = next_option(at)) {
        const char *option = at + 1 + strspn(at + 1, " \t");

        if (!strncasecmp(option, "classtype", strlen("classtype")) &&
            sscanf(option + strlen("classtype"), " : %63[A-Za-z0-9_-]", name) == 1)
            return;
    }
}

void weir_alerts_pass_on(const Packet *packet)
{
    if (!weir_feed_is_read() || (packet->src.family != AF_INET && packet->src.family != AF_INET6))
        return;

    const struct weir_feed_alert common = {
        .family = packet->src.family,
        .source = describe_end(packet->src),
        .destination = describe_end(packet->dst),
        .handshake = weir_handshake_proves(packet),
        .tunnel = weir_came_by_tunnel(packet),
    };

    for (uint16_t i = 0; i < packet->alerts.cnt; i++) {
        const Signature *signature = packet->alerts.alerts[i].s;
        struct weir_feed_alert alert = common;

        if (!signature || !(signature->action & ACTION_ALERT))
            continue;
        alert.sid = signature->id;
        alert.severity = signature->prio;
        alert.source.target = signature->flags & SIG_FLAG_SRC_IS_TARGET;
        alert.destination.target = signature->flags & SIG_FLAG_DEST_IS_TARGET;
        read_class(signature->sig_str, alert.class);
        weir_feed_put(&alert);
    }
}
