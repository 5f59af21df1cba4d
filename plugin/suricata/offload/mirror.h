/* SPDX-License-Identifier: GPL-2.0-only */
/* XDP hides a skipped packet from the host too, so it is only for interfaces that get copies. */
#pragma once

#include "core/util.h"

/* Fails, saying why, if the interface may carry traffic that this host needs. Else fails
 * with EMEDIUMTYPE if its card strips VLAN tags: XDP would count one VLAN's copy of a packet for
 * another's flow. */
int weir_mirror_check(unsigned int ifindex, struct weir_error *error);

/* Tells the card to leave VLAN tags in the frames. weir_mirror_check() finds if it does not. */
void weir_mirror_keep_tags(const char *name);
