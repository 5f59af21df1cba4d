/* SPDX-License-Identifier: GPL-2.0-only */
/* Finds a packet's source and, only if that may be banned, its protocol and port. */
#pragma once

#include <linux/bpf.h>
#include <linux/if_ether.h>
#include <linux/in.h>
#include <linux/in6.h>

#include <bpf/bpf_endian.h>
#include <bpf/bpf_helpers.h>

#include "bpf/base.h"

#define TAGS_MAX 8
#define EXTENSIONS_MAX 12
#define DIRECT_MAX 1024
#define IPV4_MARK 0xffff0000
#define PROTO_DCCP 33
#define TCP_SYN 0x02
#define TCP_ACK 0x10
#define ECHO_REQUEST 8
#define ECHO_REQUEST_V6 128
#define SERVICE_PORTS 1024

enum hook {
    XDP,
    TC,
};

enum parse_result {
    HAS_PORT,       /* protocol and port are known */
    NO_PORT,        /* the protocol has none */
    LATER_FRAGMENT, /* a fragment other than the first */
    TRUNCATED,      /* the headers are cut short or too many */
    DISCOVERY,      /* IPv6 cannot work on the link without it */
};

struct packet {
    __u64 source[2];
    __u32 ipv4; /* also for an IPv4-mapped source in an IPv6 packet */
    __u32 parsed, protocol, port;
    __u32 opens; /* it starts an exchange, as far as the packet alone can tell */
};

struct packet_cursor {
    void *context;
    __u32 offset; /* from the frame's start in XDP, and from the network header in tc */
    bool ipv6;
    __u8 header[24] __attribute__((aligned(8))); /* the start of the IP header */
};

/* size is a multiple of 4. */
static __always_inline bool load(enum hook hook, const struct packet_cursor *at, void *to,
                                 __u32 size)
{
    __u64 offset = at->offset;

    if (hook == TC) {
        struct __sk_buff *skb = at->context;

        /* Only this helper knows where the network header is on every kind of link, but it reads
         * nothing beyond the linear part. */
        return !bpf_skb_load_bytes_relative(skb, offset, to, size, BPF_HDR_START_NET) ||
               (!bpf_skb_pull_data(skb, skb->len) &&
                !bpf_skb_load_bytes_relative(skb, offset, to, size, BPF_HDR_START_NET));
    }

    struct xdp_md *xdp = at->context;

    asm volatile("" : "+r"(offset));
    if (offset < DIRECT_MAX) {
        const __u32 *from = (void *)(long)xdp->data + offset;

        if ((void *)from + size <= (void *)(long)xdp->data_end) {
            for (__u32 i = 0; i < size / 4; i++)
                ((__u32 *)to)[i] = from[i];
            return true;
        }
    }
    return !bpf_xdp_load_bytes(xdp, offset, to, size);
}

static __always_inline bool is_tag(__u32 type)
{
    return type == ETH_P_8021Q || type == ETH_P_8021AD;
}

/* Leaves the cursor on the IP header. False if there is none. */
static __always_inline bool find_source(enum hook hook, struct packet_cursor *at,
                                        struct packet *packet)
{
    /* In a frame, the type ends four bytes just as it does in a VLAN tag. */
    __u32 type = hook == XDP ? ETH_P_8021Q : bpf_ntohs(((struct __sk_buff *)at->context)->protocol);
    __u8 tag[4] __attribute__((aligned(4)));

    at->offset = hook == XDP ? ETH_HLEN - sizeof(tag) : 0;
    for (int i = hook == TC; i <= TAGS_MAX && is_tag(type); i++) {
        if (!load(hook, at, tag, sizeof(tag)))
            return false;
        type = weir_be16(tag + 2);
        at->offset += sizeof(tag);
    }
    at->ipv6 = type == ETH_P_IPV6;
    if (type == ETH_P_IP && load(hook, at, at->header, 16)) {
        packet->source[0] = 0;
        packet->source[1] = (__u64)WEIR_LOAD(__u32, at->header + 12) << 32 | IPV4_MARK;
    } else if (at->ipv6 && load(hook, at, at->header, 24)) {
        packet->source[0] = WEIR_LOAD(__u64, at->header + 8);
        packet->source[1] = WEIR_LOAD(__u64, at->header + 16);
    } else {
        return false;
    }
    packet->ipv4 = !packet->source[0] && (__u32)packet->source[1] == IPV4_MARK;
    return true;
}

static __always_inline bool is_extension(__u32 protocol)
{
    return protocol == IPPROTO_HOPOPTS || protocol == IPPROTO_ROUTING ||
           protocol == IPPROTO_FRAGMENT || protocol == IPPROTO_DSTOPTS || protocol == IPPROTO_AH;
}

static __always_inline enum parse_result skip_ipv6(enum hook hook, struct packet_cursor *at,
                                                   struct packet *packet)
{
    __u8 header[4] __attribute__((aligned(4)));

    packet->protocol = at->header[6];
    at->offset += 40;
    for (int i = 0; is_extension(packet->protocol); i++) {
        __u32 kind = packet->protocol;

        if (i == EXTENSIONS_MAX || !load(hook, at, header, sizeof(header)))
            return TRUNCATED;
        packet->protocol = header[0];
        if (kind == IPPROTO_FRAGMENT && weir_be16(header + 2) >> 3)
            return LATER_FRAGMENT;
        at->offset += 8 + (kind == IPPROTO_FRAGMENT ? 0 : header[1] * (kind == IPPROTO_AH ? 4 : 8));
    }
    return HAS_PORT;
}

static __always_inline enum parse_result skip_ipv4(struct packet_cursor *at, struct packet *packet)
{
    packet->protocol = at->header[9];
    at->offset += (at->header[0] & 15) * 4;
    return weir_be16(at->header + 6) & 0x1fff ? LATER_FRAGMENT : HAS_PORT;
}

/* Router and neighbour messages that no router has forwarded, and multicast listener queries,
 * without which a snooping switch withholds them. */
static __always_inline bool is_discovery(const struct packet_cursor *at, __u32 type)
{
    bool link_local = (weir_be16(at->header + 8) & 0xffc0) == 0xfe80;

    return (type >= 133 && type <= 136 && at->header[7] == 255) || (type == 130 && link_local);
}

static __always_inline bool has_ports(__u32 protocol)
{
    return protocol == IPPROTO_TCP || protocol == IPPROTO_UDP || protocol == IPPROTO_SCTP ||
           protocol == PROTO_DCCP || protocol == IPPROTO_UDPLITE;
}

static __always_inline enum parse_result find_port(enum hook hook, struct packet_cursor *at,
                                                   struct packet *packet)
{
    enum parse_result parsed = at->ipv6 ? skip_ipv6(hook, at, packet) : skip_ipv4(at, packet);
    bool icmpv6 = at->ipv6 && packet->protocol == IPPROTO_ICMPV6;
    __u8 header[4] __attribute__((aligned(4)));

    if (parsed != HAS_PORT)
        return parsed;
    if (!icmpv6 && !has_ports(packet->protocol)) {
        packet->opens = packet->protocol == IPPROTO_ICMP &&
                        load(hook, at, header, sizeof(header)) && header[0] == ECHO_REQUEST;
        return NO_PORT;
    }
    if (!load(hook, at, header, sizeof(header)))
        return TRUNCATED;
    if (icmpv6) {
        packet->opens = header[0] == ECHO_REQUEST_V6;
        return is_discovery(at, header[0]) ? DISCOVERY : NO_PORT;
    }
    packet->port = weir_be16(header + 2);
    if (packet->protocol == IPPROTO_TCP) {
        at->offset += 12;
        packet->opens =
            !load(hook, at, header, sizeof(header)) || (header[1] & (TCP_SYN | TCP_ACK)) == TCP_SYN;
    } else {
        /* Replies go to a high port, or from one service's port to another, as with NTP and DHCP.
         */
        packet->opens = packet->port < SERVICE_PORTS && weir_be16(header) >= SERVICE_PORTS;
    }
    return HAS_PORT;
}
