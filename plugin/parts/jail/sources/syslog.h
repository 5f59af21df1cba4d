/* SPDX-License-Identifier: GPL-2.0-only */
/* Root's half of the syslog source: it binds the two sockets, and reads which jails get which
 * messages in which form. */
#pragma once

#include "parts/jail/sources/kind.h"

#include <sys/un.h>

/* The worker's request names one of these. */
enum weir_syslog_socket {
    WEIR_SYSLOG_DATAGRAMS,
    WEIR_SYSLOG_STREAM,
    WEIR_SYSLOG_SOCKETS,
};

/* Jails with the same setting share a route, and so one copy of each message. */
struct weir_syslog_route {
    const struct weir_node *programs; /* NULL for all */
    bool prefix;
    struct weir_jail_set jails;
};

struct weir_syslog_settings {
    struct sockaddr_un addresses[WEIR_SYSLOG_SOCKETS];
    gid_t writers;
    size_t route_count;
    struct weir_syslog_route routes[WEIR_MAX_JAILS];
};

extern const struct weir_source_kind weir_syslog_source;
