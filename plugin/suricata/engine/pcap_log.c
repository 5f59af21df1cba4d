// SPDX-License-Identifier: GPL-2.0-only
#include "suricata/engine/pcap_log.h"

#include "suricata/engine/compat.h"

#define UNLOGGED_STREAM (STREAMTCP_STREAM_FLAG_DEPTH_REACHED | STREAMTCP_STREAM_FLAG_NOREASSEMBLY)

/* Suricata allows one such output. */
static enum {
    OFF,
    ALL,
    ALERTS,
    TAG
} conditional;
static bool uses_depth;

bool weir_pcap_log_read(const SCConfNode *settings)
{
    const char *condition = SCConfNodeLookupChildValue(settings, "conditional") ?: "all";
    const char *depth = SCConfNodeLookupChildValue(settings, "use-stream-depth");

    conditional = ALL;
    if (!strcasecmp(condition, "alerts"))
        conditional = ALERTS;
    else if (!strcasecmp(condition, "tag"))
        conditional = TAG;
    uses_depth = depth && SCConfValIsTrue(depth);
    return conditional != ALL || uses_depth;
}

bool weir_pcap_log_is_on(void)
{
    return conditional != OFF;
}

bool weir_pcap_log_follows_alerts(void)
{
    return conditional == ALERTS;
}

bool weir_pcap_log_dumps_streams(void)
{
    return conditional == ALERTS || conditional == TAG;
}

/* No logger sees a bypassed flow's packets. */
static bool meets_condition(const Flow *flow)
{
    return (conditional == ALL || (conditional == ALERTS && FlowHasAlerts(flow))) &&
           !FlowIsBypassed(flow);
}

bool weir_pcap_log_wants_flow(const Flow *flow)
{
    const TcpSession *session = flow->proto == IPPROTO_TCP ? flow->protoctx : NULL;

    return meets_condition(flow) &&
           !(uses_depth && session &&
             ((session->client.flags | session->server.flags) & UNLOGGED_STREAM));
}

bool weir_pcap_log_wants_more(const Packet *packet)
{
    return meets_condition(packet->flow) && !(uses_depth && (packet->flags & PKT_STREAM_NOPCAPLOG));
}
