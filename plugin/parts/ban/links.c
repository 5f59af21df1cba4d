// SPDX-License-Identifier: GPL-2.0-only
#include "parts/ban/links.h"

#include "core/netlink.h"

#include <net/if_arp.h>
#include <string.h>

static enum weir_link_kind kind_of(const struct nlattr *info)
{
    const struct nlattr *attr;

    mnl_attr_for_each_nested (attr, info) {
        if (mnl_attr_get_type(attr) != IFLA_INFO_KIND)
            continue;

        const char *kind = mnl_attr_get_str(attr);

        if (!strcmp(kind, "bond"))
            return WEIR_LINK_BOND;
        if (!strcmp(kind, "bridge"))
            return WEIR_LINK_BRIDGE;
        return !strcmp(kind, "vlan") || !strcmp(kind, "macvlan") || !strcmp(kind, "ipvlan")
                   ? WEIR_LINK_STACKED
                   : WEIR_LINK_VIRTUAL;
    }
    return WEIR_LINK_DEVICE;
}

static int on_link(const struct nlmsghdr *message, void *data)
{
    const struct ifinfomsg *header = mnl_nlmsg_get_payload(message);
    struct weir_links *links = data;
    struct weir_link link = {.index = header->ifi_index};
    const struct nlattr *attr;
    bool lower_is_elsewhere = false;

    mnl_attr_for_each (attr, message, sizeof(*header)) {
        uint16_t type = mnl_attr_get_type(attr);

        if (type == IFLA_IFNAME)
            snprintf(link.name, sizeof(link.name), "%s", mnl_attr_get_str(attr));
        if (type == IFLA_MASTER)
            link.master = mnl_attr_get_u32(attr);
        if (type == IFLA_LINK)
            link.lower = mnl_attr_get_u32(attr);
        if (type == IFLA_LINKINFO)
            link.kind = kind_of(attr);
        lower_is_elsewhere |= type == IFLA_LINK_NETNSID;
    }
    if (lower_is_elsewhere)
        link.lower = 0;
    link.ethernet = header->ifi_type == ARPHRD_ETHER || header->ifi_type == ARPHRD_LOOPBACK;
    link.nic = header->ifi_type == ARPHRD_ETHER &&
               (link.kind == WEIR_LINK_DEVICE || link.kind == WEIR_LINK_BOND);
    return WEIR_PUSH(*links, link) ? MNL_CB_OK : MNL_CB_ERROR;
}

static int by_index(const void *one, const void *other)
{
    const struct weir_link *first = one, *second = other;

    return (first->index > second->index) - (first->index < second->index);
}

int weir_links_list(struct weir_links *links)
{
    links->count = 0;

    int result = weir_netlink_dump(RTM_GETLINK, &(struct ifinfomsg){0}, sizeof(struct ifinfomsg),
                                   on_link, links);

    if (links->count)
        qsort(links->items, links->count, sizeof(*links->items), by_index);
    for (size_t i = 0; i < links->count; i++) {
        struct weir_link *bond = weir_link_at(links, links->items[i].master);

        if (bond)
            bond->nic &= links->items[i].nic;
    }
    return result;
}

struct weir_link *weir_link_at(const struct weir_links *links, unsigned int index)
{
    return links->count ? bsearch(&(struct weir_link){.index = index}, links->items, links->count,
                                  sizeof(*links->items), by_index)
                        : NULL;
}

const struct weir_link *weir_link_bridge(const struct weir_links *links, unsigned int index)
{
    const struct weir_link *link = weir_link_at(links, index);

    /* The kernel allows no loop among them. */
    while (link && link->kind == WEIR_LINK_STACKED)
        link = weir_link_at(links, link->lower);
    return link && link->kind == WEIR_LINK_BRIDGE ? link : NULL;
}
