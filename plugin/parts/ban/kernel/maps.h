/* SPDX-License-Identifier: GPL-2.0-only */
/* Loads the ban program, pins it with its maps in one folder, and reads and writes the maps. */
#pragma once

#include "core/prefix_set.h"
#include "parts/ban/kernel/port_scope.h"

enum weir_ban_pin {
    WEIR_PIN_BANS,
    WEIR_PIN_SCOPES,
    WEIR_PIN_ALLOW,
    WEIR_PIN_DROPS,
    WEIR_PIN_XDP,
    WEIR_PIN_TC,
    WEIR_PIN_STATE, /* last, since its pin says that the others are whole */
    WEIR_PINS,
};

struct weir_maps {
    struct weir_ban_control *control; /* NULL while none are open */
    int fds[WEIR_PINS];
    struct stat pin;
    uint64_t known_scope;
};

/* The entries of one prefix, the longest lasting first. */
struct weir_chain {
    struct weir_ban_entry entries[WEIR_BAN_CHAIN];
    size_t count;
};

/* Bans that differ only in origin share an entry. False if the chain is full. */
bool weir_chain_add(struct weir_chain *chain, const char *jail, uint64_t scope, int64_t end_ms);
void weir_chain_remove(struct weir_chain *chain, const char *jail, uint64_t scope);
void weir_chain_inherit(struct weir_chain *chain, const struct weir_chain *old);
bool weir_chain_has(const struct weir_chain *chain, const char *jail);
uint64_t weir_chain_drops(const struct weir_chain *chain, const char *jail, uint64_t scope);

/* Opens what is pinned now, unless it is open. Leaves them closed if nothing of this version is. */
void weir_maps_reopen(struct weir_maps *maps, const char *folder);
void weir_maps_close(struct weir_maps *maps);

/* Loads the program with empty maps. */
int weir_maps_create(struct weir_maps *maps, uint32_t capacity, struct weir_error *error);
bool weir_maps_are_this_build(const struct weir_maps *maps);

/* Replaces whatever is pinned. */
int weir_maps_pin(struct weir_maps *maps, const char *folder, struct weir_error *error);
void weir_maps_unpin(const char *folder);

/* Gives the program the Unix time of the boot, since BPF has no wall clock. */
void weir_maps_set_clock(struct weir_maps *maps, int64_t booted);

/* The packets dropped by all bans since the program was first attached. */
uint64_t weir_maps_drops(const struct weir_maps *maps);

/* The functions below need open maps. */

int weir_maps_put_scope(struct weir_maps *maps, const struct weir_port_scope *port_scope,
                        struct weir_error *error);
void weir_maps_get(const struct weir_maps *maps, const struct weir_prefix *prefix,
                   struct weir_chain *chain);

/* Carries over the counts of drops from the chain that the prefix had. */
int weir_maps_put(struct weir_maps *maps, const struct weir_prefix *prefix,
                  struct weir_chain *chain, const struct weir_chain *before,
                  struct weir_error *error);

/* Appends the kernel's allow list. False if memory ran out. */
bool weir_maps_allowed(const struct weir_maps *maps, struct weir_prefixes *list);
int weir_maps_put_allowed(struct weir_maps *maps, const struct weir_prefix_set *allowed,
                          const struct weir_prefix_set *own, struct weir_error *error);
