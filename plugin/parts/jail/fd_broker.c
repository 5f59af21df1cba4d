// SPDX-License-Identifier: GPL-2.0-only
#include "parts/jail/fd_broker.h"

#include <string.h>
#include <sys/socket.h>
#include <sys/stat.h>
#include <sys/un.h>

struct weir_fd_reply {
    int channel, broken;
    size_t kind;
    struct weir_fd_cache *cache;
};

static int give(struct weir_fd_reply *reply, const char *name, int fd)
{
    if (fd < 0)
        return -EBADF;
    if (!reply->broken)
        reply->broken = weir_wire_send(reply->channel, 0, name, fd);
    return reply->broken;
}

int weir_fd_reply_add(struct weir_fd_reply *reply, const char *name, int fd)
{
    WEIR_CLOSE int owned = fd;

    return give(reply, name, owned);
}

/* False unless the descriptor is a UNIX socket whose path exists. */
static bool find_path(int fd, struct sockaddr_un *address, struct stat *info)
{
    socklen_t size = sizeof(*address) - 1;

    *address = (struct sockaddr_un){0};
    return !getsockname(fd, (struct sockaddr *)address, &size) && address->sun_family == AF_UNIX &&
           !lstat(address->sun_path, info);
}

static bool holds_path(const struct weir_cached_fd *cached, struct sockaddr_un *address)
{
    struct stat info;

    return find_path(cached->fd, address, &info) && info.st_dev == cached->device &&
           info.st_ino == cached->inode;
}

static void discard(struct weir_fd_cache *cache, struct weir_cached_fd *cached)
{
    struct sockaddr_un address;

    if (holds_path(cached, &address))
        unlink(address.sun_path);
    close(cached->fd);
    free(cached->name);
    *cached = cache->items[--cache->count];
}

static struct weir_cached_fd *find(const struct weir_fd_reply *reply, const char *name)
{
    for (size_t i = 0; i < reply->cache->count; i++) {
        struct weir_cached_fd *cached = &reply->cache->items[i];

        if (cached->kind == reply->kind && !strcmp(cached->name, name))
            return cached;
    }
    return NULL;
}

int weir_fd_reply_add_and_cache(struct weir_fd_reply *reply, const char *name, int fd)
{
    struct weir_cached_fd cached = {.kind = reply->kind, .fd = fd, .given = true},
                          *old = find(reply, name);
    struct sockaddr_un address;
    struct stat info;

    if (fd < 0)
        return -EBADF;
    if (old)
        discard(reply->cache, old);
    if (find_path(fd, &address, &info)) {
        cached.device = info.st_dev;
        cached.inode = info.st_ino;
    }
    if ((cached.name = strdup(name)) && WEIR_PUSH(*reply->cache, cached))
        return give(reply, name, fd);
    free(cached.name);
    close(fd);
    return -ENOMEM;
}

bool weir_fd_reply_add_cached(struct weir_fd_reply *reply, const char *name)
{
    struct weir_cached_fd *cached = find(reply, name);
    struct sockaddr_un address;

    /* No writer can reach a socket whose path was removed. */
    if (!cached || (cached->inode && !holds_path(cached, &address)))
        return false;
    cached->given = true;
    give(reply, name, cached->fd);
    return true;
}

int weir_fd_broker_serve(int channel, const struct weir_sources *sources,
                         struct weir_fd_cache *cache)
{
    struct weir_request asked;
    struct weir_error error = {""};
    ssize_t size = recv(channel, &asked, sizeof(asked), MSG_DONTWAIT | MSG_TRUNC);

    if (size <= 0)
        return size < 0 && errno == EAGAIN ? 0 : -EPIPE;
    if (size != sizeof(asked) || asked.kind >= WEIR_MAX_KINDS || !sources->used[asked.kind] ||
        !sources->used[asked.kind]->open)
        return -EPROTO;

    struct weir_fd_reply reply = {.channel = channel, .kind = asked.kind, .cache = cache};
    int result =
        sources->used[asked.kind]->open(sources->selves[asked.kind], asked.request, &reply, &error);

    return reply.broken ? reply.broken : weir_wire_send(channel, result, error.text, -1);
}

void weir_fd_cache_reset(struct weir_fd_cache *cache)
{
    for (size_t i = 0; i < cache->count; i++)
        cache->items[i].given = false;
}

void weir_fd_cache_prune(struct weir_fd_cache *cache)
{
    for (size_t i = cache->count; i--;) {
        if (!cache->items[i].given)
            discard(cache, &cache->items[i]);
    }
}
