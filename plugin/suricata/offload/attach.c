// SPDX-License-Identifier: GPL-2.0-only
#include "suricata/offload/attach.h"

#include "core/log.h"
#include "core/netlink.h"
#include "suricata/offload/classic.h"
#include "suricata/offload/mirror.h"

#include <bpf/bpf.h>
#include <bpf/libbpf.h>
#include <fcntl.h>
#include <linux/if_link.h>
#include <linux/if_packet.h>
#include <net/if_arp.h>
#include <stdio.h>
#include <sys/ioctl.h>
#include <sys/socket.h>

/* Descriptors are given out lowest first, so a gap this long is past the last one. */
#define DESCRIPTOR_GAP 128

const char *weir_attach_name(enum weir_attach attach)
{
    static const char *const names[] = {"none", "socket", "xdp-native", "xdp-generic"};

    return names[attach];
}

/* An interface that does not exist yet gets the benefit of the doubt until it has a socket. */
static bool may_be_ethernet(const char *name)
{
    WEIR_CLOSE int fd = socket(AF_UNIX, SOCK_DGRAM | SOCK_CLOEXEC, 0);
    struct ifreq request = {0};

    snprintf(request.ifr_name, sizeof(request.ifr_name), "%s", name);
    return ioctl(fd, SIOCGIFHWADDR, &request) < 0 || request.ifr_hwaddr.sa_family == ARPHRD_ETHER;
}

static bool has_xdp(unsigned int ifindex)
{
    LIBBPF_OPTS(bpf_xdp_query_opts, query);

    return bpf_xdp_query((int)ifindex, 0, &query) == 0 && query.attach_mode != XDP_ATTACHED_NONE;
}

/* A link, unlike a plain attachment, goes away with the process however that ends. */
static int link_xdp(const struct weir_kernel *kernel, unsigned int ifindex, uint32_t mode)
{
    LIBBPF_OPTS(bpf_link_create_opts, options, .flags = mode);

    return bpf_link_create(kernel->xdp_fd, (int)ifindex, BPF_XDP, &options);
}

static int attach_xdp(struct weir_port *port, const struct weir_kernel *kernel,
                      unsigned int ifindex, struct weir_error *error)
{
    if (!ifindex)
        return weir_fail(error, ENODEV, "the interface does not exist");
    /* XDP comes first, and would count packets that the filter keeps from Suricata. */
    if (port->has_filter)
        return weir_fail(error, EBUSY, "it has a bpf-filter, which must run first");

    int result = weir_mirror_check(ifindex, error);

    if (result < 0)
        return result;
    port->link_fd = link_xdp(kernel, ifindex, XDP_FLAGS_DRV_MODE);
    port->attach = WEIR_ATTACH_XDP_NATIVE;
    if (port->link_fd >= 0)
        return 0;

    int refusal = errno;

    port->link_fd = link_xdp(kernel, ifindex, XDP_FLAGS_SKB_MODE);
    if (port->link_fd < 0)
        return weir_fail_errno(error, "cannot attach XDP");
    port->attach = WEIR_ATTACH_XDP_GENERIC;
    weir_fail(&port->reason, refusal,
              "its driver has no XDP, or none with LRO on or at this MTU (%s)", strerror(refusal));
    weir_log(WEIR_LOG_WARNING, "%s: %s; using generic XDP", port->name, port->reason.text);
    return 0;
}

static void refuse_mirror(struct weir_port *port, const struct weir_error *cause)
{
    if (port->link_fd >= 0)
        close(weir_take_fd(&port->link_fd));
    port->attach = WEIR_ATTACH_SOCKET;
    weir_fail(&port->reason, EBUSY, "mirror refused: %s", cause->text);
    weir_log(WEIR_LOG_WARNING, "%s: %s; using a socket filter", port->name, port->reason.text);
}

static void attach_port(struct weir_port *port, const struct weir_kernel *kernel,
                        unsigned int ifindex)
{
    struct weir_error cause;

    if (!may_be_ethernet(port->name))
        weir_fail(&port->reason, EINVAL, "it is not an Ethernet interface");
    else if (!port->mirror)
        port->attach = WEIR_ATTACH_SOCKET;
    else if (ifindex && has_xdp(ifindex))
        weir_fail(&port->reason, EBUSY,
                  "another XDP program is attached; take the interface out of mirror to use a "
                  "socket filter");
    else if (attach_xdp(port, kernel, ifindex, &cause) < 0)
        refuse_mirror(port, &cause);
}

bool weir_ports_attach(struct weir_ports *ports, struct weir_kernel *kernel)
{
    bool any = false;

    ports->watch_fd = -1;
    for (size_t i = 0; i < ports->count; i++) {
        struct weir_port *port = &ports->items[i];
        unsigned int ifindex = if_nametoindex(port->name);

        port->link_fd = -1;
        if (port->reason.text[0])
            continue;
        if (port->mirror && ports->watch_fd < 0)
            ports->watch_fd = weir_netlink_watch();
        kernel->control->ifaces[i].ifindex = ifindex;
        attach_port(port, kernel, ifindex);
        any |= port->attach != WEIR_ATTACH_NONE;
    }
    return any;
}

static void recheck_mirror(struct weir_port *port, unsigned int ifindex)
{
    struct weir_error cause;

    if (if_nametoindex(port->name) != ifindex)
        weir_fail(&cause, ENODEV, "the interface went away, and its XDP program with it");
    else if (weir_mirror_check(ifindex, &cause) == 0)
        return;
    refuse_mirror(port, &cause);
}

/* Leaves the port's sockets alone from now on, for port->reason. */
static bool give_up(struct weir_port *port)
{
    weir_log(WEIR_LOG_WARNING, "offload is off on %s: %s", port->name, port->reason.text);
    port->attach = WEIR_ATTACH_NONE;
    return false;
}

/* Replaces the socket's classic filter with our program, which runs a copy of it first. */
static bool filter_socket(struct weir_port *port, struct weir_kernel *kernel, size_t number, int fd,
                          unsigned int ifindex)
{
    struct weir_iface *iface = &kernel->control->ifaces[number];
    WEIR_FREE struct weir_classic *classic = NULL;
    socklen_t count = 0;

    /* Only a classic filter can be read back, so this is ours. */
    if (getsockopt(fd, SOL_SOCKET, SO_GET_FILTER, &(struct weir_classic_insn){0}, &count) < 0)
        return errno == EACCES;
    /* Suricata sets its filter last, and would replace ours or be replaced unseen. */
    if (port->has_filter && !count)
        return false;
    if (count) {
        classic = malloc(sizeof(*classic));
        if (!classic || count > WEIR_CLASSIC_MAX ||
            getsockopt(fd, SOL_SOCKET, SO_GET_FILTER, classic, &count) < 0)
            return false;
        if (weir_classic_check(classic->insns, count, &port->reason) < 0)
            return give_up(port);
        memcpy(&kernel->classic[number], classic, count * sizeof(classic->insns[0]));
    }
    iface->classic_len = count;
    iface->ifindex = ifindex;
    if (setsockopt(fd, SOL_SOCKET, SO_ATTACH_BPF, &kernel->socket_fd, sizeof(int)) == 0)
        return true;
    weir_fail_errno(&port->reason, "cannot attach the socket filter (is net.core.optmem_max low?)");
    return give_up(port);
}

static bool bound_to_ethernet(int fd, struct sockaddr_ll *address)
{
    socklen_t size = sizeof(*address);

    return getsockname(fd, (struct sockaddr *)address, &size) == 0 &&
           address->sll_family == AF_PACKET && address->sll_hatype == ARPHRD_ETHER;
}

static void tend_socket(struct weir_ports *ports, struct weir_kernel *kernel, int original)
{
    /* A copy, since Suricata may close the socket and its number be given to another. */
    WEIR_CLOSE int fd = fcntl(original, F_DUPFD_CLOEXEC, 0);
    struct sockaddr_ll address = {0};

    if (fd < 0 || !bound_to_ethernet(fd, &address))
        return;
    for (size_t i = 0; i < ports->count; i++) {
        struct weir_port *port = &ports->items[i];

        if (port->attach == WEIR_ATTACH_SOCKET &&
            if_nametoindex(port->name) == (unsigned int)address.sll_ifindex)
            port->sockets += filter_socket(port, kernel, i, fd, address.sll_ifindex);
    }
}

static void tend_sockets(struct weir_ports *ports, struct weir_kernel *kernel)
{
    for (int fd = 0, gap = 0; gap < DESCRIPTOR_GAP; fd++) {
        struct sockaddr_ll address = {0};
        socklen_t size = sizeof(address);
        bool closed = getsockname(fd, (struct sockaddr *)&address, &size) < 0 && errno == EBADF;

        if (address.sll_family == AF_PACKET)
            tend_socket(ports, kernel, fd);
        gap = closed ? gap + 1 : 0;
    }
}

bool weir_ports_tend(struct weir_ports *ports, struct weir_kernel *kernel)
{
    bool changed = ports->watch_fd >= 0 && weir_netlink_changed(ports->watch_fd);
    bool filtered = false, complete = true;

    for (size_t i = 0; i < ports->count; i++) {
        struct weir_port *port = &ports->items[i];

        if (changed && port->link_fd >= 0)
            recheck_mirror(port, kernel->control->ifaces[i].ifindex);
        filtered |= port->attach == WEIR_ATTACH_SOCKET;
        port->sockets = 0;
    }
    if (filtered)
        tend_sockets(ports, kernel);
    for (size_t i = 0; i < ports->count; i++)
        complete &= ports->items[i].attach != WEIR_ATTACH_SOCKET || ports->items[i].sockets;
    return complete;
}
