/* SPDX-License-Identifier: GPL-2.0-only */
/* The sockets and files in run-dir by which weir's processes find each other. Those of which
 * there can be several are named NAME-XXXXXXXX and a suffix. */
#pragma once

#include "core/util.h"

#include <sys/un.h>

#define WEIR_ANSWER_SECONDS 5

/* Fails if the path is too long for a socket. */
int weir_rundir_place(struct sockaddr_un *address, const char *run_dir, const char *entry,
                      struct weir_error *error);

/* Make a socket or file that only root may open, and remove those of dead processes.
 * A socket's suffix ends in ".sock". A file's ends in ".json", and it lives while it is open. */
int weir_rundir_listen(const char *run_dir, const char *name, const char *suffix, int type,
                       struct weir_error *error);
int weir_rundir_create(const char *run_dir, const char *name, const char *suffix,
                       struct weir_error *error);

/* Listens at this address, for root only and without blocking. */
int weir_rundir_bind(const struct sockaddr_un *address, int type, struct weir_error *error);

/* Closes a listening socket, and removes its entry if this process still has the rights. */
void weir_rundir_close(int listener);

/* Connects to a socket, with WEIR_ANSWER_SECONDS as its timeouts, or opens a file.
 * Returns -ECONNREFUSED if its process is gone. */
int weir_rundir_open(const struct sockaddr_un *address, int type);

/* Calls visit for each entry that fits the pattern, in order, until it returns other than 0. */
typedef int weir_rundir_visitor(const struct sockaddr_un *address, void *data,
                                struct weir_error *error);
int weir_rundir_each(const char *run_dir, const char *pattern, weir_rundir_visitor *visit,
                     void *data, struct weir_error *error);
