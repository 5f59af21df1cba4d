/* SPDX-License-Identifier: GPL-2.0-only */
/* Finds the packet inside VXLAN, Geneve, GRE and ERSPAN where Suricata's decoders do, and only in
 * headers that they take without remark. The plugin runs this too. */
#pragma once

#include "bpf/offload/link_headers.h"

#define WEIR_IP_IN_IP 4
#define WEIR_IPV6_IN_IP 41
#define WEIR_GRE 47

#define WEIR_TYPE_ERSPAN 0x88be

#define WEIR_GRE_CHECKSUM 0x80
#define WEIR_GRE_KEY 0x20
#define WEIR_GRE_SEQUENCE 0x10

#define WEIR_DECODER_PORTS 4 /* Suricata's limit */

/* Suricata's decoder settings. */
struct weir_decoders {
    __u64 port_bits;                 /* bit n is set if one of the ports is n modulo 64 */
    __u32 vxlan[WEIR_DECODER_PORTS]; /* each port plus 1 */
    __u32 geneve[WEIR_DECODER_PORTS];
    __u32 enabled;
    __u32 depth; /* for an inner flow's key: 0 when the depth does not tell flows apart */
};

enum weir_tunnel_kind {
    WEIR_TUNNEL_NONE,
    WEIR_TUNNEL_UDP,
    WEIR_TUNNEL_GRE,
    WEIR_TUNNEL_OTHER, /* IP in IP, or rare link headers: read only to hold the inner flow */
};

/* Offsets are from the start of the outer frame. */
struct weir_tunnel {
    __u32 kind;
    __u32 type;       /* of the inner packet: Ethernet, IPv4 or IPv6 */
    __u32 inner_at;   /* where that starts */
    __u32 counted_at; /* where Suricata's copy of it starts, which gives its length */
    __u32 end;
    __u32 depth;
    __u16 vlan; /* from an ERSPAN header, or 0 */
    bool
        sound; /* Suricata surely decodes the inner packet, and so leaves the outer payload alone */
    bool parsed; /* inner is valid */
    struct weir_link_walk walk;
    struct weir_frame inner;
    __u8 head[WEIR_HEAD_ROOM]; /* the caller copies up to WEIR_HEAD bytes from inner_at here */
};

/* Rules out nearly all plain packets, at little cost. Takes the result of weir_frame_parse(). */
WEIR_INLINE bool weir_may_be_tunnel(const struct weir_frame *frame, bool parsed,
                                    const struct weir_decoders *decoders)
{
    return !parsed || (frame->key.proto == WEIR_UDP &&
                       decoders->port_bits >> (frame->key.port[(frame->side ^ 1) & 1] & 63) & 1);
}

WEIR_INLINE bool weir_has_port(const __u32 ports[WEIR_DECODER_PORTS], __u32 port)
{
    for (int i = 0; i < WEIR_DECODER_PORTS; i++) {
        if (ports[i] == port + 1)
            return true;
    }
    return false;
}

/* The top bit of the flags announces a group policy, which Suricata ignores. */
WEIR_INLINE bool weir_parse_vxlan(const __u8 *head, __u32 at, struct weir_tunnel *tunnel)
{
    tunnel->type = WEIR_TYPE_ETHERNET;
    tunnel->inner_at = at + 8;
    tunnel->counted_at = at + 8 + 14;
    return (head[at] & 0x7f) == 0x08 && !head[at + 7];
}

WEIR_INLINE bool weir_parse_geneve(const __u8 *head, __u32 at, struct weir_tunnel *tunnel)
{
    const __u8 *geneve = head + at;
    __u32 size = 8 + 4U * (geneve[0] & 0x3f), next = 8;

    if (geneve[0] >> 6 || (geneve[1] & 0x3f) || geneve[7] || at + size > WEIR_HEAD)
        return false;
    tunnel->type = weir_be16(geneve + 2);
    tunnel->inner_at = tunnel->counted_at = at + size;
    /* The Teredo decoder comes first, and may take these bytes for an IPv6 header. */
    if (!geneve[0] && tunnel->type != WEIR_TYPE_IPV6 && geneve[8] >> 4 == 6 &&
        at + 48 + weir_be16(geneve + 12) == tunnel->end)
        return false;
    for (int options = 0; options < WEIR_HEAD / 4 && next < size; options++)
        next += 4 + 4U * (geneve[(next + 3) & (WEIR_HEAD - 1)] & 0x1f);
    return next == size;
}

WEIR_INLINE bool weir_parse_gre(const __u8 *head, __u32 at, struct weir_tunnel *tunnel)
{
    __u32 flags = head[at], type = weir_be16(head + at + 2);

    if ((flags & ~(WEIR_GRE_CHECKSUM | WEIR_GRE_KEY | WEIR_GRE_SEQUENCE)) || head[at + 1])
        return false;
    at += 4 + (flags & WEIR_GRE_CHECKSUM) / 32 + (flags & WEIR_GRE_KEY) / 8 +
          (flags & WEIR_GRE_SEQUENCE) / 4;
    tunnel->type = type == WEIR_TYPE_ERSPAN ? WEIR_TYPE_ETHERNET : type;
    tunnel->inner_at = tunnel->counted_at = at;
    /* Only ERSPAN's type II has a sequence number, and a header of its own. */
    if (type != WEIR_TYPE_ERSPAN || !(flags & WEIR_GRE_SEQUENCE))
        return true;
    tunnel->inner_at += 8;
    tunnel->vlan = weir_be16(head + at) & 0xfff;
    return head[at] >> 4 == 1;
}

WEIR_INLINE __u32 weir_find_in_udp(const __u8 *head, const struct weir_frame *frame,
                                   const struct weir_decoders *decoders, struct weir_tunnel *tunnel)
{
    __u32 at = (frame->l4 & (WEIR_HEAD - 1)) + 8;
    __u32 from = weir_be16(head + at - 8), to = weir_be16(head + at - 6);

    if (frame->key.proto != WEIR_UDP || frame->quoted)
        return WEIR_TUNNEL_NONE;
    tunnel->end = at + frame->payload_len;
    /* The Geneve decoder comes before VXLAN's, and goes by either port. */
    if (weir_has_port(decoders->geneve, to))
        return weir_parse_geneve(head, at, tunnel) ? WEIR_TUNNEL_UDP : WEIR_TUNNEL_NONE;
    if (weir_has_port(decoders->geneve, from) || !weir_has_port(decoders->vxlan, to))
        return WEIR_TUNNEL_NONE;
    return weir_parse_vxlan(head, at, tunnel) ? WEIR_TUNNEL_UDP : WEIR_TUNNEL_NONE;
}

WEIR_INLINE __u32 weir_find_in_link(const struct weir_cursor *cur, __u32 type,
                                    struct weir_frame *frame, struct weir_tunnel *tunnel)
{
    frame->odd = frame->unfinished = false;
    frame->key.proto = 0;
    if (!weir_walk_link(cur, type, &tunnel->walk, frame))
        return WEIR_TUNNEL_NONE;
    tunnel->type = WEIR_READ(tunnel->walk.type);
    tunnel->inner_at = tunnel->counted_at = WEIR_READ(tunnel->walk.at);
    tunnel->end = frame->wire_len;
    tunnel->depth = 0;
    return WEIR_TUNNEL_OTHER;
}

/* Leaves the source and the target in the frame's key, in that order. */
WEIR_INLINE __u32 weir_find_in_ip(const __u8 *head, struct weir_frame *frame,
                                  struct weir_tunnel *tunnel)
{
    struct weir_cursor cur = {.head = head};
    __u32 type = weir_parse_link(&cur, frame);

    if (!weir_is_ip(type))
        return weir_find_in_link(&cur, type, frame, tunnel);
    if (type == WEIR_TYPE_IPV4 ? !weir_parse_ipv4(&cur, frame) : !weir_parse_ipv6(&cur, frame))
        return WEIR_TUNNEL_NONE;
    __builtin_memcpy(frame->key.addr, cur.addr, sizeof(cur.addr));
    /* Through memory, as in weir_frame_parse(). */
    WEIR_WRITE(tunnel->end, cur.end);
    WEIR_WRITE(tunnel->inner_at, cur.at);

    __u32 at = WEIR_READ(tunnel->inner_at);

    if (at > WEIR_HEAD - 24 || WEIR_READ(tunnel->end) > frame->wire_len)
        return WEIR_TUNNEL_NONE;
    frame->payload_len = frame->l4_len = 0;
    if (frame->key.proto == WEIR_GRE)
        return weir_parse_gre(head, at, tunnel) ? WEIR_TUNNEL_GRE : WEIR_TUNNEL_NONE;
    if (frame->key.proto != WEIR_IP_IN_IP && frame->key.proto != WEIR_IPV6_IN_IP)
        return WEIR_TUNNEL_NONE;
    tunnel->type = frame->key.proto == WEIR_IP_IN_IP ? WEIR_TYPE_IPV4 : WEIR_TYPE_IPV6;
    tunnel->counted_at = at;
    return WEIR_TUNNEL_OTHER;
}

/* Takes a frame and the result of weir_frame_parse() on it. Returns a weir_tunnel_kind. */
WEIR_INLINE __u32 weir_tunnel_find(const __u8 head[WEIR_HEAD_ROOM], struct weir_frame *frame,
                                   bool parsed, const struct weir_decoders *decoders,
                                   struct weir_tunnel *tunnel)
{
    if (!decoders->enabled)
        return WEIR_TUNNEL_NONE;
    tunnel->vlan = 0;
    tunnel->depth = decoders->depth;

    __u32 kind = parsed ? weir_find_in_udp(head, frame, decoders, tunnel)
                        : weir_find_in_ip(head, frame, tunnel);

    if (!kind || tunnel->inner_at + 20 > tunnel->end)
        return WEIR_TUNNEL_NONE;
    return tunnel->type == WEIR_TYPE_ETHERNET || weir_is_ip(tunnel->type) ? kind : WEIR_TUNNEL_NONE;
}

/* Prepares tunnel->inner for weir_frame_parse(). False unless an IP header follows. */
WEIR_INLINE bool weir_tunnel_open(struct weir_tunnel *tunnel, const struct weir_frame *outer)
{
    struct weir_frame *inner = &tunnel->inner;
    struct weir_cursor cur = {.head = tunnel->head};

    __builtin_memset(inner, 0, sizeof(*inner));
    /* In a first fragment the inner packet ends later. */
    inner->wire_len = outer->unfinished ? 0xffff : tunnel->end - tunnel->inner_at;
    inner->stripped_tag = tunnel->vlan ? tunnel->vlan | WEIR_TAG_STRIPPED : 0;
    inner->vlan_mask = outer->vlan_mask;
    inner->raw_ip = tunnel->type != WEIR_TYPE_ETHERNET;
    inner->iface = outer->iface;
    inner->key.iface = outer->key.iface;
    inner->key.depth = tunnel->depth;
    /* Suricata does not record MAC addresses that lie before its copy. */
    if (tunnel->counted_at > tunnel->inner_at)
        __builtin_memset(tunnel->head, 0, 12);

    __u32 type = weir_parse_link(&cur, inner);
    const __u8 *ip = tunnel->head + cur.at;
    __u32 room = inner->wire_len - cur.at;

    if (cur.at + 20 > tunnel->end - tunnel->inner_at || (inner->raw_ip && type != tunnel->type))
        return false;
    if (type == WEIR_TYPE_IPV4)
        tunnel->sound = ip[0] == 0x45 && weir_be16(ip + 2) >= 20 && weir_be16(ip + 2) <= room;
    else
        tunnel->sound = ip[0] >> 4 == 6 && 40 + weir_be16(ip + 4) <= room;
    return weir_is_ip(type);
}

/* Takes the result of weir_frame_parse() on tunnel->inner, and completes both frames. */
WEIR_INLINE void weir_tunnel_finish(struct weir_tunnel *tunnel, __u32 kind, bool parsed,
                                    struct weir_frame *outer)
{
    struct weir_frame *inner = &tunnel->inner;
    /* The parser reads a quote with its options, or a header and the start of a datagram. */
    __u32 needed = inner->l4 + (inner->quoted ? 72U : inner->l4_len > 24 ? inner->l4_len : 24U);

    tunnel->parsed = parsed && (!outer->unfinished || tunnel->inner_at + needed <= tunnel->end);
    if (!tunnel->parsed)
        return;
    inner->len = tunnel->end - tunnel->counted_at;
    inner->odd |= outer->odd || kind == WEIR_TUNNEL_OTHER;
    inner->unfinished |= outer->unfinished;
    if (kind == WEIR_TUNNEL_UDP)
        outer->id = (__u32)weir_mix(outer->id, inner->id) << 1 | outer->side;
    /* Link headers, unlike a tunnel, leave a packet in its VLAN. */
    if (kind == WEIR_TUNNEL_OTHER && !outer->key.proto)
        __builtin_memcpy(inner->key.vlan, outer->key.vlan, sizeof(inner->key.vlan));
}

/* Suricata keeps no flow for GRE, and runs even its IP-only rules on each packet. The plugin lists
 * here the rules that apply between two addresses. */
#define WEIR_GRE_BUCKETS 1024
#define WEIR_GRE_WAYS 4

struct weir_gre_ends {
    __u64 addr[2][2]; /* the source and the target */
    __u32 serial;     /* odd while the plugin writes */
    __u32 generation; /* of the rules */
    __u32 plan;
    __u8 version;
    bool refused; /* an IP-only rule applies, and those are in no plan */
};

struct weir_gre_bucket {
    struct weir_gre_ends ways[WEIR_GRE_WAYS];
};

WEIR_INLINE __u32 weir_gre_bucket_of(const struct weir_key *key, __u64 seed)
{
    return weir_mix_addresses(seed, key) % WEIR_GRE_BUCKETS;
}

WEIR_INLINE bool weir_gre_ends_are(const struct weir_gre_ends *ends, const struct weir_key *key,
                                   __u32 generation)
{
    __u64 differ = (ends->generation ^ generation) | (ends->version ^ key->version);

    for (int word = 0; word < 4; word++)
        differ |= ends->addr[word / 2][word % 2] ^ key->addr[word / 2][word % 2];
    return !differ;
}
