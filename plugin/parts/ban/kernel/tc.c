// SPDX-License-Identifier: GPL-2.0-only
#include "parts/ban/kernel/tc.h"

#include "core/netlink.h"
#include "core/text.h"

#include <arpa/inet.h>
#include <bpf/bpf.h>
#include <bpf/libbpf.h>
#include <linux/if_ether.h>
#include <linux/pkt_cls.h>
#include <linux/pkt_sched.h>
#include <string.h>

/* A priority holds filters of one kind, so the first may be taken. */
#define PRIORITIES 16
#define TCX_MAX 64
#define PROGRAM_NAME "weir_ban_tc"

/* weir's program hands on all that it does not drop. Reading a name needs CAP_SYS_ADMIN. */
static bool is_weirs(uint32_t id)
{
    WEIR_CLOSE int program = bpf_prog_get_fd_by_id(id);
    struct bpf_prog_info info = {0};
    uint32_t size = sizeof(info);

    return program >= 0 && bpf_obj_get_info_by_fd(program, &info, &size) == 0 &&
           !strcmp(info.name, PROGRAM_NAME);
}

struct weir_tc_place weir_tcx_find(unsigned int ifindex, uint32_t program)
{
    struct weir_tc_place place = {0};
    uint32_t ids[TCX_MAX], count = TCX_MAX, flags;

    /* NOLINTNEXTLINE(*EnumCastOutOfRange): the headers may be older than the kernel */
    if (bpf_prog_query((int)ifindex, WEIR_TCX_INGRESS, 0, &flags, ids, &count) < 0)
        return place;
    for (uint32_t i = 0; i < count && !place.program; i++) {
        if (ids[i] == program)
            place.program = program;
        else
            place.behind |= !is_weirs(ids[i]);
    }
    return place;
}

static uint32_t handle_of(const char *folder)
{
    return (uint32_t)weir_hash(folder, strlen(folder)) | 0x40000000;
}

static int list_filters(unsigned int ifindex, uint32_t side, mnl_cb_t visit, void *data)
{
    struct tcmsg request = {.tcm_ifindex = (int)ifindex,
                            .tcm_parent = TC_H_MAKE(TC_H_CLSACT, side)};

    return weir_netlink_dump(RTM_GETTFILTER, &request, sizeof(request), visit, data);
}

static bool may_match_ip(uint16_t protocol)
{
    return protocol == ETH_P_ALL || protocol == ETH_P_IP || protocol == ETH_P_IPV6 ||
           protocol == ETH_P_8021Q || protocol == ETH_P_8021AD;
}

/* The id of a bpf filter's program if that is weir's, else 0. */
static uint32_t weirs_program(const struct nlattr *options)
{
    const struct nlattr *attr;
    bool named = false;
    uint32_t id = 0;

    mnl_attr_for_each_nested (attr, options) {
        if (mnl_attr_get_type(attr) == TCA_BPF_NAME)
            named = !strncmp(mnl_attr_get_str(attr), PROGRAM_NAME ":", sizeof(PROGRAM_NAME));
        if (mnl_attr_get_type(attr) == TCA_BPF_ID)
            id = mnl_attr_get_u32(attr);
    }
    return named ? id : 0;
}

struct filter_search {
    uint32_t handle;
    struct weir_tc_place place;
};

/* The kernel lists a chain's filters in the order in which they run. */
static int on_filter(const struct nlmsghdr *message, void *data)
{
    const struct tcmsg *filter = mnl_nlmsg_get_payload(message);
    const struct nlattr *attr, *options = NULL;
    struct filter_search *search = data;
    struct weir_tc_place *place = &search->place;
    uint32_t priority = TC_H_MAJ(filter->tcm_info) >> 16, chain = 0;
    bool is_bpf = false;

    mnl_attr_for_each (attr, message, sizeof(*filter)) {
        if (mnl_attr_get_type(attr) == TCA_KIND)
            is_bpf = !strcmp(mnl_attr_get_str(attr), "bpf");
        if (mnl_attr_get_type(attr) == TCA_CHAIN)
            chain = mnl_attr_get_u32(attr);
        if (mnl_attr_get_type(attr) == TCA_OPTIONS)
            options = attr;
    }
    /* An entry without a handle only heads a priority, and other chains run only if jumped to. */
    if (place->program || chain || !filter->tcm_handle)
        return MNL_CB_OK;

    uint32_t program = is_bpf && options ? weirs_program(options) : 0;

    if (program && filter->tcm_handle == search->handle) {
        place->program = program;
        place->priority = priority;
    } else {
        place->behind |= !program && may_match_ip(ntohs(TC_H_MIN(filter->tcm_info)));
    }
    return MNL_CB_OK;
}

struct weir_tc_place weir_filter_find(const char *folder, unsigned int ifindex)
{
    struct filter_search search = {.handle = handle_of(folder)};

    list_filters(ifindex, TC_H_MIN_INGRESS, on_filter, &search);
    search.place.behind |= weir_tcx_find(ifindex, 0).behind;
    return search.place;
}

int weir_filter_attach(const char *folder, unsigned int ifindex, int program)
{
    LIBBPF_OPTS(bpf_tc_hook, hook, .ifindex = (int)ifindex, .attach_point = BPF_TC_INGRESS);
    uint32_t found = weir_filter_find(folder, ifindex).priority;
    int result = -EINVAL;

    for (uint32_t priority = WEIR_MAX(found, 1); result == -EINVAL && priority <= PRIORITIES;
         priority++) {
        LIBBPF_OPTS(bpf_tc_opts, filter, .handle = handle_of(folder), .priority = priority,
                    .prog_fd = program, .flags = found ? BPF_TC_F_REPLACE : 0);

        result = bpf_tc_attach(&hook, &filter);
    }
    return result;
}

int weir_filter_detach(const char *folder, unsigned int ifindex)
{
    LIBBPF_OPTS(bpf_tc_hook, hook, .ifindex = (int)ifindex, .attach_point = BPF_TC_INGRESS);
    LIBBPF_OPTS(bpf_tc_opts, filter, .handle = handle_of(folder),
                .priority = weir_filter_find(folder, ifindex).priority);

    return filter.priority ? bpf_tc_detach(&hook, &filter) : 0;
}

bool weir_qdisc_add(unsigned int ifindex)
{
    LIBBPF_OPTS(bpf_tc_hook, hook, .ifindex = (int)ifindex, .attach_point = BPF_TC_INGRESS);

    return bpf_tc_hook_create(&hook) == 0;
}

static int on_any(const struct nlmsghdr *message, void *any)
{
    *(bool *)any = true;
    return MNL_CB_OK;
}

void weir_qdisc_remove_if_empty(unsigned int ifindex)
{
    LIBBPF_OPTS(bpf_tc_hook, hook, .ifindex = (int)ifindex, .attach_point = BPF_TC_INGRESS);
    bool any = false;

    hook.attach_point |= BPF_TC_EGRESS;
    if (list_filters(ifindex, TC_H_MIN_INGRESS, on_any, &any) == 0 &&
        list_filters(ifindex, TC_H_MIN_EGRESS, on_any, &any) == 0 && !any)
        bpf_tc_hook_destroy(&hook);
}
