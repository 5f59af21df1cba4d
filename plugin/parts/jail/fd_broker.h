/* SPDX-License-Identifier: GPL-2.0-only */
/* Opens files and sockets as root for the worker, and passes it the descriptors. Sockets stay in a
 * cache, so that their queues survive a restart of the worker. */
#pragma once

#include "parts/jail/wire.h"

struct weir_cached_fd {
    char *name;
    size_t kind;
    int fd;
    bool given;   /* to the present worker */
    dev_t device; /* of a socket's path, which a later socket may have taken */
    ino_t inode;
};

/* The descriptors that outlive a worker. */
struct weir_fd_cache {
    struct weir_cached_fd *items;
    size_t count, room;
};

/* Gives the worker a descriptor under a name, and takes it over even if that fails. */
int weir_fd_reply_add(struct weir_fd_reply *reply, const char *name, int fd);

/* Like weir_fd_reply_add, but caches a copy. The copy is closed, and a UNIX socket's path removed,
 * when the daemon ends or a new worker starts without asking for it. The name is the cache key. */
int weir_fd_reply_add_and_cache(struct weir_fd_reply *reply, const char *name, int fd);

/* Gives the worker the cached descriptor of that name. False if there is none. */
bool weir_fd_reply_add_cached(struct weir_fd_reply *reply, const char *name);

/* Answers one request, if one waits. Fails if the worker is gone or broke the rules. */
int weir_fd_broker_serve(int channel, const struct weir_sources *sources,
                         struct weir_fd_cache *cache);

/* Marks every descriptor as not given, before a new worker starts. */
void weir_fd_cache_reset(struct weir_fd_cache *cache);

/* Closes what the present worker was not given. */
void weir_fd_cache_prune(struct weir_fd_cache *cache);
