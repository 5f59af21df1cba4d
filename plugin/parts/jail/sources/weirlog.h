/* SPDX-License-Identifier: GPL-2.0-only */
/* Root's half of the libweirlog source: it prepares the channel's folder and binds a socket there.
 */
#pragma once

#include "parts/jail/sources/kind.h"

#include <sys/un.h>

#define WEIR_CHANNEL_FOLDER "log" /* in run-dir */

struct weir_channel_settings {
    struct sockaddr_un folder, address;
    gid_t writers, readers;
    struct weir_jail_set jails;
};

extern const struct weir_source_kind weir_weirlog_source;
