/* SPDX-License-Identifier: GPL-2.0-only */
/*
 * A kind of log source (files, journal, syslog, weirlog, Suricata's alerts) has two halves. This
 * folder holds the half that root runs: it reads the settings and opens descriptors, but never
 * reads a log. The reader, in adapters/sources, runs in the worker, which configures its own copy
 * from the same settings. A kind that no enabled jail names is not configured.
 */
#pragma once

#include "core/tree.h"

#define WEIR_MAX_JAILS 256
#define WEIR_MAX_SOURCE_COUNTERS 32
#define WEIR_MAX_OWN_COUNTERS 8
#define WEIR_MAX_SOURCE_NAME 4096

/* The jails that read one stream, by their index. */
struct weir_jail_set {
    uint64_t bits[WEIR_MAX_JAILS / 64];
};

static inline void weir_jail_set_add(struct weir_jail_set *set, unsigned jail)
{
    set->bits[jail / 64] |= UINT64_C(1) << (jail % 64);
}

static inline bool weir_jail_set_has(const struct weir_jail_set *set, unsigned jail)
{
    return set->bits[jail / 64] >> (jail % 64) & 1;
}

/* An enabled jail that has the kind's key. */
struct weir_subscriber {
    unsigned jail;
    const char *name;
    const struct weir_node *value; /* under the kind's key; never `no`, which turns a key off */
};

/* The nodes and texts stay valid until release; this struct and its array do not. */
struct weir_source_setup {
    const struct weir_subscriber *subscribers;
    size_t count;
    const struct weir_node *shared; /* weir.log, or NULL */
    const char *run_dir;
};

struct weir_fd_reply;

struct weir_source_kind {
    const char *key;                /* in a jail's mapping; also its name in status */
    const char *const *shared_keys; /* its keys in weir.log, ended by NULL; or NULL */
    const char *const *counters;    /* their names in status, ended by NULL; or NULL */
    const char *const *remarks;     /* for each counter: what status says after it, or NULL */
    /* Its counters from this index on are also kept for each jail, unless it is 0. One kind may. */
    size_t first_own_counter;
    const char *group;   /* a group that the worker joins for it, if it exists */
    bool gives_failures; /* in place of lines, so that its jails need no filter */
    size_t size;         /* of self, which the caller allocates zeroed and frees */

    /* Reads the settings into self, and touches nothing else. NULL if the kind has no reader. */
    int (*configure)(void *self, const struct weir_source_setup *setup, struct weir_error *error);

    /* Answers weir_source_open, and must not hang. The request comes from the worker, so it may
     * only choose among what the settings name. May be NULL. */
    int (*open)(void *self, uint64_t request, struct weir_fd_reply *reply,
                struct weir_error *error);

    /* Also called after configure has failed. May be NULL. */
    void (*release)(void *self);
};
