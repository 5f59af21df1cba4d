/* SPDX-License-Identifier: GPL-2.0-only */
/* fail2ban's jails have the same names as imported ones, yet each side must lift only its own bans.
 * Those of fail2ban's actions are known by their reason. Where both ban one prefix in one jail,
 * fail2ban's ban goes into a side jail, JAIL+fail2ban. */
#pragma once

#include "parts/ban/ban.h"

bool weir_ban_is_fail2bans(const struct weir_ban *ban);

/* False if the name would be too long. */
bool weir_ban_side_jail(const char *jail, char side[WEIR_JAIL_SIZE]);

/* Whether the name is that of the jail or of its side jail. */
bool weir_ban_jail_is_part_of(const char *name, const char *jail);
