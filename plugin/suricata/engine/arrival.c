// SPDX-License-Identifier: GPL-2.0-only
#include "suricata/engine/arrival.h"

#include "suricata/engine/nfqueue.h"
#include "suricata/engine/offline.h"
#include "suricata/engine/plugin.h"

/* A packet that seems to have waited longer in the ring bears another clock's time. */
#define LONGEST_LAG_NS 60000000000ULL
/* Linux may stamp a packet only after the kernel program has run. */
#define STAMP_DELAY_NS 10000
/* How much the time that the kernel program reads may differ from the packet's. */
#define CLOCK_JITTER_NS 200000ULL

/* Suricata has put back any other tag that Linux stripped. */
static bool lacks_zero_tag(const Packet *packet, const uint8_t *head)
{
    return !weir_plugin.offline && packet->vlan_idx && !packet->vlan_id[0] &&
           !(weir_is_vlan(weir_be16(head + 12)) && !(weir_be16(head + 14) & 0xfff));
}

bool weir_find_interface(const Packet *packet, size_t *interface)
{
    *interface = weir_plugin.queued ? weir_nfqueue_index(packet) : 0;
    while (!weir_plugin.queued && !weir_plugin.offline &&
           weir_plugin.devices[*interface] != packet->livedev) {
        if (++*interface == weir_plugin.interfaces.count)
            return false;
    }
    return true;
}

void weir_notice_hidden_vlan(const Packet *packet)
{
    struct weir_control *control = weir_plugin.kernel.control;
    const uint8_t *head = GET_PKT_DATA(packet);
    size_t interface;

    if (packet->recursion_level || packet->pkt_src != PKT_SRC_WIRE ||
        !weir_find_interface(packet, &interface) ||
        WEIR_READ(weir_plugin.interfaces.items[interface].link_fd) < 0 ||
        !weir_is_vlan(weir_be16(head + 12)) || lacks_zero_tag(packet, head))
        return;

    struct weir_iface *iface = &control->ifaces[interface];
    uint32_t vlan = weir_be16(head + 14) % WEIR_VLANS;
    uint32_t seen = WEIR_READ(control->xdp_vlans[interface][vlan]);

    /* One step may pass between XDP and the packet's stamp. The clocks are read only if the stamp
     * seems later, since the wall clock may have been set. */
    if (!seen ||
        (weir_coarse_time(weir_nanoseconds(packet->ts) - iface->clock_offset) > seen + 1 &&
         weir_coarse_time(weir_time_before_arrival(packet, iface->clock_offset)) > seen + 1))
        WEIR_WRITE(iface->hidden_vlan, vlan + 1);
}

/* Sets what the kernel program knows of a frame before it parses it. */
static bool start_frame(const Packet *packet, struct weir_frame *frame)
{
    size_t interface;

    if (!weir_find_interface(packet, &interface))
        return false;
    *frame = (struct weir_frame){.wire_len = GET_PKT_LEN(packet),
                                 .vlan_mask = weir_plugin.kernel.control->vlan_mask,
                                 .raw_ip = weir_plugin.queued,
                                 .iface = interface,
                                 .key.iface = weir_plugin.kernel.control->spanning ? 0 : interface};
    return true;
}

/* Parses a packet that is in no tunnel. If it carries one that may be skipped, sets the kind. */
static bool parse_outer(const Packet *packet, struct weir_frame *frame, struct weir_tunnel *tunnel)
{
    const struct weir_decoders *decoders = &weir_plugin.kernel.control->decoders;
    uint8_t head[WEIR_HEAD_ROOM] = {0};

    tunnel->kind = WEIR_TUNNEL_NONE;
    if ((!weir_plugin.queued && packet->datalink != LINKTYPE_ETHERNET) ||
        !start_frame(packet, frame))
        return false;
    memcpy(head, GET_PKT_DATA(packet), WEIR_MIN(frame->wire_len, WEIR_HEAD));
    frame->stripped_tag = lacks_zero_tag(packet, head) ? WEIR_TAG_STRIPPED : 0;

    bool parsed = weir_frame_parse(head, frame);
    uint32_t kind = weir_may_be_tunnel(frame, parsed, decoders)
                        ? weir_tunnel_find(head, frame, parsed, decoders, tunnel)
                        : WEIR_TUNNEL_NONE;

    if (kind != WEIR_TUNNEL_UDP && kind != WEIR_TUNNEL_GRE)
        return parsed;
    memset(tunnel->head, 0, sizeof(tunnel->head));
    memcpy(tunnel->head, GET_PKT_DATA(packet) + tunnel->inner_at,
           WEIR_MIN(tunnel->end - tunnel->inner_at, (uint32_t)WEIR_HEAD));
    if (weir_tunnel_open(tunnel, frame)) {
        weir_tunnel_finish(tunnel, kind, weir_frame_parse(tunnel->head, &tunnel->inner), frame);
        tunnel->kind = kind;
    }
    return parsed;
}

/* The frame that held a rebuilt inner packet is only its last fragment, so this starts from the IP
 * header that Suricata found. */
static bool parse_rebuilt_inner(const Packet *packet, struct weir_frame *frame)
{
    const uint8_t *ip = packet->src.family == AF_INET ? (const uint8_t *)PacketGetIPv4(packet)
                                                      : (const uint8_t *)PacketGetIPv6(packet);
    uint8_t head[WEIR_HEAD_ROOM] = {0};

    if (!start_frame(packet, frame))
        return false;
    frame->raw_ip = true;
    frame->wire_len -= ip - GET_PKT_DATA(packet);
    frame->key.depth = weir_plugin.kernel.control->decoders.depth;
    for (int i = 0; i < 2; i++)
        frame->key.vlan[i] = packet->vlan_id[i] & frame->vlan_mask;
    memcpy(head, ip, WEIR_MIN(frame->wire_len, WEIR_HEAD));
    return weir_frame_parse(head, frame);
}

static bool is_in_one_tunnel(const Packet *packet)
{
    return packet->recursion_level == 1 && packet->root &&
           weir_plugin.kernel.control->decoders.enabled;
}

bool weir_parse_packet(const Packet *packet, struct weir_frame *frame)
{
    struct weir_tunnel tunnel;

    if (!packet->recursion_level)
        return parse_outer(packet, frame, &tunnel);
    if (!is_in_one_tunnel(packet))
        return false;
    if (weir_is_rebuilt(packet))
        return parse_rebuilt_inner(packet, frame);
    parse_outer(packet->root, frame, &tunnel);
    if (!tunnel.kind || !tunnel.parsed)
        return false;
    *frame = tunnel.inner;
    return true;
}

bool weir_is_rebuilt(const Packet *packet)
{
    return (packet->flags & PKT_REBUILT_FRAGMENT) ||
           (packet->root && (packet->root->flags & PKT_IS_FRAGMENT));
}

uint32_t weir_captured_len(const Packet *packet)
{
    const Packet *frame = packet->root ? packet->root : packet;

    return weir_is_rebuilt(packet) ? 0 : GET_PKT_LEN(frame);
}

static bool is_in_known_tunnel(const Packet *packet)
{
    struct weir_frame outer;
    struct weir_tunnel tunnel;

    if (!is_in_one_tunnel(packet))
        return false;
    /* A last fragment does not show what kind of tunnel it belongs to. */
    if (packet->root->flags & PKT_IS_FRAGMENT)
        return true;
    parse_outer(packet->root, &outer, &tunnel);
    return tunnel.kind;
}

bool weir_is_wrapped(const Packet *packet)
{
    struct weir_cursor cursor = {.head = GET_PKT_DATA(packet)};
    struct weir_frame frame = {0};

    if (packet->recursion_level)
        return !is_in_known_tunnel(packet);
    if (packet->datalink != LINKTYPE_ETHERNET)
        return !weir_plugin.queued;
    return !weir_is_ip(weir_parse_link(&cursor, &frame));
}

static uint64_t arrival_of(const Packet *packet)
{
    if (packet->root && !weir_is_rebuilt(packet))
        packet = packet->root;
    return weir_plugin.offline ? packet->pcap_cnt : weir_nanoseconds(packet->ts);
}

static uint64_t kernel_now(void)
{
    return (uint64_t)(weir_monotonic_seconds() * 1e9);
}

uint64_t weir_arrival_now(const Packet *packet, const struct weir_iface *iface)
{
    if (weir_plugin.offline)
        return weir_offline_position();
    /* The program may be at work on the queue's next packet. */
    if (weir_plugin.queued)
        return WEIR_READ(weir_plugin.kernel.queues[weir_nfqueue_index(packet)].newest) + 1;

    uint64_t now = weir_nanoseconds(TimeGet());

    if (now - arrival_of(packet) <= LONGEST_LAG_NS)
        return now + STAMP_DELAY_NS;
    /* A card may stamp packets by its own clock, which is known only once a flow has shown it. */
    now = kernel_now() + iface->clock_offset + CLOCK_JITTER_NS;
    return now - arrival_of(packet) > LONGEST_LAG_NS ? 0 : now;
}

bool weir_arrived_by(const Packet *packet, uint64_t arrival)
{
    if (weir_plugin.queued)
        return weir_leq(weir_nfqueue_id(packet), (uint32_t)arrival);
    return arrival_of(packet) && arrival_of(packet) <= arrival;
}

uint64_t weir_arrival_learn_clock(const Packet *packet, uint64_t time, struct weir_iface *iface)
{
    uint64_t offset = weir_nanoseconds(packet->ts) - time;

    /* Seldom written, since every CPU reads it. */
    if (!weir_plugin.offline &&
        iface->clock_offset - offset + CLOCK_JITTER_NS > 2 * CLOCK_JITTER_NS)
        iface->clock_offset = offset;
    return offset;
}

uint64_t weir_time_before_arrival(const Packet *packet, uint64_t clock_offset)
{
    if (weir_plugin.offline || weir_plugin.queued)
        return 0;

    uint64_t now = kernel_now(), waited = weir_nanoseconds(TimeGet()) - arrival_of(packet);
    /* The wall clock may have been set since the offset was learned, before or after the packet. */
    uint64_t time = WEIR_MIN(arrival_of(packet) - clock_offset, now - waited);

    return waited < now && waited <= LONGEST_LAG_NS ? time - WEIR_MIN(time, CLOCK_JITTER_NS) : 0;
}
