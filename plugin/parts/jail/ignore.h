/* SPDX-License-Identifier: GPL-2.0-only */
/* Keeps each jail's ignored addresses up to date with the files, names and expiries in its
 * ignoreip. Only the daemon does so, never the worker. */
#pragma once

#include "parts/ban/ban.h"
#include "parts/jail/settings.h"

/* With a state_dir, it first resolves the names that were never tried, so that no failure counts
 * before their addresses are known. Without, it only checks the files. */
int weir_ignored_load(struct weir_jails *jails, const char *state_dir, struct weir_error *error);

/* Takes up changes, and lifts the jails' bans of what they ignore. bans may be NULL. */
void weir_ignored_follow(struct weir_jails *jails, const char *state_dir, struct weir_bans *bans);
