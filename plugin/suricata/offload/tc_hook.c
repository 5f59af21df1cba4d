// SPDX-License-Identifier: GPL-2.0-only
#include "suricata/offload/tc_hook.h"

#include "core/bpf.h"
#include "core/util.h"

#include <bpf/bpf.h>

/* Fixed, so that a new Suricata replaces the filter of one that was killed. */
#define HANDLE 0x77656972
/* A priority holds filters of one kind, so the first may be taken. */
#define PRIORITIES 16

static int add_filter(struct weir_tc_hook *hook, unsigned int ifindex, int program)
{
    LIBBPF_OPTS(bpf_tc_hook, ingress, .ifindex = (int)ifindex, .attach_point = BPF_TC_INGRESS);
    int result = -EINVAL;

    /* If there is a qdisc already, that one does. */
    bpf_tc_hook_create(&ingress);
    while (result == -EINVAL && hook->priority < PRIORITIES) {
        LIBBPF_OPTS(bpf_tc_opts, filter, .handle = HANDLE, .priority = ++hook->priority,
                    .prog_fd = program, .flags = BPF_TC_F_REPLACE);

        result = bpf_tc_attach(&ingress, &filter);
    }
    return result;
}

int weir_tc_hook_attach(struct weir_tc_hook *hook, unsigned int ifindex, int program)
{
    LIBBPF_OPTS(bpf_link_create_opts, options, .flags = WEIR_TCX_FIRST);
    libbpf_print_fn_t previous = weir_bpf_quiet();

    /* NOLINTNEXTLINE(*EnumCastOutOfRange): the headers may be older than the kernel */
    int link_fd = bpf_link_create(program, (int)ifindex, WEIR_TCX_INGRESS, &options);

    *hook = (struct weir_tc_hook){.link_fd = link_fd};

    int result = link_fd >= 0 ? 0 : add_filter(hook, ifindex, program);

    libbpf_set_print(previous);
    hook->ifindex = result < 0 ? 0 : ifindex;
    errno = -result;
    return result < 0 ? -1 : 0;
}

void weir_tc_hook_detach(struct weir_tc_hook *hook)
{
    LIBBPF_OPTS(bpf_tc_hook, ingress, .ifindex = (int)hook->ifindex,
                .attach_point = BPF_TC_INGRESS);
    LIBBPF_OPTS(bpf_tc_opts, filter, .handle = HANDLE, .priority = hook->priority);

    if (hook->ifindex && hook->link_fd >= 0)
        close(hook->link_fd);
    else if (hook->ifindex)
        bpf_tc_detach(&ingress, &filter);
    hook->ifindex = 0;
}
