/* SPDX-License-Identifier: GPL-2.0-only */
/* UNIX sockets that the daemon binds as root, for the worker to read. */
#pragma once

#include "parts/jail/fd_broker.h"

#include <sys/un.h>

/* Passes the worker a socket, cached or new, to which root and the group may write. */
int weir_fd_reply_add_listener(struct weir_fd_reply *reply, const struct sockaddr_un *address,
                               int type, gid_t writers, struct weir_error *error);
