// SPDX-License-Identifier: GPL-2.0-only
#include "suricata/engine/arrival.h"

#include "suricata/engine/nfqueue.h"
#include "suricata/engine/offline.h"
#include "suricata/engine/plugin.h"

/* A packet that seems to have waited longer in the ring bears another clock's time. */
#define LONGEST_LAG_NS 60000000000ULL

/* Suricata has put back any other tag that Linux stripped. */
static bool lacks_zero_tag(const Packet *packet, const uint8_t *head)
{
    return !weir_plugin.offline && packet->vlan_idx && !packet->vlan_id[0] &&
           !(weir_is_vlan(weir_be16(head + 12)) && !(weir_be16(head + 14) & 0xfff));
}

bool weir_parse_packet(const Packet *packet, struct weir_frame *frame)
{
    uint8_t head[WEIR_HEAD_ROOM] = {0};
    bool queued = weir_plugin.queued;
    size_t interface = queued ? weir_nfqueue_index(packet) : 0;

    if ((!queued && packet->datalink != LINKTYPE_ETHERNET) || packet->recursion_level)
        return false;
    while (!queued && !weir_plugin.offline && weir_plugin.devices[interface] != packet->livedev) {
        if (++interface == weir_plugin.interfaces.count)
            return false;
    }
    *frame = (struct weir_frame){.wire_len = GET_PKT_LEN(packet),
                                 .vlan_mask = weir_plugin.kernel.control->vlan_mask,
                                 .raw_ip = queued,
                                 .iface = interface,
                                 .key.iface = weir_plugin.kernel.control->spanning ? 0 : interface};
    memcpy(head, GET_PKT_DATA(packet), WEIR_MIN(frame->wire_len, WEIR_HEAD));
    frame->stripped_tag = lacks_zero_tag(packet, head) ? WEIR_TAG_STRIPPED : 0;
    return weir_frame_parse(head, frame);
}

bool weir_is_wrapped(const Packet *packet)
{
    struct weir_cursor cursor = {.head = GET_PKT_DATA(packet)};
    struct weir_frame frame = {0};

    if (packet->recursion_level || packet->datalink != LINKTYPE_ETHERNET)
        return packet->recursion_level || !weir_plugin.queued;

    uint32_t type = weir_parse_link(&cursor, &frame);

    return type != ETHERNET_TYPE_IP && type != ETHERNET_TYPE_IPV6;
}

uint64_t weir_arrival_of(const Packet *packet)
{
    if (weir_plugin.queued)
        return weir_nfqueue_id(packet);
    return weir_plugin.offline ? packet->pcap_cnt : weir_nanoseconds(packet->ts);
}

uint64_t weir_arrival_now(const Packet *packet, const struct weir_iface *iface)
{
    if (weir_plugin.offline)
        return weir_offline_position();
    if (weir_plugin.queued)
        return WEIR_READ(weir_plugin.kernel.queues[weir_nfqueue_index(packet)].newest);

    uint64_t now = weir_nanoseconds(TimeGet());

    /* A card may stamp packets by its own clock, which is known only once a flow has shown it. */
    if (now - weir_arrival_of(packet) > LONGEST_LAG_NS)
        now = (uint64_t)(weir_monotonic_seconds() * 1e9) + iface->clock_offset;
    return now - weir_arrival_of(packet) > LONGEST_LAG_NS ? 0 : now - WEIR_CLOCK_JITTER_NS;
}
