/* SPDX-License-Identifier: GPL-2.0-only */
/* The link headers that Suricata reads and the frame parser does not. They leave a packet in its
 * flow, which it must hold. Suricata's checks are left out, since a needless hold does no harm. */
#pragma once

#include "bpf/offload/frame.h"

#define WEIR_TYPE_IPV4 0x0800
#define WEIR_TYPE_IPV6 0x86dd
#define WEIR_TYPE_ETHERNET 0x6558
#define WEIR_TYPE_MPLS 0x8847
#define WEIR_TYPE_MPLS_MULTICAST 0x8848
#define WEIR_TYPE_PPPOE 0x8864
#define WEIR_TYPE_8021AH 0x88e7
#define WEIR_TYPE_FABRICPATH 0x8903
#define WEIR_TYPE_VNTAG 0x8926
#define WEIR_TYPE_NSH 0x894f
#define WEIR_TYPE_OLD_QINQ 0x9100

#define WEIR_LINK_HEADERS 10 /* behind the usual VLAN tags; each MPLS label is one */

/* Kept in the work area, so that the verifier's paths meet again after each header. */
struct weir_link_walk {
    __u32 type; /* of what starts at `at` */
    __u32 at;
    __u32 tags; /* the VLAN tags so far */
};

WEIR_INLINE bool weir_is_ip(__u32 type)
{
    return type == WEIR_TYPE_IPV4 || type == WEIR_TYPE_IPV6;
}

WEIR_INLINE bool weir_link_step_to(struct weir_link_walk *walk, __u32 size, __u32 type)
{
    WEIR_WRITE(walk->at, WEIR_READ(walk->at) + size);
    WEIR_WRITE(walk->type, type);
    return true;
}

/* For a header that ends in an EtherType. */
WEIR_INLINE bool weir_link_step_over(struct weir_link_walk *walk, const __u8 *header, __u32 size)
{
    return weir_link_step_to(walk, size, weir_be16(header + size - 2));
}

WEIR_INLINE __u32 weir_type_by_version(__u8 first_byte)
{
    return first_byte >> 4 == 6 ? WEIR_TYPE_IPV6 : WEIR_TYPE_IPV4;
}

/* No flow with a third VLAN id is followed. */
WEIR_INLINE bool weir_link_step_tag(struct weir_link_walk *walk, const __u8 *tag,
                                    struct weir_frame *frame)
{
    __u32 id = weir_be16(tag) & 0xfff & frame->vlan_mask, place = WEIR_READ(walk->tags);

    WEIR_WRITE(walk->tags, place + 1);
    if (place == 0)
        frame->key.vlan[0] = id;
    else if (place == 1)
        frame->key.vlan[1] = id;
    else if (id)
        return false;
    return weir_link_step_over(walk, tag, 4);
}

WEIR_INLINE bool weir_link_step_label(struct weir_link_walk *walk, const __u8 *label)
{
    if (!(label[2] & 1))
        return weir_link_step_to(walk, 4, WEIR_TYPE_MPLS);
    /* A pseudowire starts with a control word. */
    if (label[4] >> 4 == 0)
        return weir_link_step_to(walk, 8, WEIR_TYPE_ETHERNET);
    return weir_link_step_to(walk, 4, weir_type_by_version(label[4]));
}

WEIR_INLINE bool weir_link_step_nsh(struct weir_link_walk *walk, const __u8 *nsh)
{
    __u32 size = 4U * (nsh[1] & 0x3f);

    if (nsh[3] == 1 || nsh[3] == 2)
        return weir_link_step_to(walk, size, nsh[3] == 1 ? WEIR_TYPE_IPV4 : WEIR_TYPE_IPV6);
    return weir_link_step_to(walk, size, nsh[3] == 3 ? WEIR_TYPE_ETHERNET : WEIR_TYPE_MPLS);
}

/* Moves past one header. False at IP, and at what Suricata does not read. */
WEIR_INLINE bool weir_link_step(const __u8 *head, struct weir_link_walk *walk,
                                struct weir_frame *frame)
{
    __u32 type = WEIR_READ(walk->type), at = WEIR_READ(walk->at);

    if (at > WEIR_HEAD - 18)
        return false;

    const __u8 *header = head + at;

    if (weir_is_vlan(type) || type == WEIR_TYPE_OLD_QINQ)
        return weir_link_step_tag(walk, header, frame);
    switch (type) {
    case WEIR_TYPE_MPLS:
    case WEIR_TYPE_MPLS_MULTICAST:
        return weir_link_step_label(walk, header);
    case WEIR_TYPE_NSH:
        return weir_link_step_nsh(walk, header);
    case WEIR_TYPE_PPPOE:
        /* PPP's protocol has one byte if that is odd, and else two. */
        return header[6] & 1 ? weir_link_step_to(walk, 7, weir_type_by_version(header[7]))
                             : weir_link_step_to(walk, 8, weir_type_by_version(header[8]));
    case WEIR_TYPE_VNTAG:
        return weir_link_step_over(walk, header, 6);
    case WEIR_TYPE_ETHERNET:
        return weir_link_step_over(walk, header, 14);
    case WEIR_TYPE_FABRICPATH:
        return weir_link_step_over(walk, header, 16);
    case WEIR_TYPE_8021AH:
        return weir_link_step_over(walk, header, 18);
    default:
        return false;
    }
}

/* Goes on from where weir_parse_link() found this type. True if it gets to an IP header. */
WEIR_INLINE bool weir_walk_link(const struct weir_cursor *cur, __u32 type,
                                struct weir_link_walk *walk, struct weir_frame *frame)
{
    WEIR_WRITE(walk->type, type);
    WEIR_WRITE(walk->at, cur->at);
    WEIR_WRITE(walk->tags, (cur->at - 14) / 4 + !!(frame->stripped_tag & WEIR_TAG_STRIPPED));
    for (int headers = 0; headers < WEIR_LINK_HEADERS; headers++) {
        if (!weir_link_step(cur->head, walk, frame))
            break;
    }
    return weir_is_ip(WEIR_READ(walk->type));
}
