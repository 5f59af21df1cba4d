/* SPDX-License-Identifier: GPL-2.0-only */
/* Facts about sockets: the ports that a task listens on and connects to. */
#pragma once

#include "bpf/host/file.bpf.h"

#define AF_INET 2
#define AF_INET6 10
#define SOCK_STREAM 1
#define SOCK_DGRAM 2
#define S_IFSOCK 0140000
#define TCP_SYN_SENT 2
#define TCP_LISTEN 10
#define SOCK_BINDPORT_LOCK 8 /* the program chose the port */
#define MAPPED 0xffff0000U   /* the third word of ::ffff:a.b.c.d */

static __always_inline bool is_ipv4(const __u32 address[4])
{
    return !(address[0] | address[1]) && address[2] == MAPPED;
}

static __always_inline bool is_loopback(const __u32 address[4])
{
    if (is_ipv4(address))
        return (address[3] & 0xff) == 127;
    return !(address[0] | address[1] | address[2]) && address[3] == __builtin_bswap32(1);
}

/* RFC 1918, shared (RFC 6598), unique local, link-local and multicast addresses. */
static __always_inline bool is_private(const __u32 address[4])
{
    __u32 four = __builtin_bswap32(address[3]), six = __builtin_bswap32(address[0]);

    if (!is_ipv4(address))
        return six >> 25 == 0xfc >> 1 || six >> 22 == 0xfe80 >> 6 || six >> 24 == 0xff;
    return four >> 24 == 10 || four >> 20 == 0xac1 || four >> 16 == 0xc0a8 ||
           four >> 22 == 0x6440 >> 6 || four >> 16 == 0xa9fe || four >> 28 >= 0xe;
}

/* An IPv6 socket keeps mapped addresses in its IPv6 fields too. */
static __always_inline void read_addresses(struct scratch *scratch, const struct sock_common *sock,
                                           __u32 family)
{
    if (family == AF_INET6 && bpf_core_field_exists(sock->skc_v6_daddr)) {
        bpf_core_read(scratch->remote, sizeof(scratch->remote), &sock->skc_v6_daddr);
        bpf_core_read(scratch->local, sizeof(scratch->local), &sock->skc_v6_rcv_saddr);
        return;
    }
    scratch->remote[0] = scratch->remote[1] = scratch->local[0] = scratch->local[1] = 0;
    scratch->remote[2] = scratch->local[2] = MAPPED;
    scratch->remote[3] = BPF_CORE_READ(sock, skc_daddr);
    scratch->local[3] = BPF_CORE_READ(sock, skc_rcv_saddr);
}

/* A connection to one of the host's own addresses comes from that address. */
static __always_inline __u32 peer_of(const __u32 remote[4], const __u32 local[4])
{
    if (is_loopback(remote) || !((remote[0] ^ local[0]) | (remote[1] ^ local[1]) |
                                 (remote[2] ^ local[2]) | (remote[3] ^ local[3])))
        return WEIR_HOST_PEER_HOST;
    return is_private(remote) ? WEIR_HOST_PEER_PRIVATE : WEIR_HOST_PEER_PUBLIC;
}

__noinline int weir_judge_socket(__u32 user, __u32 slot, __u64 address, __u32 kind, __u32 udp)
{
    const struct sock_common *sock = pointer_to(address);
    const struct sock *whole = pointer_to(address);
    __u32 family = BPF_CORE_READ(sock, skc_family);
    struct scratch *scratch = scratch_for(user);

    if (!scratch || (family != AF_INET && family != AF_INET6))
        return 0;
    read_addresses(scratch, sock, family);
    __builtin_memset(&scratch->fact, 0, FACT_HEAD + 8);
    scratch->fact.kind = kind;
    scratch->fact.udp = udp;
    if (kind == WEIR_HOST_CONNECTS) {
        scratch->fact.port = scratch->port = __builtin_bswap16(BPF_CORE_READ(sock, skc_dport));
        scratch->fact.peer = peer_of(scratch->remote, scratch->local);
    } else {
        scratch->port = BPF_CORE_READ(sock, skc_num);
        if (BPF_CORE_READ_BITFIELD_PROBED(whole, sk_userlocks) & SOCK_BINDPORT_LOCK)
            scratch->fact.port = scratch->port;
        scratch->fact.peer = is_loopback(scratch->local) ? WEIR_HOST_PEER_HOST : WEIR_HOST_PEER_ANY;
        __builtin_memcpy(scratch->remote, scratch->local, sizeof(scratch->remote));
    }
    /* A UDP socket with no port of its choosing is a client's, or only asks for a route. */
    if (scratch->fact.port || !udp)
        weir_judge(user, slot);
    return 0;
}

/* After a bind, listen or connect. TCP's connections have a hook of their own, since a socket
 * forgets a peer that refused it. */
static __always_inline void take_socket(__u32 user, const struct task_struct *task,
                                        const struct weir_host_task *state, __u32 act)
{
    const struct file *file = file_at(task, state->awaited.fd);
    const struct socket *socket = BPF_CORE_READ(file, private_data);
    __u32 type = BPF_CORE_READ(socket, type);
    const struct sock_common *sock;

    if (type != (act == WEIR_HOST_LISTEN ? SOCK_STREAM : SOCK_DGRAM) ||
        (BPF_CORE_READ(file, f_inode, i_mode) & S_IFMT) != S_IFSOCK)
        return;
    sock = (const void *)BPF_CORE_READ(socket, sk);
    if (act != WEIR_HOST_LISTEN || BPF_CORE_READ(sock, skc_state) == TCP_LISTEN)
        weir_judge_socket(user, state->owner.profile - 1, (__u64)sock,
                          act == WEIR_HOST_CONNECT ? WEIR_HOST_CONNECTS : WEIR_HOST_LISTENS,
                          type == SOCK_DGRAM);
}
