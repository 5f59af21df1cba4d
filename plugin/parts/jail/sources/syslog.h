/* SPDX-License-Identifier: GPL-2.0-only */
/* Which jails get which syslog messages, and in which form. */
#pragma once

#include "sources/batch.h"

/* Jails with the same setting share a route, and so one copy of each message. */
struct weir_syslog_route {
    const struct weir_node *programs; /* NULL for all */
    bool prefix;
    struct weir_jail_set jails;
    struct weir_batch *batch;
};

struct weir_syslog_routes {
    struct weir_syslog_route *items;
    size_t count, room;
};

int weir_syslog_routes_add(struct weir_syslog_routes *routes, const struct weir_subscriber *jail,
                           struct weir_error *error);
int weir_syslog_routes_start(struct weir_syslog_routes *routes, struct weir_source *source);

/* For a message that is too long, the text is its beginning. */
void weir_syslog_route(struct weir_syslog_routes *routes, struct weir_text text, bool too_long);
void weir_syslog_routes_deliver(struct weir_syslog_routes *routes);

void weir_syslog_routes_free(struct weir_syslog_routes *routes);
