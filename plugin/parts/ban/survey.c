// SPDX-License-Identifier: GPL-2.0-only
#include "parts/ban/survey.h"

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

static void add(struct weir_survey *survey, struct weir_prefix_set *set, struct weir_prefix address)
{
    survey->short_of_memory |= !WEIR_PUSH(set->list, address);
}

static void on_hop(unsigned int ifindex, int family, const void *gateway, void *data)
{
    struct weir_survey *survey = data;

    if (gateway && is_ip(family))
        add(survey, &survey->gateways, weir_prefix_of(family, gateway));
}

static void on_default_hop(unsigned int ifindex, int family, const void *gateway, void *data)
{
    struct weir_survey *survey = data;

    on_hop(ifindex, family, gateway, survey);
    if (!weir_indexes_have(&survey->uplinks, ifindex))
        survey->short_of_memory |= !WEIR_PUSH(survey->uplinks, ifindex);
}

static int on_route(const struct nlmsghdr *message, void *survey)
{
    const struct rtmsg *route = mnl_nlmsg_get_payload(message);

    if (is_ip(route->rtm_family) && route->rtm_type == RTN_UNICAST)
        weir_netlink_hops(message, route->rtm_dst_len ? on_hop : on_default_hop, survey);
    return MNL_CB_OK;
}

static int ask_kernel(struct weir_survey *survey)
{
    survey->gateways.list.count = survey->uplinks.count = 0;
    survey->short_of_memory = false;

    int result = weir_own_addresses_set(&survey->own);

    if (!result)
        result = weir_netlink_dump(RTM_GETROUTE, &(struct rtmsg){0}, sizeof(struct rtmsg), on_route,
                                   survey);
    if (!result)
        result = weir_links_list(&survey->links);
    weir_prefix_set_sort(&survey->gateways);
    return survey->short_of_memory ? -ENOMEM : result;
}

/* Behind systemd-resolved's stub, the real servers are in the second file. */
static void read_resolvers(struct weir_survey *survey)
{
    static const char *const paths[] = {"/etc/resolv.conf", "/run/systemd/resolve/resolv.conf"};

    survey->resolvers.list.count = 0;
    for (size_t i = 0; i < WEIR_COUNT(paths); i++) {
        WEIR_FCLOSE FILE *file = fopen(paths[i], "re");
        char line[256], word[64];
        struct weir_prefix address;

        while (file && fgets(line, sizeof(line), file)) {
            if (sscanf(line, " nameserver %63s", word) == 1 &&
                weir_prefix_parse(word, strcspn(word, "%#;"), &address))
                add(survey, &survey->resolvers, address);
        }
    }
    weir_prefix_set_sort(&survey->resolvers);
    survey->resolvers_read_at = weir_monotonic_seconds();
}

int weir_survey_refresh(struct weir_survey *survey, struct weir_error *error)
{
    if (!survey->taken || weir_monotonic_seconds() > survey->resolvers_read_at + RESOLVER_SECONDS)
        read_resolvers(survey);
    if (survey->watch < 0)
        survey->watch = weir_netlink_watch();
    if (survey->watch >= 0 && !weir_netlink_changed(survey->watch) && survey->taken)
        return 0;

    int result = -EINTR;

    for (int tries = 0; result == -EINTR && tries < 20; tries++)
        result = ask_kernel(survey);
    survey->taken = result == 0;
    if (result < 0)
        return weir_fail(error, -result, "cannot list addresses and routes: %s", strerror(-result));
    /* Suricata changes the flags of its interfaces when it starts, so this is read again then. */
    weir_forwarding_read(survey->config ? survey->config : "", &survey->links, &survey->forwarding);
    return 1;
}

void weir_survey_free(struct weir_survey *survey)
{
    free(survey->own.list.items);
    free(survey->gateways.list.items);
    free(survey->resolvers.list.items);
    free(survey->uplinks.items);
    free(survey->links.items);
    if (survey->watch >= 0)
        close(survey->watch);
}
