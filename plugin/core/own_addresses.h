/* SPDX-License-Identifier: GPL-2.0-only */
/* Finds the IPv4 and IPv6 addresses of this host, in the caller's network namespace. */
#pragma once

#include "core/prefix_set.h"

struct weir_own_address {
    struct weir_prefix prefix; /* a single address */
    unsigned int ifindex;
    bool link_local; /* IPv6 only */
};

struct weir_own_addresses {
    struct weir_own_address *items;
    size_t count, room;
};

/* Replaces the list's items, in the kernel's order. The caller frees them, also after a failure. */
int weir_own_addresses_list(struct weir_own_addresses *list);

/* Replaces the set's members with the host's addresses. A failure leaves the set as it was. */
int weir_own_addresses_set(struct weir_prefix_set *set);
