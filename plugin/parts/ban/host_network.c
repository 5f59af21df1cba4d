// SPDX-License-Identifier: GPL-2.0-only
#include "parts/ban/host_network.h"

#include "core/netlink.h"
#include "core/own_addresses.h"

#include <string.h>

#define RESOLVER_SECONDS 1

bool weir_indexes_have(const struct weir_indexes *indexes, unsigned int index)
{
    for (size_t i = 0; i < indexes->count; i++) {
        if (indexes->items[i] == index)
            return true;
    }
    return false;
}

static bool is_ip(int family)
{
    return family == AF_INET || family == AF_INET6;
}

static void add(struct weir_host_network *network, struct weir_prefix_set *set,
                struct weir_prefix address)
{
    network->short_of_memory |= !WEIR_PUSH(set->list, address);
}

static void on_hop(unsigned int ifindex, int family, const void *gateway, void *data)
{
    struct weir_host_network *network = data;

    if (gateway && is_ip(family))
        add(network, &network->gateways, weir_prefix_of(family, gateway));
}

static void on_default_hop(unsigned int ifindex, int family, const void *gateway, void *data)
{
    struct weir_host_network *network = data;

    on_hop(ifindex, family, gateway, network);
    if (!weir_indexes_have(&network->uplinks, ifindex))
        network->short_of_memory |= !WEIR_PUSH(network->uplinks, ifindex);
}

static int on_route(const struct nlmsghdr *message, void *network)
{
    const struct rtmsg *route = mnl_nlmsg_get_payload(message);

    if (is_ip(route->rtm_family) && route->rtm_type == RTN_UNICAST)
        weir_netlink_hops(message, route->rtm_dst_len ? on_hop : on_default_hop, network);
    return MNL_CB_OK;
}

static int ask_kernel(struct weir_host_network *network)
{
    network->gateways.list.count = network->uplinks.count = 0;
    network->short_of_memory = false;

    int result = weir_own_addresses_set(&network->own);

    if (!result)
        result = weir_netlink_dump(RTM_GETROUTE, &(struct rtmsg){0}, sizeof(struct rtmsg), on_route,
                                   network);
    if (!result)
        result = weir_links_list(&network->links);
    weir_prefix_set_sort(&network->gateways);
    return network->short_of_memory ? -ENOMEM : result;
}

/* Behind systemd-resolved's stub, the real servers are in the second file. */
static void read_resolvers(struct weir_host_network *network)
{
    static const char *const paths[] = {"/etc/resolv.conf", "/run/systemd/resolve/resolv.conf"};

    network->resolvers.list.count = 0;
    for (size_t i = 0; i < WEIR_COUNT(paths); i++) {
        WEIR_FCLOSE FILE *file = fopen(paths[i], "re");
        char line[256], word[64];
        struct weir_prefix address;

        while (file && fgets(line, sizeof(line), file)) {
            if (sscanf(line, " nameserver %63s", word) == 1 &&
                weir_prefix_parse(word, strcspn(word, "%#;"), &address))
                add(network, &network->resolvers, address);
        }
    }
    weir_prefix_set_sort(&network->resolvers);
    network->resolvers_read_at = weir_monotonic_seconds();
}

int weir_host_network_refresh(struct weir_host_network *network, struct weir_error *error)
{
    if (!network->valid || weir_monotonic_seconds() > network->resolvers_read_at + RESOLVER_SECONDS)
        read_resolvers(network);
    if (network->watch < 0)
        network->watch = weir_netlink_watch();
    if (network->watch >= 0 && !weir_netlink_changed(network->watch) && network->valid)
        return 0;

    int result = -EINTR;

    for (int tries = 0; result == -EINTR && tries < 20; tries++)
        result = ask_kernel(network);
    network->valid = result == 0;
    if (result < 0)
        return weir_fail(error, -result, "cannot list addresses and routes: %s", strerror(-result));
    /* Suricata changes the flags of its interfaces when it starts, so this is read again then. */
    weir_forwarding_read(network->config ? network->config : "", &network->links,
                         &network->forwarding);
    return 1;
}

void weir_host_network_free(struct weir_host_network *network)
{
    free(network->own.list.items);
    free(network->gateways.list.items);
    free(network->resolvers.list.items);
    free(network->uplinks.items);
    free(network->links.items);
    if (network->watch >= 0)
        close(network->watch);
}
