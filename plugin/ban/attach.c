// SPDX-License-Identifier: GPL-2.0-only
#include "ban/attach.h"

#include "core/netlink.h"
#include "core/text.h"

#include <bpf/bpf.h>
#include <bpf/libbpf.h>
#include <dirent.h>
#include <linux/if_link.h>
#include <linux/pkt_sched.h>
#include <net/if_arp.h>
#include <string.h>
#include <sys/ioctl.h>

/* A priority holds filters of one kind, so the first may be taken. */
#define PRIORITIES 16

/* An XDP link is pinned. The others are empty folders that serve as marks. */
#define LINK "link"
#define FILTER "filter"
#define QDISC "qdisc"

static const char *entry(const char *folder, const char *kind, unsigned int ifindex,
                         char path[PATH_MAX])
{
    snprintf(path, PATH_MAX, "%s/%s-%u", folder, kind, ifindex);
    return path;
}

static uint32_t program_id(int program)
{
    struct bpf_prog_info info = {0};
    uint32_t size = sizeof(info);

    bpf_obj_get_info_by_fd(program, &info, &size);
    return info.id;
}

static bool is_ethernet(unsigned int ifindex)
{
    WEIR_CLOSE int fd = socket(AF_UNIX, SOCK_DGRAM | SOCK_CLOEXEC, 0);
    struct ifreq request = {0};

    return if_indextoname(ifindex, request.ifr_name) && ioctl(fd, SIOCGIFHWADDR, &request) == 0 &&
           (request.ifr_hwaddr.sa_family == ARPHRD_ETHER ||
            request.ifr_hwaddr.sa_family == ARPHRD_LOOPBACK);
}

/* The kernel refuses a link where the interface has a program, so nobody's is replaced. */
static bool link_xdp(int program, const char *path, unsigned int ifindex, uint32_t mode)
{
    LIBBPF_OPTS(bpf_link_create_opts, options, .flags = mode);
    WEIR_CLOSE int link = bpf_link_create(program, (int)ifindex, BPF_XDP, &options);

    return link >= 0 && bpf_obj_pin(link, path) == 0;
}

/* The update fails if the link's interface is gone, whatever has its number now. */
static bool update_xdp(int program, const char *path)
{
    WEIR_CLOSE int link = bpf_obj_get(path);

    if (link >= 0 && bpf_link_update(link, program, NULL) == 0)
        return true;
    unlink(path);
    return false;
}

struct filter {
    struct bpf_tc_hook hook;
    struct bpf_tc_opts options;
};

/* The handle tells our filter from those of others, and of a weir with another pin-dir. */
static struct filter filter_at(const char *folder, unsigned int ifindex, uint32_t priority)
{
    struct filter filter;

    memset(&filter, 0, sizeof(filter));
    filter.hook.sz = sizeof(filter.hook);
    filter.hook.ifindex = (int)ifindex;
    filter.hook.attach_point = BPF_TC_INGRESS;
    filter.options.sz = sizeof(filter.options);
    filter.options.handle = (uint32_t)weir_hash(folder, strlen(folder)) | 0x40000000;
    filter.options.priority = priority;
    return filter;
}

/* Returns its priority, or 0 if there is none. */
static uint32_t find_filter(const char *folder, unsigned int ifindex, uint32_t *program)
{
    for (uint32_t priority = 1; priority <= PRIORITIES; priority++) {
        struct filter filter = filter_at(folder, ifindex, priority);

        if (bpf_tc_query(&filter.hook, &filter.options) == 0) {
            *program = filter.options.prog_id;
            return priority;
        }
    }
    return 0;
}

static int attach_filter(int program, const char *folder, unsigned int ifindex, uint32_t found)
{
    struct filter filter = filter_at(folder, ifindex, 0);
    char path[PATH_MAX];
    int result = -EINVAL;

    mkdir(entry(folder, FILTER, ifindex, path), 0700);
    if (bpf_tc_hook_create(&filter.hook) == 0)
        mkdir(entry(folder, QDISC, ifindex, path), 0700);
    for (uint32_t priority = WEIR_MAX(found, 1); result == -EINVAL && priority <= PRIORITIES;
         priority++) {
        filter = filter_at(folder, ifindex, priority);
        filter.options.prog_fd = program;
        filter.options.flags = found ? BPF_TC_F_REPLACE : 0;
        result = bpf_tc_attach(&filter.hook, &filter.options);
    }
    return result;
}

const char *weir_ban_attached(const struct weir_maps *maps, const char *folder,
                              unsigned int ifindex)
{
    LIBBPF_OPTS(bpf_xdp_query_opts, xdp);
    uint32_t id = program_id(maps->fds[WEIR_PIN_XDP]);

    if (bpf_xdp_query((int)ifindex, 0, &xdp) < 0)
        return NULL;
    if (xdp.drv_prog_id == id || xdp.skb_prog_id == id)
        return xdp.drv_prog_id == id ? "xdp-native" : "xdp-generic";
    return find_filter(folder, ifindex, &id) && id == program_id(maps->fds[WEIR_PIN_TC]) ? "tc"
                                                                                         : NULL;
}

int weir_ban_attach(const struct weir_maps *maps, const char *folder, unsigned int ifindex,
                    enum weir_ban_attach how, struct weir_error *error)
{
    char path[PATH_MAX], name[IF_NAMESIZE] = "";
    int xdp = maps->fds[WEIR_PIN_XDP];
    uint32_t older;

    if (weir_ban_attached(maps, folder, ifindex) ||
        update_xdp(xdp, entry(folder, LINK, ifindex, path)))
        return 0;

    uint32_t found = find_filter(folder, ifindex, &older);

    if (!found && how != WEIR_BAN_TC && is_ethernet(ifindex) &&
        ((how == WEIR_BAN_AUTO && link_xdp(xdp, path, ifindex, XDP_FLAGS_DRV_MODE)) ||
         link_xdp(xdp, path, ifindex, XDP_FLAGS_SKB_MODE)))
        return 0;

    int result = attach_filter(maps->fds[WEIR_PIN_TC], folder, ifindex, found);

    if_indextoname(ifindex, name);
    return result < 0
               ? weir_fail(error, -result, "cannot attach to %s: %s", name, strerror(-result))
               : 0;
}

bool weir_ban_attachments(const char *folder, struct weir_indexes *indexes)
{
    DIR *entries = opendir(folder);
    bool fits = true;

    for (const struct dirent *found; entries && fits && (found = readdir(entries));) {
        const char *dash = strchr(found->d_name, '-');
        int64_t ifindex;

        if (dash && weir_parse_number(dash + 1, 1, INT_MAX, &ifindex) &&
            !weir_indexes_have(indexes, ifindex))
            fits = WEIR_PUSH(*indexes, ifindex);
    }
    if (entries)
        closedir(entries);
    return fits;
}

static int on_filter(const struct nlmsghdr *message, void *any)
{
    *(bool *)any = true;
    return MNL_CB_OK;
}

/* Others may have added filters to the qdisc that we made. */
static void remove_qdisc_if_empty(const char *folder, unsigned int ifindex)
{
    static const uint32_t sides[] = {TC_H_MIN_INGRESS, TC_H_MIN_EGRESS};
    struct filter filter = filter_at(folder, ifindex, 0);
    bool any = false;

    for (size_t i = 0; i < WEIR_COUNT(sides); i++) {
        struct tcmsg request = {.tcm_ifindex = (int)ifindex,
                                .tcm_parent = TC_H_MAKE(TC_H_CLSACT, sides[i])};

        if (weir_netlink_dump(RTM_GETTFILTER, &request, sizeof(request), on_filter, &any) < 0)
            return;
    }
    filter.hook.attach_point |= BPF_TC_EGRESS;
    if (!any)
        bpf_tc_hook_destroy(&filter.hook);
}

int weir_ban_detach(const char *folder, unsigned int ifindex, struct weir_error *error)
{
    char path[PATH_MAX];
    uint32_t program;
    struct filter filter = filter_at(folder, ifindex, find_filter(folder, ifindex, &program));
    WEIR_CLOSE int link = bpf_obj_get(entry(folder, LINK, ifindex, path));

    if ((link >= 0 && (bpf_link_detach(link) < 0 || unlink(path) < 0)) ||
        (filter.options.priority && bpf_tc_detach(&filter.hook, &filter.options) < 0))
        return weir_fail_errno(error, "cannot detach from interface %u", ifindex);
    rmdir(entry(folder, FILTER, ifindex, path));
    if (rmdir(entry(folder, QDISC, ifindex, path)) == 0)
        remove_qdisc_if_empty(folder, ifindex);
    return 0;
}

int weir_ban_detach_all(const char *folder, struct weir_error *error)
{
    struct if_nameindex *links = if_nameindex();
    struct weir_indexes known = {0};
    int result = links && weir_ban_attachments(folder, &known)
                     ? 0
                     : weir_fail_errno(error, "cannot list interfaces");

    for (size_t i = 0; !result && i < known.count; i++)
        result = weir_ban_detach(folder, known.items[i], error);
    for (size_t i = 0; !result && links[i].if_index; i++)
        result = weir_ban_detach(folder, links[i].if_index, error);
    if (links)
        if_freenameindex(links);
    free(known.items);
    return result;
}
