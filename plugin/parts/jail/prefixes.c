// SPDX-License-Identifier: GPL-2.0-only
#include "parts/jail/prefixes.h"

#include <ifaddrs.h>
#include <netinet/in.h>
#include <string.h>

/* The families stay apart, since no IPv6 prefix covers an IPv4 one. */
static int compare(const void *one, const void *other)
{
    int family = weir_prefix_is_ipv4(one) - weir_prefix_is_ipv4(other);

    return family ? family : memcmp(one, other, sizeof(struct weir_prefix));
}

void weir_prefixes_order(struct weir_prefixes *list)
{
    size_t kept = 0;

    if (list->count)
        qsort(list->items, list->count, sizeof(*list->items), compare);
    for (size_t i = 0; i < list->count; i++) {
        if (!kept || !weir_prefix_covers(&list->items[kept - 1], &list->items[i]))
            list->items[kept++] = list->items[i];
    }
    list->count = kept;
}

bool weir_prefixes_meet(const struct weir_prefixes *list, const struct weir_prefix *prefix)
{
    size_t low = 0, high = list->count;

    while (low < high) {
        size_t middle = (low + high) / 2;

        if (compare(&list->items[middle], prefix) < 0)
            low = middle + 1;
        else
            high = middle;
    }
    return (low && weir_prefix_covers(&list->items[low - 1], prefix)) ||
           (low < list->count && weir_prefix_covers(prefix, &list->items[low]));
}

static bool add_address(struct weir_prefixes *list, const struct sockaddr *address)
{
    if (address && address->sa_family == AF_INET)
        return WEIR_PUSH(*list,
                         weir_prefix_of(AF_INET, &((const struct sockaddr_in *)address)->sin_addr));
    if (address && address->sa_family == AF_INET6)
        return WEIR_PUSH(
            *list, weir_prefix_of(AF_INET6, &((const struct sockaddr_in6 *)address)->sin6_addr));
    return true;
}

void weir_prefixes_of_host(struct weir_prefixes *list)
{
    static const char loopback_text[] = "127.0.0.0/8";
    struct weir_prefix loopback;
    struct ifaddrs *all;

    if (getifaddrs(&all) < 0)
        return;
    list->count = 0;

    bool room = weir_prefix_parse(loopback_text, strlen(loopback_text), &loopback) &&
                WEIR_PUSH(*list, loopback);

    for (const struct ifaddrs *at = all; at && room; at = at->ifa_next)
        room = add_address(list, at->ifa_addr);
    freeifaddrs(all);
    weir_prefixes_order(list);
}
