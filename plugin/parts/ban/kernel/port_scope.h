/* SPDX-License-Identifier: GPL-2.0-only */
/* Parses the ports and protocols that a ban is limited to, for the store and for the kernel. */
#pragma once

#include "core/util.h"

#include "bpf/ban/ban.h"

#define WEIR_PORTS_SIZE (WEIR_BAN_RANGES * sizeof("65535:65535"))
#define WEIR_PROTOCOLS_SIZE 1024

struct weir_port_scope {
    /* In the one spelling that is stored. Empty where there is no limit. */
    char ports[WEIR_PORTS_SIZE], protocols[WEIR_PROTOCOLS_SIZE];
    uint64_t key;                /* 0 if there is no limit at all */
    struct weir_ban_scope value; /* in the map of scopes */
};

/* Either text may be NULL. */
int weir_port_scope_parse(const char *ports, const char *protocols,
                          struct weir_port_scope *port_scope, struct weir_error *error);

struct weir_ban;

/* The key of a stored ban's port scope. */
uint64_t weir_ban_scope_key(const struct weir_ban *ban);
