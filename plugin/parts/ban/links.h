/* SPDX-License-Identifier: GPL-2.0-only */
/* Lists the host's interfaces, and how bonds, bridges and VLANs stack them. */
#pragma once

#include "core/util.h"

#include <net/if.h>

enum weir_link_kind {
    WEIR_LINK_DEVICE, /* a NIC, or the loopback */
    WEIR_LINK_BOND,
    WEIR_LINK_BRIDGE,
    WEIR_LINK_STACKED, /* a VLAN, macvlan or ipvlan */
    WEIR_LINK_VIRTUAL, /* any other */
};

struct weir_link {
    char name[IF_NAMESIZE];
    unsigned int index;
    unsigned int master, lower; /* 0 if it has none in this namespace */
    enum weir_link_kind kind;
    bool ethernet;
    bool nic;    /* hardware, or a bond of only that */
    bool copied; /* Suricata forwards what it receives */
};

struct weir_links {
    struct weir_link *items; /* in the order of their indexes */
    size_t count, room;
};

/* Fails with EINTR if the interfaces changed meanwhile. */
int weir_links_list(struct weir_links *links);

/* NULL if there is none. */
struct weir_link *weir_link_at(const struct weir_links *links, unsigned int index);

/* The bridge that the interface is, or is stacked on. Else NULL. */
const struct weir_link *weir_link_bridge(const struct weir_links *links, unsigned int index);
