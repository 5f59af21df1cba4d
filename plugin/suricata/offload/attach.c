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
    static const char *const names[] = {"none", "socket", "xdp-native", "xdp-generic", "nfqueue"};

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

static int attach_xdp(struct weir_capture_interface *interface, const struct weir_kernel *kernel,
                      unsigned int ifindex, struct weir_error *error)
{
    if (!ifindex)
        return weir_fail(error, ENODEV, "the interface does not exist");
    /* XDP comes first, and would count packets that the filter keeps from Suricata. */
    if (interface->has_filter)
        return weir_fail(error, EBUSY, "it has a bpf-filter, which must run first");

    int result = weir_mirror_check(ifindex, error);

    if (result < 0)
        return result;
    interface->link_fd = link_xdp(kernel, ifindex, XDP_FLAGS_DRV_MODE);
    interface->attach = WEIR_ATTACH_XDP_NATIVE;
    if (interface->link_fd >= 0)
        return 0;

    int refusal = errno;

    interface->link_fd = link_xdp(kernel, ifindex, XDP_FLAGS_SKB_MODE);
    if (interface->link_fd < 0)
        return weir_fail_errno(error, "cannot attach XDP");
    interface->attach = WEIR_ATTACH_XDP_GENERIC;
    weir_fail(&interface->reason, refusal,
              "its driver has no XDP, or none with LRO on or at this MTU (%s)", strerror(refusal));
    weir_log(WEIR_LOG_WARNING, "%s: %s; using generic XDP", interface->name,
             interface->reason.text);
    return 0;
}

static void refuse_mirror(struct weir_capture_interface *interface, const struct weir_error *cause)
{
    if (interface->link_fd >= 0)
        close(weir_take_fd(&interface->link_fd));
    interface->attach = WEIR_ATTACH_SOCKET;
    weir_fail(&interface->reason, EBUSY, "mirror refused: %s", cause->text);
    weir_log(WEIR_LOG_WARNING, "%s: %s; using a socket filter", interface->name,
             interface->reason.text);
}

static void attach_copying(struct weir_capture_interface *interface, struct weir_kernel *kernel,
                           struct weir_iface *iface)
{
    iface->copy_to = if_nametoindex(interface->copy_to);
    if (!iface->ifindex || !iface->copy_to)
        weir_fail(&interface->reason, ENODEV, "it or its copy-iface does not exist");
    else if (weir_tc_hook_attach(&interface->tc, iface->ifindex, kernel->copy_fd) < 0)
        weir_fail_errno(&interface->reason, "cannot attach the tc program that forwards");
    if (!interface->tc.ifindex) {
        interface->attach = WEIR_ATTACH_NONE;
        interface->reason_code = "copy-mode";
    }
}

static void attach_interface(struct weir_capture_interface *interface,
                             const struct weir_kernel *kernel, unsigned int ifindex)
{
    struct weir_error cause;

    if (!may_be_ethernet(interface->name))
        weir_fail(&interface->reason, EINVAL, "it is not an Ethernet interface");
    else if (!interface->mirror)
        interface->attach = WEIR_ATTACH_SOCKET;
    else if (interface->copy_to[0])
        refuse_mirror(interface, &(struct weir_error){.text = "traffic passes through it"});
    else if (ifindex && has_xdp(ifindex))
        weir_fail(&interface->reason, EBUSY,
                  "another XDP program is attached; take the interface out of mirror to use a "
                  "socket filter");
    else if (attach_xdp(interface, kernel, ifindex, &cause) < 0)
        refuse_mirror(interface, &cause);
}

/* A packet that the kernel never sees could not hold its flow on another interface. And Suricata
 * would send back what the kernel has forwarded. */
static const struct weir_capture_interface *
find_obstacle(const struct weir_capture_interfaces *interfaces, const struct weir_kernel *kernel)
{
    const struct weir_capture_interface *first = NULL;
    bool any = false;

    for (size_t i = 0; i < interfaces->count; i++) {
        if (interfaces->items[i].attach != WEIR_ATTACH_NONE)
            any = true;
        else if (!first)
            first = &interfaces->items[i];
    }
    return any && !kernel->control->split ? NULL : first;
}

void weir_interfaces_detach(struct weir_capture_interfaces *interfaces, struct weir_kernel *kernel)
{
    for (size_t i = 0; i < interfaces->count; i++) {
        WEIR_WRITE(kernel->control->ifaces[i].copy_until, 0);
        weir_tc_hook_detach(&interfaces->items[i].tc);
        if (interfaces->items[i].link_fd >= 0)
            close(weir_take_fd(&interfaces->items[i].link_fd));
    }
}

const struct weir_capture_interface *
weir_interfaces_attach(struct weir_capture_interfaces *interfaces, struct weir_kernel *kernel)
{
    interfaces->watch_fd = -1;
    for (size_t i = 0; i < interfaces->count; i++) {
        struct weir_capture_interface *interface = &interfaces->items[i];
        unsigned int ifindex = if_nametoindex(interface->name);

        interface->link_fd = -1;
        if (interface->reason.text[0])
            continue;
        if (interface->mirror && interfaces->watch_fd < 0)
            interfaces->watch_fd = weir_netlink_watch();
        kernel->control->ifaces[i].ifindex = ifindex;
        attach_interface(interface, kernel, ifindex);
        if (interface->copy_to[0] && interface->attach == WEIR_ATTACH_SOCKET)
            attach_copying(interface, kernel, &kernel->control->ifaces[i]);
    }

    const struct weir_capture_interface *obstacle = find_obstacle(interfaces, kernel);

    if (!obstacle)
        return NULL;
    weir_interfaces_detach(interfaces, kernel);
    for (size_t i = 0; i < interfaces->count; i++)
        interfaces->items[i].attach = WEIR_ATTACH_NONE;
    return obstacle;
}

static void recheck_mirror(struct weir_capture_interface *interface, const struct weir_iface *iface)
{
    struct weir_error cause;

    if (if_nametoindex(interface->name) != iface->ifindex)
        weir_fail(&cause, ENODEV, "the interface went away, and its XDP program with it");
    else if (iface->hidden_vlan)
        weir_fail(
            &cause, EMEDIUMTYPE,
            "XDP does not see the tag of VLAN %u; if this is a veth, turn txvlan off on its peer",
            iface->hidden_vlan - 1);
    else if (weir_mirror_check(iface->ifindex, &cause) == 0)
        return;
    refuse_mirror(interface, &cause);
}

bool weir_interface_give_up(struct weir_capture_interface *interface)
{
    weir_log(WEIR_LOG_WARNING, "offload is off on %s: %s", interface->name, interface->reason.text);
    interface->attach = WEIR_ATTACH_NONE;
    return false;
}

/* Only a classic filter can be read back. */
bool weir_socket_is_filtered(int fd)
{
    return getsockopt(fd, SOL_SOCKET, SO_GET_FILTER, &(struct weir_classic_insn){0},
                      &(socklen_t){0}) < 0 &&
           errno == EACCES;
}

/* The ring may hold packets that the kernel never counted. No slot may open between the two steps,
 * or it would not know of the last ones. */
static bool attach_filter(struct weir_kernel *kernel, int fd)
{
    pthread_mutex_lock(&kernel->lock);
    weir_note_unread(kernel->control);

    bool attached = weir_kernel_filter_socket(kernel, fd);

    pthread_mutex_unlock(&kernel->lock);
    return attached;
}

/* Replaces the socket's classic filter with our program, which runs a copy of it first. */
static bool filter_socket(struct weir_capture_interface *interface, struct weir_kernel *kernel,
                          size_t number, int fd, unsigned int ifindex)
{
    struct weir_iface *iface = &kernel->control->ifaces[number];
    WEIR_FREE struct weir_classic *classic = NULL;
    socklen_t count = 0;

    if (weir_socket_is_filtered(fd))
        return true;
    if (getsockopt(fd, SOL_SOCKET, SO_GET_FILTER, &(struct weir_classic_insn){0}, &count) < 0)
        return false;
    /* Suricata sets its filter last, and would replace ours or be replaced unseen. */
    if (interface->has_filter && !count)
        return false;
    if (count) {
        classic = malloc(sizeof(*classic));
        if (!classic || count > WEIR_CLASSIC_MAX ||
            getsockopt(fd, SOL_SOCKET, SO_GET_FILTER, classic, &count) < 0)
            return false;
        if (weir_classic_check(classic->insns, count, &interface->reason) < 0)
            return weir_interface_give_up(interface);
        memcpy(&kernel->classic[number], classic, count * sizeof(classic->insns[0]));
    }
    iface->classic_len = count;
    iface->ifindex = ifindex;
    if (attach_filter(kernel, fd))
        return true;
    weir_fail_errno(&interface->reason,
                    "cannot attach the socket filter (is net.core.optmem_max low?)");
    return weir_interface_give_up(interface);
}

static bool bound_to_ethernet(int fd, struct sockaddr_ll *address)
{
    socklen_t size = sizeof(*address);

    return getsockname(fd, (struct sockaddr *)address, &size) == 0 &&
           address->sll_family == AF_PACKET && address->sll_hatype == ARPHRD_ETHER;
}

static void refresh_socket(struct weir_capture_interfaces *interfaces, struct weir_kernel *kernel,
                           int original)
{
    /* A copy, since Suricata may close the socket and its number be given to another. */
    WEIR_CLOSE int fd = fcntl(original, F_DUPFD_CLOEXEC, 0);
    struct sockaddr_ll address = {0};

    if (fd < 0 || !bound_to_ethernet(fd, &address))
        return;
    for (size_t i = 0; i < interfaces->count; i++) {
        struct weir_capture_interface *interface = &interfaces->items[i];

        if (if_nametoindex(interface->name) != (unsigned int)address.sll_ifindex)
            continue;
        interface->is_closed = false;
        if (interface->attach == WEIR_ATTACH_SOCKET)
            interface->sockets += filter_socket(interface, kernel, i, fd, address.sll_ifindex);
    }
}

static void refresh_sockets(struct weir_capture_interfaces *interfaces, struct weir_kernel *kernel)
{
    for (int fd = 0, gap = 0; gap < DESCRIPTOR_GAP; fd++) {
        struct sockaddr_ll address = {0};
        socklen_t size = sizeof(address);
        bool closed = getsockname(fd, (struct sockaddr *)&address, &size) < 0 && errno == EBADF;

        if (address.sll_family == AF_PACKET)
            refresh_socket(interfaces, kernel, fd);
        gap = closed ? gap + 1 : 0;
    }
}

static void give_up_together(struct weir_capture_interfaces *interfaces, struct weir_kernel *kernel)
{
    const struct weir_capture_interface *obstacle = find_obstacle(interfaces, kernel);

    for (size_t i = 0; obstacle && i < interfaces->count; i++) {
        struct weir_capture_interface *interface = &interfaces->items[i];

        if (interface->attach == WEIR_ATTACH_NONE)
            continue;
        weir_fail(&interface->reason, EINVAL, "it shares flows with %s", obstacle->name);
        interface->off_for_another = true;
        weir_interface_give_up(interface);
    }
}

bool weir_interfaces_refresh(struct weir_capture_interfaces *interfaces, struct weir_kernel *kernel)
{
    bool changed = interfaces->watch_fd >= 0 && weir_netlink_changed(interfaces->watch_fd);
    bool captured = false, complete = true;

    for (size_t i = 0; i < interfaces->count; i++) {
        struct weir_capture_interface *interface = &interfaces->items[i];
        const struct weir_iface *iface = &kernel->control->ifaces[i];

        if (interface->link_fd >= 0 &&
            (changed || WEIR_READ(iface->hidden_vlan) || weir_mirror_has_rps(interface->name)))
            recheck_mirror(interface, iface);
        if (interface->attach == WEIR_ATTACH_NFQUEUE)
            continue;
        interface->sockets = 0;
        interface->is_closed = interface->attach != WEIR_ATTACH_NONE;
        captured |= interface->is_closed;
    }
    if (captured)
        refresh_sockets(interfaces, kernel);
    if (kernel->control->split)
        give_up_together(interfaces, kernel);
    for (size_t i = 0; i < interfaces->count; i++) {
        const struct weir_capture_interface *interface = &interfaces->items[i];

        complete &= interface->attach == WEIR_ATTACH_SOCKET ? interface->sockets > 0
                                                            : !interface->is_closed;
    }
    return complete;
}
