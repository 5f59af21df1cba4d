// SPDX-License-Identifier: GPL-2.0-only
#include "suricata/engine/alerts.h"

#include "suricata/engine/handshake.h"
#include "suricata/link/feed.h"
#include "suricata/link/feed_rule.h"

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

/* What the rule asks for, also where Suricata is not inline and drops nothing. */
static const char *action_name(uint8_t action)
{
    if (action & (ACTION_REJECT | ACTION_REJECT_DST | ACTION_REJECT_BOTH))
        return "reject";
    return action & ACTION_DROP ? "drop" : "alert";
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
        .to_client = PKT_IS_TOCLIENT(packet),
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
        alert.action = action_name(packet->alerts.alerts[i].action);
        /* A signature keeps only the description of its class, and its metadata only for EVE. */
        alert.rule = weir_feed_rule(signature->sig_str ? signature->sig_str : "",
                                    signature->msg ? signature->msg : "");
        if (alert.rule)
            weir_feed_put(&alert);
    }
}
