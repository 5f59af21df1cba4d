// SPDX-License-Identifier: GPL-2.0-only
#include "core/own_addresses.h"

#include "core/netlink.h"

#define DUMP_TRIES 20

/* On a point-to-point link, IFA_ADDRESS is the peer's and IFA_LOCAL is ours. */
static int on_address(const struct nlmsghdr *message, void *data)
{
    const struct ifaddrmsg *header = mnl_nlmsg_get_payload(message);
    struct weir_own_addresses *list = data;
    const void *address = NULL;
    const struct nlattr *attr;

    mnl_attr_for_each (attr, message, sizeof(*header)) {
        uint16_t type = mnl_attr_get_type(attr);

        if (type == IFA_LOCAL || (type == IFA_ADDRESS && !address))
            address = mnl_attr_get_payload(attr);
    }
    if (!address || (header->ifa_family != AF_INET && header->ifa_family != AF_INET6))
        return MNL_CB_OK;

    const struct weir_own_address own = {
        .prefix = weir_prefix_of(header->ifa_family, address),
        .ifindex = header->ifa_index,
        .link_local = header->ifa_family == AF_INET6 && header->ifa_scope == RT_SCOPE_LINK,
    };

    return WEIR_PUSH(*list, own) ? MNL_CB_OK : MNL_CB_ERROR;
}

int weir_own_addresses_list(struct weir_own_addresses *list)
{
    int result = -EINTR;

    for (int tries = 0; result == -EINTR && tries < DUMP_TRIES; tries++) {
        list->count = 0;
        result = weir_netlink_dump(RTM_GETADDR, &(struct ifaddrmsg){0}, sizeof(struct ifaddrmsg),
                                   on_address, list);
    }
    return result;
}

int weir_own_addresses_set(struct weir_prefix_set *set)
{
    struct weir_own_addresses own = {0};
    int result = weir_own_addresses_list(&own);

    if (!result && own.count && !WEIR_RESERVE(set->list, own.count))
        result = -ENOMEM;
    if (!result) {
        for (size_t i = 0; i < own.count; i++)
            set->list.items[i] = own.items[i].prefix;
        set->list.count = own.count;
        weir_prefix_set_sort(set);
    }
    free(own.items);
    return result;
}
