/* SPDX-License-Identifier: GPL-2.0-only */
/* The settings under weir.jails and weir.log, which docs/reference/settings.md describes. */
#pragma once

#include "core/address_list.h"
#include "core/tree.h"

#include <jansson.h>

#define WEIR_MAX_THREADS 64

/* How the bans of an address that comes back grow. */
struct weir_growth {
    bool increment, overalljails;
    double factor;
    struct weir_multipliers {
        double *items;
        size_t count, room;
    } multipliers;
    int64_t maxtime, rndtime;
};

/* Times are in milliseconds. */
struct weir_jail {
    const char *name;
    const struct weir_node *node, *filter;
    bool enabled, dry_run, ignoreself;
    uint32_t maxretry, ipv6_prefix, max_tracked;
    int64_t findtime, bantime;
    struct weir_growth growth;
    struct weir_address_list ignoreip;
    struct weir_address_set ignored; /* what that stands for; see ignore.h */
    bool lifted;                     /* the jail has no ban of an address in it */
    char *ports, *protocols;
};

/* The enabled jails. */
struct weir_jails {
    struct weir_node *tree; /* a weir: section of just the jails' settings, with defaults applied */
    const struct weir_node *log;
    const char *user; /* NULL if not set */
    uint32_t threads;
    struct weir_jail *items;
    size_t count, room;
};

/* Keeps no pointer into the section. The jails must be freed even if it fails. */
int weir_jails_read(struct weir_jails *jails, const struct weir_node *section,
                    struct weir_error *error);
void weir_jails_free(struct weir_jails *jails);

#define WEIR_JAILS(name) __attribute__((cleanup(weir_jails_free))) struct weir_jails name = {0}

/* The settings that the worker acts on, for comparing. */
json_t *weir_jails_inputs(const struct weir_jails *jails);

/* The mapping of a jail in the `weir:` section, enabled or not, with its preset applied. If there
 * is no such jail, or section is NULL, a preset of that name will do. It lies in tree, which the
 * caller frees. NULL after a failure. */
const struct weir_node *weir_jail_find(struct weir_node **tree, const struct weir_node *section,
                                       const char *name, struct weir_error *error);
