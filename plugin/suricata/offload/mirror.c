// SPDX-License-Identifier: GPL-2.0-only
#include "suricata/offload/mirror.h"

#include "core/netlink.h"
#include "core/own_addresses.h"

#include <ctype.h>
#include <glob.h>
#include <linux/ethtool.h>
#include <linux/sockios.h>
#include <net/if.h>
#include <netinet/in.h>
#include <stdio.h>
#include <string.h>
#include <sys/ioctl.h>

struct link {
    unsigned int index, lower;
    bool in_master, is_master;
    bool fed; /* by the mirror: it is that interface, or stacked on it */
};

struct survey {
    WEIR_VECTOR(struct link) links;
    unsigned int culprit;
    const char *finding;
};

static bool has_kind(const struct nlattr *info, const char *kind)
{
    const struct nlattr *attr;

    mnl_attr_for_each_nested (attr, info) {
        if (mnl_attr_get_type(attr) == IFLA_INFO_KIND)
            return !strcmp(mnl_attr_get_str(attr), kind);
    }
    return false;
}

static int on_link(const struct nlmsghdr *message, void *data)
{
    const struct ifinfomsg *info = mnl_nlmsg_get_payload(message);
    struct survey *survey = data;
    struct link link = {.index = info->ifi_index};
    const struct nlattr *attr;
    bool stacked = true;

    mnl_attr_for_each (attr, message, sizeof(*info)) {
        uint16_t type = mnl_attr_get_type(attr);

        if (type == IFLA_LINK)
            link.lower = mnl_attr_get_u32(attr);
        link.in_master |= type == IFLA_MASTER;
        link.is_master |=
            type == IFLA_LINKINFO && (has_kind(attr, "bridge") || has_kind(attr, "bond"));
        /* The link of a veth is its peer, and a link in another namespace is not ours. */
        if (type == IFLA_LINK_NETNSID || (type == IFLA_LINKINFO && has_kind(attr, "veth")))
            stacked = false;
    }
    if (!stacked)
        link.lower = 0;
    return WEIR_PUSH(survey->links, link) ? MNL_CB_OK : MNL_CB_ERROR;
}

static bool is_fed(const struct survey *survey, unsigned int index)
{
    for (size_t i = 0; i < survey->links.count; i++) {
        if (survey->links.items[i].index == index)
            return survey->links.items[i].fed;
    }
    return false;
}

static void report(struct survey *survey, unsigned int index, const char *finding)
{
    if (!survey->finding && is_fed(survey, index)) {
        survey->culprit = index;
        survey->finding = finding;
    }
}

static void mark_fed(struct survey *survey, unsigned int ifindex)
{
    for (bool grew = true; grew;) {
        grew = false;
        for (size_t i = 0; i < survey->links.count; i++) {
            struct link *link = &survey->links.items[i];

            if (link->fed ||
                (link->index != ifindex && !(link->lower && is_fed(survey, link->lower))))
                continue;
            link->fed = grew = true;
            if (link->in_master)
                report(survey, link->index, "has a bridge, bond or other master");
            if (link->is_master)
                report(survey, link->index, "is a bridge or bond");
        }
    }
}

static int check_addresses(struct survey *survey)
{
    struct weir_own_addresses own = {0};
    int result = weir_own_addresses_list(&own);

    for (size_t i = 0; i < own.count; i++) {
        if (!own.items[i].link_local)
            report(survey, own.items[i].ifindex, "has an address");
    }
    free(own.items);
    return result;
}

/* Every interface that is up gets routes for fe80::/64 and for multicast. */
static bool is_automatic(const struct nlmsghdr *message, const struct rtmsg *route)
{
    const struct nlattr *attr;

    mnl_attr_for_each (attr, message, sizeof(*route)) {
        const struct in6_addr *target = mnl_attr_get_payload(attr);

        if (mnl_attr_get_type(attr) == RTA_DST && route->rtm_family == AF_INET6)
            return IN6_IS_ADDR_LINKLOCAL(target) || IN6_IS_ADDR_MULTICAST(target);
    }
    return false;
}

static void on_hop(unsigned int ifindex, int family, const void *gateway, void *survey)
{
    report(survey, ifindex, "has a route");
}

static int on_route(const struct nlmsghdr *message, void *survey)
{
    if (!is_automatic(message, mnl_nlmsg_get_payload(message)))
        weir_netlink_hops(message, on_hop, survey);
    return MNL_CB_OK;
}

static int take_survey(unsigned int ifindex, struct survey *survey)
{
    survey->links.count = 0;

    int result = weir_netlink_dump(RTM_GETLINK, &(struct ifinfomsg){0}, sizeof(struct ifinfomsg),
                                   on_link, survey);

    mark_fed(survey, ifindex);
    if (!result)
        result = check_addresses(survey);
    if (!result)
        result = weir_netlink_dump(RTM_GETROUTE, &(struct rtmsg){0}, sizeof(struct rtmsg), on_route,
                                   survey);
    return result;
}

/* Returns the interface's offload flags after the command, or 0 if it fails. */
static uint32_t ethtool_flags(const char *name, uint32_t command, uint32_t flags)
{
    WEIR_CLOSE int fd = socket(AF_UNIX, SOCK_DGRAM | SOCK_CLOEXEC, 0);
    struct ethtool_value value = {.cmd = command, .data = flags};
    struct ifreq request = {.ifr_data = (void *)&value};

    snprintf(request.ifr_name, sizeof(request.ifr_name), "%s", name);
    return ioctl(fd, SIOCETHTOOL, &request) < 0 ? 0 : value.data;
}

void weir_mirror_keep_tags(const char *name)
{
    uint32_t flags = ethtool_flags(name, ETHTOOL_GFLAGS, 0);

    if (flags & ETH_FLAG_RXVLAN)
        ethtool_flags(name, ETHTOOL_SFLAGS, flags & ~ETH_FLAG_RXVLAN);
}

static bool names_a_cpu(const char *path)
{
    WEIR_FCLOSE FILE *mask = fopen(path, "re");
    int digit = '0';

    while (mask && (digit == '0' || digit == ','))
        digit = getc(mask);
    return isxdigit(digit) && digit != '0';
}

bool weir_mirror_has_rps(const char *name)
{
    char pattern[64 + IF_NAMESIZE];
    glob_t masks;
    bool found = false;

    snprintf(pattern, sizeof(pattern), "/sys/class/net/%s/queues/rx-*/rps_cpus", name);
    if (glob(pattern, GLOB_NOSORT, NULL, &masks) != 0)
        return false;
    for (size_t i = 0; i < masks.gl_pathc && !found; i++)
        found = names_a_cpu(masks.gl_pathv[i]);
    globfree(&masks);
    return found;
}

/* The card's settings, which netlink's dumps do not have. */
static int check_card(const char *name, struct weir_error *error)
{
    if (weir_mirror_has_rps(name))
        return weir_fail(error, EBUSY, "it has RPS, which queues packets behind XDP");
    if (ethtool_flags(name, ETHTOOL_GFLAGS, 0) & ETH_FLAG_RXVLAN)
        return weir_fail(error, EMEDIUMTYPE,
                         "the card hides VLAN tags from XDP: ethtool -K %s rxvlan off", name);
    if (ethtool_flags(name, ETHTOOL_GGRO, 0))
        return weir_fail(error, EMEDIUMTYPE, "GRO merges packets behind XDP: ethtool -K %s gro off",
                         name);
    return 0;
}

int weir_mirror_check(unsigned int ifindex, struct weir_error *error)
{
    struct survey survey = {0};
    char name[IF_NAMESIZE] = "it";
    int result = -EINTR;

    /* A dump is interrupted when its table changes. */
    for (int tries = 0; result == -EINTR && tries < 5; tries++)
        result = take_survey(ifindex, &survey);
    free(survey.links.items);
    if (result < 0)
        return weir_fail(error, -result, "cannot list addresses and routes: %s", strerror(-result));
    if (!survey.finding)
        return if_indextoname(ifindex, name) ? check_card(name, error) : 0;
    if_indextoname(survey.culprit, name);
    return weir_fail(error, EBUSY, "%s%s %s, so XDP could cut real traffic",
                     survey.culprit == ifindex ? "" : "its upper device ", name, survey.finding);
}
