/* SPDX-License-Identifier: GPL-2.0-only */
/* Chooses the interfaces that need the ban program, and checks that they have it. Each function
 * needs the lock, and weir_bans_read_network() before it. */
#pragma once

#include "core/reason.h"
#include "parts/ban/sync/handle.h"

/* Attaches the program where it is needed, and detaches it elsewhere. Returns on how many
 * interfaces it blocks. why says what went wrong with any other. */
int weir_bans_attach_all(struct weir_bans *bans, struct weir_error *why);

/* Whether no interface needs the program yet: every jail is a dry run, and no process has made a
 * ban. */
bool weir_bans_are_idle(const struct weir_bans *bans);

/* Whether another program has gone before weir's at some tc hook. */
bool weir_bans_are_preempted(const struct weir_bans *bans);

/* Adds the interfaces to a status. Returns on how many the program blocks. leak says where a banned
 * source gets in, and missing names an interface by which none can, since it does not exist. */
int weir_bans_describe_interfaces(const struct weir_bans *bans, json_t *status,
                                  struct weir_reason *leak, struct weir_reason *missing);
