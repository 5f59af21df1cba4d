/* SPDX-License-Identifier: GPL-2.0-only */
/* Which interfaces need the program, and whether they have it. All need the lock and a survey. */
#pragma once

#include "parts/ban/handle.h"

/* Also detaches from those that need it no more. Returns on how many it blocks. why says what went
 * wrong with any other. */
int weir_bans_attach_all(struct weir_bans *bans, struct weir_error *why);

/* Whether none needs it yet: every jail is a dry run, and no process has made a ban. */
bool weir_bans_are_dormant(const struct weir_bans *bans);

/* Whether another program has gone before weir's at some tc hook. */
bool weir_bans_are_overtaken(const struct weir_bans *bans);

/* Adds them to a status. Returns on how many the program blocks. leak says where a banned source
 * gets in, and missing names an interface by which none can, since it does not exist. */
int weir_bans_describe_interfaces(const struct weir_bans *bans, json_t *status,
                                  struct weir_error *leak, struct weir_error *missing);
