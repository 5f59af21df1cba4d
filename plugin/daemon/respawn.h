/* SPDX-License-Identifier: GPL-2.0-only */
/* Starts the daemon again when it is killed or crashes. Suricata cannot: it has dropped root. */
#pragma once

/* Returns -1 in each process that is to be the daemon. In the first, it returns the exit status of
 * the daemon that ends by itself, or with the lifeline. */
int weir_respawn(int lifeline);
