/* SPDX-License-Identifier: GPL-2.0-only */
/* Sockets that the daemon binds as root, and the worker reads. */
#pragma once

#include "parts/jail/source.h"

#include <sys/un.h>

/* As root: grants a socket, kept from an earlier worker or new, that root and the group may use. */
int weir_fd_reply_add_listener(struct weir_fd_reply *reply, const struct sockaddr_un *address,
                               int type, gid_t writers, struct weir_error *error);

/* In the worker: the one descriptor that the kind's open grants for this request. */
int weir_source_open_one(struct weir_source *source, uint64_t request, struct weir_error *error);
