// SPDX-License-Identifier: GPL-2.0-only
#include "core/netlink.h"

#include <string.h>

int weir_netlink_dump(uint16_t type, const void *header, size_t size, mnl_cb_t callback, void *data)
{
    char buffer[32768] __attribute__((aligned(8)));
    struct nlmsghdr *request = mnl_nlmsg_put_header(buffer);
    WEIR_CLOSE int fd = socket(AF_NETLINK, SOCK_RAW | SOCK_CLOEXEC, NETLINK_ROUTE);
    int status = MNL_CB_OK;

    request->nlmsg_type = type;
    request->nlmsg_flags = NLM_F_REQUEST | NLM_F_DUMP;
    memcpy(mnl_nlmsg_put_extra_header(request, size), header, size);
    if (fd < 0 || send(fd, request, request->nlmsg_len, 0) < 0)
        return -errno;
    while (status > MNL_CB_STOP) {
        ssize_t got = recv(fd, buffer, sizeof(buffer), 0);

        status = got <= 0 ? MNL_CB_ERROR : mnl_cb_run(buffer, got, 0, 0, callback, data);
    }
    return status < 0 ? -errno : 0;
}

static void visit_hop(unsigned int ifindex, int family, const void *attributes, size_t size,
                      weir_hop_visitor *visit, void *data)
{
    const void *gateway = NULL;
    const struct nlattr *attr;

    mnl_attr_for_each_payload (attributes, size) {
        const struct rtvia *via = mnl_attr_get_payload(attr);

        if (mnl_attr_get_type(attr) == RTA_OIF)
            ifindex = mnl_attr_get_u32(attr);
        if (mnl_attr_get_type(attr) == RTA_GATEWAY)
            gateway = via;
        if (mnl_attr_get_type(attr) == RTA_VIA) {
            family = via->rtvia_family;
            gateway = via->rtvia_addr;
        }
    }
    if (ifindex)
        visit(ifindex, family, gateway, data);
}

void weir_netlink_hops(const struct nlmsghdr *route, weir_hop_visitor *visit, void *data)
{
    const struct rtmsg *header = mnl_nlmsg_get_payload(route);
    const struct nlattr *attr;

    visit_hop(0, header->rtm_family, RTM_RTA(header), RTM_PAYLOAD(route), visit, data);
    mnl_attr_for_each (attr, route, sizeof(*header)) {
        struct rtnexthop *hop = mnl_attr_get_payload(attr);
        int left = mnl_attr_get_payload_len(attr);

        while (mnl_attr_get_type(attr) == RTA_MULTIPATH && left >= (int)sizeof(*hop) &&
               RTNH_OK(hop, left)) {
            visit_hop(hop->rtnh_ifindex, header->rtm_family, RTNH_DATA(hop),
                      hop->rtnh_len - sizeof(*hop), visit, data);
            left -= RTNH_ALIGN(hop->rtnh_len);
            hop = RTNH_NEXT(hop);
        }
    }
}

int weir_netlink_watch(void)
{
    const struct sockaddr_nl groups = {
        .nl_family = AF_NETLINK,
        .nl_groups = RTMGRP_LINK | RTMGRP_IPV4_IFADDR | RTMGRP_IPV6_IFADDR | RTMGRP_IPV4_ROUTE |
                     RTMGRP_IPV6_ROUTE | RTMGRP_TC,
    };
    WEIR_CLOSE int fd = socket(AF_NETLINK, SOCK_RAW | SOCK_CLOEXEC | SOCK_NONBLOCK, NETLINK_ROUTE);

    if (fd < 0 || bind(fd, (const struct sockaddr *)&groups, sizeof(groups)) < 0)
        return -errno;
    return weir_take_fd(&fd);
}

bool weir_netlink_changed(int watch)
{
    bool changed = false;
    char byte;

    while (recv(watch, &byte, 1, 0) >= 0 || errno == ENOBUFS)
        changed = true;
    return changed;
}
