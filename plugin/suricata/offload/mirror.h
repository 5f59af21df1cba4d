/* SPDX-License-Identifier: GPL-2.0-only */
/* XDP hides a skipped packet from the host too, so it is only for interfaces that get copies. */
#pragma once

#include "core/util.h"

/* Fails, saying why, if the interface may carry traffic that this host needs, or has RPS. Else
 * fails with EMEDIUMTYPE if XDP and Suricata would get different frames: its card strips VLAN tags,
 * or GRO is on. */
int weir_mirror_check(unsigned int ifindex, struct weir_error *error);

/* The plugin could not tell which of the packets that RPS has queued were counted for a flow. No
 * netlink message tells when RPS is turned on. */
bool weir_mirror_has_rps(const char *name);

/* Tells the card to leave VLAN tags in the frames. weir_mirror_check() finds if it does not. */
void weir_mirror_keep_tags(const char *name);
