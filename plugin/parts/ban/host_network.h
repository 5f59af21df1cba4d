/* SPDX-License-Identifier: GPL-2.0-only */
/* A snapshot of this host's addresses, gateways, resolvers and interfaces. It tells what must not
 * be banned, and where the ban program must be attached. */
#pragma once

#include "core/prefix_set.h"
#include "parts/ban/forwarding.h"

struct weir_indexes {
    unsigned int *items;
    size_t count, room;
};

struct weir_host_network {
    struct weir_prefix_set own, gateways, resolvers;
    struct weir_indexes uplinks; /* interfaces that hold a default route */
    struct weir_links links;
    struct weir_forwarding forwarding;
    const char *config; /* settings that may be Suricata's too, or NULL */
    int watch;          /* readable when links, addresses or routes have changed */
    bool valid, short_of_memory;
    double resolvers_read_at;
};

/* Takes the snapshot again if it is out of date. Begin with watch at -1. Returns 1 if links,
 * addresses or routes may have changed. */
int weir_host_network_refresh(struct weir_host_network *network, struct weir_error *error);
void weir_host_network_free(struct weir_host_network *network);

bool weir_indexes_have(const struct weir_indexes *indexes, unsigned int index);
