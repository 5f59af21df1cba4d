/* SPDX-License-Identifier: GPL-2.0-only */
/* A short cut through the frame parser for the frames that most bytes travel in. Every offset in
 * them is fixed. tests/offload/c/test_usual_frame.c holds it to the whole parser. */
#pragma once

#include "bpf/offload/frame.h"

#define WEIR_USUAL_IP 14
#define WEIR_USUAL_L4 34

/* With a timestamp as its only option, or with none. */
WEIR_INLINE bool weir_parse_usual_tcp(const __u8 *tcp, __u32 size, struct weir_frame *frame)
{
    __u32 header = tcp[12] >> 4 << 2, tsval = 0;

    if (header == 32 && weir_be32(tcp + 20) == 0x0101080a)
        tsval = weir_be32(tcp + 24);
    if (header > size || (!tsval && header != 20))
        return false;
    frame->l4_len = header;
    frame->payload_len = size - header;
    frame->seq = weir_be32(tcp + 4);
    frame->ack = weir_be32(tcp + 8);
    frame->flags = tcp[13];
    frame->window = weir_be16(tcp + 14);
    frame->tsval = tsval;
    frame->odd_options = false;
    return true;
}

WEIR_INLINE void weir_set_ends(struct weir_frame *frame, __u8 side, __u16 first_port,
                               __u32 first_address, __u16 second_port, __u32 second_address)
{
    frame->side = side;
    frame->key.port[0] = first_port;
    frame->key.port[1] = second_port;
    frame->key.addr[0][0] = first_address;
    frame->key.addr[1][0] = second_address;
    frame->key.addr[0][1] = frame->key.addr[1][1] = 0;
}

/* For TCP or UDP in plain IPv4, with no VLAN tag left in the frame. False for any other frame,
 * and for a few of these: weir_frame_parse() must then take it. */
WEIR_INLINE bool weir_parse_usual_frame(const __u8 head[WEIR_HEAD_ROOM], struct weir_frame *frame)
{
    const __u8 *ip = head + WEIR_USUAL_IP, *l4 = head + WEIR_USUAL_L4;
    __u32 size = weir_be16(ip + 2) - 20, proto = ip[9];
    __u64 id = WEIR_LOAD(__u16, ip + 4);

    if (frame->raw_ip || weir_be16(ip - 2) != 0x0800 || ip[0] != 0x45 ||
        (weir_be16(ip + 6) & 0x3fff) || (__u64)WEIR_USUAL_L4 + size > frame->wire_len)
        return false;
    if (proto == WEIR_TCP && weir_parse_usual_tcp(l4, size, frame)) {
        id = weir_tcp_id(id + frame->tsval, l4);
    } else if (proto == WEIR_UDP && size >= 8 && weir_be16(l4 + 4) == size) {
        frame->l4_len = 8;
        frame->payload_len = size - 8;
        id = weir_udp_id(id, l4, size);
    } else {
        return false;
    }

    __u32 from = weir_be16(l4), to = weir_be16(l4 + 2);
    __u32 source = WEIR_LOAD(__u32, ip + 12), target = WEIR_LOAD(__u32, ip + 16);

    id <<= 1;
    if (from > to || (from == to && source > target)) {
        weir_set_ends(frame, 1, to, target, from, source);
        id |= 1;
    } else {
        weir_set_ends(frame, 0, from, source, to, target);
    }
    frame->id = id;

    __u32 tag = (__u16)frame->stripped_tag;

    frame->len = frame->wire_len + (tag ? 4 : 0);
    tag &= 0xfff;
    frame->key.vlan[0] = tag & frame->vlan_mask;
    frame->key.vlan[1] = 0;
    frame->key.proto = proto;
    frame->key.version = 4;
    frame->link[0] = WEIR_LOAD(__u64, head);
    frame->link[1] = WEIR_LOAD(__u32, head + 8) | (__u64)tag << 48;
    frame->link[2] = 0x100 | ip[8];
    frame->l4 = WEIR_USUAL_L4;
    frame->quoted = frame->odd = frame->unfinished = frame->sack = false;
    return true;
}
