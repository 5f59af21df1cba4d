/* SPDX-License-Identifier: GPL-2.0-only */
/* The daemon's side of weir_source_open. */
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

/* Answers one request, if one waits. Fails if the worker is gone or broke the rules. */
int weir_fd_broker_serve(int channel, const struct weir_sources *sources,
                         struct weir_fd_cache *cache);

/* For a new worker, which has been given nothing. */
void weir_fd_cache_reset(struct weir_fd_cache *cache);

/* Closes what the present worker was not given. */
void weir_fd_cache_prune(struct weir_fd_cache *cache);
