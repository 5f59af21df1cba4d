/* SPDX-License-Identifier: GPL-2.0-only */
/* Starts the daemon again when it is killed or crashes. Suricata cannot: it has dropped root. */
#pragma once

/* Forks the daemon, and again after each crash. Returns -1 in the child. In the parent, it returns
 * the daemon's exit status once that exits by itself or the lifeline pipe is closed. */
int weir_respawn(int lifeline);
