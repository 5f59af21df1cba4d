/* SPDX-License-Identifier: GPL-2.0-only */
/* The frame parser. The plugin runs it too, so both sides agree on which flow a packet
 * belongs to and on which packet a snapshot was taken for. */
#pragma once

#include "bpf/base.h"

/* The parser reads at most WEIR_HEAD bytes of the frame. The buffer is larger so that the
 * verifier needs no bounds checks; what lies past the frame never affects the result. */
#define WEIR_HEAD 128
#define WEIR_HEAD_ROOM 256

#define WEIR_ICMP 1
#define WEIR_TCP 6
#define WEIR_UDP 17
#define WEIR_TCP_PSH 0x08
#define WEIR_TCP_ACK 0x10

/* The two ends are in a fixed order, so that both directions give one key. */
struct weir_key {
    __u64 addr[2][2];
    __u16 port[2];
    __u16 vlan[2];
    __u8 proto;
    __u8 version;
    __u16 iface;
    __u32 depth; /* 1 inside a tunnel */
};

/* A SACK option. */
struct weir_sack {
    __u32 left, right; /* of its first block */
    __u32 rest;        /* a hash of the others */
};

/* Linux moves a frame's first VLAN tag out of it after XDP. Suricata puts the tag back, and counts
 * its bytes, unless it is all zeros. */
#define WEIR_TAG_STRIPPED 0x10000
#define WEIR_TAG_STRIPPED_LATER 0x20000

struct weir_frame {
    /* Set by the caller. */
    __u32 wire_len;
    __u32 stripped_tag; /* with WEIR_TAG_STRIPPED; else WEIR_TAG_STRIPPED_LATER or 0 */
    __u16 vlan_mask;    /* 0 when VLANs do not tell flows apart */
    bool raw_ip;        /* it has no link header, as from an NFQUEUE */
    __u8 iface;         /* for the plugin; key.iface is 0 where flows span interfaces */

    struct weir_key key;
    /* MAC addresses, tags, TTL and TCP header size: constant within a direction. */
    __u64 link[3];
    __u32 id;  /* tells this packet from its neighbours */
    __u32 len; /* as Suricata counts it */
    __u32 seq;
    __u32 ack;
    __u32 tsval;
    __u32 payload_len;
    struct weir_sack blocks; /* if sack is set */
    __u32 sack_reach;        /* likewise: how far beyond ack any block ends */
    __u16 window;
    __u8 l4;     /* offset of the TCP or UDP header */
    __u8 l4_len; /* its size */
    __u8 side;   /* which end of the key sent it */
    __u8 flags;
    bool quoted;     /* an ICMP error; the key is that of the packet in it */
    bool odd;        /* that, or IP options, extension headers or a first fragment */
    bool unfinished; /* a first fragment that others will follow */
    bool
        odd_options; /* TCP options other than a timestamp and SACK, as they are usually laid out */
    bool sack;
};

struct weir_cursor {
    const __u8 *head;
    __u32 at;
    __u32 end; /* of the IP packet */
    __u32 ip_id;
    __u64 addr[2][2];
};

WEIR_INLINE bool weir_is_vlan(__u32 type)
{
    return type == 0x8100 || type == 0x88a8;
}

/* Returns the EtherType behind at most two tags. */
WEIR_INLINE __u32 weir_parse_link(struct weir_cursor *cur, struct weir_frame *frame)
{
    __u32 type = weir_be16(cur->head + 12);
    __u32 outer = (__u16)frame->stripped_tag, inner = 0;

    if (frame->raw_ip) {
        frame->len = frame->wire_len;
        return cur->head[0] >> 4 == 6 ? 0x86dd : 0x0800;
    }
    cur->at = 14;
    frame->len = frame->wire_len + (outer ? 4 : 0);
    if (weir_is_vlan(type) && !(frame->stripped_tag & WEIR_TAG_STRIPPED)) {
        outer = weir_be16(cur->head + 14);
        frame->len -= !outer && frame->stripped_tag ? 4 : 0;
        type = weir_be16(cur->head + 16);
        cur->at += 4;
    }
    if (weir_is_vlan(type)) {
        inner = weir_be16(cur->head + cur->at);
        type = weir_be16(cur->head + cur->at + 2);
        cur->at += 4;
    }
    outer &= 0xfff;
    inner &= 0xfff;
    frame->key.vlan[0] = outer & frame->vlan_mask;
    frame->key.vlan[1] = inner & frame->vlan_mask;
    frame->link[0] = WEIR_LOAD(__u64, cur->head);
    frame->link[1] = WEIR_LOAD(__u32, cur->head + 8) | (__u64)(outer << 16 | inner) << 32;
    return type;
}

WEIR_INLINE bool weir_parse_ipv4(struct weir_cursor *cur, struct weir_frame *frame)
{
    const __u8 *ip = cur->head + cur->at;
    __u32 size = (ip[0] & 0x0f) * 4U;
    __u32 fragment = weir_be16(ip + 6);

    if (ip[0] >> 4 != 4 || size < 20 || (fragment & 0x1fff))
        return false;
    frame->unfinished = fragment >> 13 & 1;
    frame->odd = size != 20 || (fragment & 0x2000);
    frame->key.version = 4;
    frame->key.proto = ip[9];
    frame->link[2] = 0x100 | ip[8];
    cur->addr[0][0] = WEIR_LOAD(__u32, ip + 12);
    cur->addr[1][0] = WEIR_LOAD(__u32, ip + 16);
    cur->ip_id = WEIR_LOAD(__u16, ip + 4);
    cur->end = cur->at + weir_be16(ip + 2);
    cur->at += size;
    return true;
}

WEIR_INLINE bool weir_parse_ipv6(struct weir_cursor *cur, struct weir_frame *frame)
{
    const __u8 *ip = cur->head + cur->at;
    __u8 next = ip[6];

    if (ip[0] >> 4 != 6)
        return false;
    frame->key.version = 6;
    frame->link[2] = 0x100 | ip[7];
    cur->addr[0][0] = WEIR_LOAD(__u64, ip + 8);
    cur->addr[0][1] = WEIR_LOAD(__u64, ip + 16);
    cur->addr[1][0] = WEIR_LOAD(__u64, ip + 24);
    cur->addr[1][1] = WEIR_LOAD(__u64, ip + 32);
    cur->end = cur->at + 40 + weir_be16(ip + 4);
    cur->at += 40;

    /* One hop-by-hop, routing, destination or first-fragment header. */
    frame->odd = next == 0 || next == 43 || next == 44 || next == 60;
    frame->unfinished = next == 44 ? ip[43] & 1 : 0;
    if (frame->odd) {
        if (next == 44 ? weir_be16(ip + 42) & 0xfff8 : ip[41] > 3)
            return false;
        cur->at += next == 44 ? 8 : 8 + 8U * (ip[41] & 3);
        next = ip[40];
    }
    frame->key.proto = next;
    return true;
}

WEIR_INLINE __u64 weir_mix(__u64 hash, __u64 word)
{
    hash = (hash ^ word) * 0x9e3779b97f4a7c15ULL;
    return hash ^ (hash >> 32);
}

WEIR_INLINE __u64 weir_mix_addresses(__u64 hash, const struct weir_key *key)
{
    for (int word = 0; word < 4; word++)
        hash = weir_mix(hash, key->addr[word / 2][word % 2]);
    return hash;
}

/* How far a place in the sequence lies beyond another, or 0. The verifier sees no branch. */
WEIR_INLINE __u32 weir_ahead_of(__u32 from, __u32 place)
{
    return (place - from) & (((place - from) >> 31) - 1);
}

WEIR_INLINE __u64 weir_tcp_id(__u64 id, const __u8 *tcp)
{
    return weir_mix(weir_mix(id, WEIR_LOAD(__u64, tcp + 4)), WEIR_LOAD(__u64, tcp + 12));
}

WEIR_INLINE __u64 weir_udp_id(__u64 id, const __u8 *udp, __u32 size)
{
    id = weir_mix(id, WEIR_LOAD(__u64, udp));
    if (size < 24)
        return id;
    return weir_mix(weir_mix(id, WEIR_LOAD(__u64, udp + 8)), WEIR_LOAD(__u64, udp + 16));
}

WEIR_INLINE bool weir_parse_tcp(const __u8 *tcp, __u32 size, struct weir_frame *frame, __u64 *id)
{
    __u32 header = (tcp[12] >> 4) * 4U;
    bool whole = frame->l4 + header <= WEIR_HEAD;
    bool stamped = header >= 32 && whole && weir_be32(tcp + 20) == 0x0101080a;
    __u32 plain = stamped ? 32 : 20;

    if (header < 20 || header > size)
        return false;
    frame->l4_len = header;
    frame->seq = weir_be32(tcp + 4);
    frame->ack = weir_be32(tcp + 8);
    frame->flags = tcp[13];
    frame->window = weir_be16(tcp + 14);
    frame->tsval = stamped ? weir_be32(tcp + 24) : 0;
    frame->sack = false;
    frame->odd_options = header != plain || (stamped && !frame->tsval);
    if (header >= plain + 12 && whole && (header - plain) % 8 == 4 &&
        weir_be32(tcp + plain) == (0x01010500 | (header - plain - 2))) {
        __u64 rest = header;
        __u32 reach = weir_ahead_of(frame->ack, weir_be32(tcp + plain + 8));

        for (__u32 at = 12; at <= 28 && plain + at < header; at += 8) {
            __u32 ahead = weir_ahead_of(frame->ack, weir_be32(tcp + plain + at + 4));

            rest = weir_mix(rest, WEIR_LOAD(__u64, tcp + plain + at));
            reach += weir_ahead_of(reach, ahead);
        }
        frame->sack_reach = reach;
        frame->blocks =
            (struct weir_sack){weir_be32(tcp + plain + 4), weir_be32(tcp + plain + 8), rest};
        frame->sack = true;
        frame->odd_options = stamped && !frame->tsval;
    }
    *id = weir_tcp_id(*id + frame->tsval, tcp);
    return true;
}

/* A first fragment may end within the TCP header. Its ports still tell which flow to hold. */
WEIR_INLINE bool weir_parse_cut_tcp(const __u8 *tcp, __u32 size, struct weir_frame *frame,
                                    __u64 *id)
{
    if (!frame->unfinished || size < 8)
        return false;
    frame->l4_len = 8;
    frame->seq = weir_be32(tcp + 4);
    frame->ack = frame->tsval = frame->window = frame->flags = 0;
    frame->sack = frame->odd_options = false;
    *id = weir_mix(*id, frame->seq);
    return true;
}

WEIR_INLINE bool weir_parse_udp(const __u8 *udp, __u32 size, struct weir_frame *frame, __u64 *id)
{
    if (size < 8)
        return false;
    frame->l4_len = 8;
    frame->sack = false;
    frame->odd |= weir_be16(udp + 4) != size;
    *id = weir_udp_id(*id, udp, size);
    return true;
}

WEIR_INLINE void weir_order_ends(const struct weir_cursor *cur, const __u8 *l4,
                                 struct weir_frame *frame)
{
    __u16 from = weir_be16(l4), to = weir_be16(l4 + 2);
    __u32 side = from > to;

    if (from == to && cur->addr[0][0] != cur->addr[1][0])
        side = cur->addr[0][0] > cur->addr[1][0];
    else if (from == to)
        side = cur->addr[0][1] > cur->addr[1][1];

    frame->side = side;
    frame->key.port[0] = side ? to : from;
    frame->key.port[1] = side ? from : to;
    for (int word = 0; word < 2; word++) {
        frame->key.addr[0][word] = side ? cur->addr[1][word] : cur->addr[0][word];
        frame->key.addr[1][word] = side ? cur->addr[0][word] : cur->addr[1][word];
    }
}

/* Suricata counts an ICMPv4 "unreachable" as a packet of the flow that it quotes. */
WEIR_INLINE bool weir_parse_quote(struct weir_cursor *cur, const __u8 *icmp, __u32 size,
                                  struct weir_frame *frame)
{
    const __u8 *ip = icmp + 8;
    __u32 header = (ip[0] & 0x0f) * 4U, needed = 8 + header + 4;

    if (frame->key.version != 4 || size < needed || frame->l4 + needed > WEIR_HEAD ||
        icmp[0] != 3 || ip[0] >> 4 != 4 || header < 20 || (ip[9] != WEIR_TCP && ip[9] != WEIR_UDP))
        return false;
    cur->addr[0][0] = WEIR_LOAD(__u32, ip + 12);
    cur->addr[1][0] = WEIR_LOAD(__u32, ip + 16);
    weir_order_ends(cur, ip + header, frame);
    frame->key.proto = ip[9];
    frame->odd = true;
    frame->l4_len = 0;
    frame->payload_len = 0;
    frame->id = (__u32)weir_mix(cur->ip_id, WEIR_LOAD(__u64, icmp)) << 1 | frame->side;
    return true;
}

/* False for anything but TCP or UDP in plain Ethernet or raw IP, or an ICMP error about such a
 * packet. Leaves key.iface alone. */
WEIR_INLINE bool weir_frame_parse(const __u8 head[WEIR_HEAD_ROOM], struct weir_frame *frame)
{
    struct weir_cursor cur = {.head = head};
    __u32 type = weir_parse_link(&cur, frame);
    bool parsed = false;

    if (type == 0x0800)
        parsed = weir_parse_ipv4(&cur, frame);
    else if (type == 0x86dd)
        parsed = weir_parse_ipv6(&cur, frame);
    if (!parsed)
        return false;

    /* Through memory, which hides from the verifier how each of the many paths got here. */
    WEIR_WRITE(frame->l4, cur.at);
    WEIR_WRITE(frame->payload_len, cur.end);

    __u32 at = WEIR_READ(frame->l4), end = WEIR_READ(frame->payload_len);

    if (end > frame->wire_len || at > end || at > WEIR_HEAD - 28)
        return false;

    const __u8 *l4 = head + at;
    __u32 size = end - at;
    __u64 id = cur.ip_id;

    frame->quoted = frame->key.proto == WEIR_ICMP;
    if (frame->quoted)
        return weir_parse_quote(&cur, l4, size, frame);
    if (frame->key.proto == WEIR_TCP)
        parsed = weir_parse_tcp(l4, size, frame, &id) || weir_parse_cut_tcp(l4, size, frame, &id);
    else
        parsed = frame->key.proto == WEIR_UDP && weir_parse_udp(l4, size, frame, &id);
    if (!parsed)
        return false;

    weir_order_ends(&cur, l4, frame);
    frame->payload_len = size - frame->l4_len;
    frame->id = (__u32)id << 1 | frame->side;
    return true;
}
