// SPDX-License-Identifier: GPL-2.0-only
#include "parts/ban/fail2ban.h"

#include <stdio.h>
#include <string.h>

#define REASON "fail2ban"
#define SUFFIX "+" REASON

bool weir_ban_is_fail2bans(const struct weir_ban *ban)
{
    return !strcmp(ban->reason, REASON);
}

bool weir_ban_side_jail(const char *jail, char side[WEIR_JAIL_SIZE])
{
    return snprintf(side, WEIR_JAIL_SIZE, "%s" SUFFIX, jail) < WEIR_JAIL_SIZE;
}

bool weir_ban_jail_is_part_of(const char *name, const char *jail)
{
    size_t size = strlen(jail);

    return !strncmp(name, jail, size) && (!name[size] || !strcmp(name + size, SUFFIX));
}
