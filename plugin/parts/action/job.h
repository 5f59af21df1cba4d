/* SPDX-License-Identifier: GPL-2.0-only */
/* What the daemon hands to the process that runs an action once. Its standard input is an object
 * with the "setup", which has the action's settings by their names, and the "event". */
#pragma once

#include <sysexits.h>

/* The exit status after which another try would not help. Any other but 0 asks for one. */
#define WEIR_ACTION_REFUSED EX_DATAERR
