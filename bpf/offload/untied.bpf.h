/* SPDX-License-Identifier: GPL-2.0-only */
/* Suricata may find a flow behind more IPv6 headers than the parser reads, and drop it or set a
 * flowbit. Inline, what is skipped behind such a packet is delivered, so it holds every flow. */
#pragma once

#include "bpf/offload/kernel.bpf.h"

#include <linux/if_ether.h>

static __always_inline bool is_extension(__u8 next)
{
    /* Hop-by-hop, routing, fragment, AH, destination, mobility, HIP and shim6. */
    return next == 0 || next == 43 || next == 44 || next == 51 || next == 60 || next == 135 ||
           next == 139 || next == 140;
}

/* For a packet that is passed. */
__noinline int weir_hold_if_untied(const struct weir_work *work, struct weir_control *control)
{
    if (!work || !control)
        return 0;

    const __u8 *ip = work->head;

    if (!work->frame.raw_ip) {
        ip += ETH_HLEN;
        for (int tags = 0; tags < 2 && weir_is_vlan(weir_be16(ip - 2)); tags++)
            ip += 4;
        if (weir_be16(ip - 2) != ETH_P_IPV6)
            return 0;
    }

    __u8 next = ip[6];
    bool is_read = next == 44 || ((next == 0 || next == 43 || next == 60) && ip[41] <= 3);

    if (ip[0] >> 4 == 6 && is_extension(next) && (!is_read || is_extension(ip[40])))
        __sync_fetch_and_add(&control->unparsed, 1);
    return 0;
}
