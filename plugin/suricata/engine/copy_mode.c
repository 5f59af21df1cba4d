// SPDX-License-Identifier: GPL-2.0-only
#include "suricata/engine/copy_mode.h"

#include "suricata/engine/plugin.h"

#include <sys/ioctl.h>

/* A socket that Suricata reopens has no filter at first, and would capture what the kernel
 * forwards. Suricata waits 0.5 s before it reopens one, by when this has run out. */
#define LEASE_SECONDS 0.3

/* One of the list in which Suricata keeps a socket for each capture thread. */
static AFPPeer *known_peer;

/* The thread that inspects a packet releases it before it takes the next. */
static __thread struct {
    void (*release)(Packet *);
    struct weir_flow *flow;
    uint32_t serial, ordinal;
    int channel;
} awaited;

void weir_copy_mode_notice(const Packet *packet)
{
    if (!WEIR_READ(known_peer) && packet->pkt_src == PKT_SRC_WIRE && packet->afp_v.peer)
        WEIR_WRITE(known_peer, packet->afp_v.peer);
}

static void on_release(Packet *packet)
{
    packet->ReleasePacket = awaited.release;
    packet->ReleasePacket(packet);
    if (WEIR_READ(awaited.flow->serial) == awaited.serial)
        __atomic_store_n(&awaited.flow->channels[awaited.channel].done, awaited.ordinal,
                         __ATOMIC_RELEASE);
}

void weir_copy_mode_await(Packet *packet, const struct weir_slot *slot, int channel)
{
    /* A tunnel is sent with its last inner packet, by any thread. Its channel stays occupied. */
    if (!slot->channels[channel].synced || packet->pkt_src != PKT_SRC_WIRE ||
        WEIR_IS_TUNNEL(packet))
        return;
    awaited.release = packet->ReleasePacket;
    awaited.flow = slot->flow;
    awaited.serial = slot->flow->serial;
    awaited.ordinal = slot->channels[channel].ordinal;
    awaited.channel = channel;
    packet->ReleasePacket = on_release;
}

/* The list's head is private, but each peer knows its place. */
static AFPPeer *first_peer(void)
{
    AFPPeer *peer = WEIR_READ(known_peer);

    while (peer && peer->turn > 0)
        peer = (AFPPeer *)((char *)peer->next.tqe_prev - offsetof(AFPPeer, next.tqe_next));
    return peer;
}

/* One of the interface's sockets if all are in use and have the filter, else -1. */
static int ready_socket(const char *name)
{
    int fd = -1;

    for (AFPPeer *peer = first_peer(); peer; peer = TAILQ_NEXT(peer, next)) {
        if (strcmp(peer->iface, name) != 0)
            continue;
        if (SC_ATOMIC_GET(peer->sock_usage) <= 0)
            return -1;
        fd = SC_ATOMIC_GET(peer->socket);
        if (!weir_socket_is_filtered(fd))
            return -1;
    }
    return fd;
}

static void renew(struct weir_capture_interface *interface, struct weir_iface *iface)
{
    double until = weir_monotonic_seconds() + LEASE_SECONDS;
    int target = ready_socket(interface->copy_to);
    struct ifreq request = {0};

    snprintf(request.ifr_name, sizeof(request.ifr_name), "%s", interface->copy_to);
    if (target < 0 || ready_socket(interface->name) < 0 ||
        ioctl(target, SIOCGIFINDEX, &request) < 0 ||
        (uint32_t)request.ifr_ifindex != iface->copy_to || ioctl(target, SIOCGIFMTU, &request) < 0)
        return;
    WEIR_WRITE(iface->copy_max_len, ETHERNET_HEADER_LEN + request.ifr_mtu);
    WEIR_WRITE(iface->copy_until, (uint64_t)(until * 1e9));
}

void weir_copy_mode_renew(void)
{
    for (size_t i = 0; i < weir_plugin.interfaces.count; i++) {
        struct weir_capture_interface *interface = &weir_plugin.interfaces.items[i];
        struct weir_iface *iface = &weir_plugin.kernel.control->ifaces[i];

        if (!iface->copy_to || interface->attach == WEIR_ATTACH_NONE)
            continue;
        if (iface->ifindex == interface->tc.ifindex && !WEIR_READ(iface->copy_failed)) {
            renew(interface, iface);
            continue;
        }
        weir_fail(&interface->reason, ENODEV, "%s; restart Suricata",
                  iface->copy_failed ? "weir's tc program no longer gets its packets"
                                     : "it was made anew, without weir's tc program");
        weir_interface_give_up(interface);
    }
}
