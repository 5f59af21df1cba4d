/* SPDX-License-Identifier: GPL-2.0-only */
/*
 * The settings under weir.jails, which docs/jails.md describes.
 *
 *   sshd:
 *     preset: sshd        rules/jails/sshd.yaml, one jail's mapping, gives the defaults
 *     enabled: yes
 *     dry-run: no
 *     filter: {...}       see filter/filter.h
 *     files: [...]        and the other kinds' keys, see source.h
 *     maxretry: 5
 *     findtime: 10m
 *     bantime: 10m        or permanent, or -1
 *     bantime-increment: no
 *     bantime-factor: 1
 *     bantime-multipliers: [1, 5, 30]
 *     bantime-maxtime: 5w
 *     bantime-rndtime: 0
 *     bantime-overalljails: no
 *     ignoreip: [192.0.2.0/24]
 *     ignoreself: yes
 *     ports: [ssh, "1000:2000"]   all, if absent
 *     protocol: tcp               tcp, udp or all
 *     ipv6-prefix: 64
 *     max-tracked: 1000000
 *
 * A jail's key replaces the preset's, but for filter, where each key inside does. A jail that names
 * a source gets none of the preset's sources.
 */
#pragma once

#include "core/util.h"
#include "jail/filter/filter.h"

struct weir_node;

/*
 * Compiles the filter of a jail in the `weir:` section, enabled or not, with its preset applied.
 * If there is no such jail, or section is NULL, a preset of that name will do. It touches no state.
 */
int weir_jail_load_filter(struct weir_filter **filter, const struct weir_node *section,
                          const char *name, struct weir_error *error);
