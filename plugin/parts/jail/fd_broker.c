// SPDX-License-Identifier: GPL-2.0-only
#include "parts/jail/grant.h"

#include <string.h>
#include <sys/socket.h>
#include <sys/stat.h>
#include <sys/un.h>

struct weir_grant {
    int channel, broken;
    size_t kind;
    struct weir_keep *keep;
};

static int give(struct weir_grant *grant, const char *name, int fd)
{
    if (fd < 0)
        return -EBADF;
    if (!grant->broken)
        grant->broken = weir_wire_send(grant->channel, 0, name, fd);
    return grant->broken;
}

int weir_grant_add(struct weir_grant *grant, const char *name, int fd)
{
    WEIR_CLOSE int owned = fd;

    return give(grant, name, owned);
}

/* False unless the descriptor is a UNIX socket whose path exists. */
static bool find_path(int fd, struct sockaddr_un *address, struct stat *info)
{
    socklen_t size = sizeof(*address) - 1;

    *address = (struct sockaddr_un){0};
    return !getsockname(fd, (struct sockaddr *)address, &size) && address->sun_family == AF_UNIX &&
           !lstat(address->sun_path, info);
}

static bool holds_path(const struct weir_kept *kept, struct sockaddr_un *address)
{
    struct stat info;

    return find_path(kept->fd, address, &info) && info.st_dev == kept->device &&
           info.st_ino == kept->inode;
}

static void discard(struct weir_keep *keep, struct weir_kept *kept)
{
    struct sockaddr_un address;

    if (holds_path(kept, &address))
        unlink(address.sun_path);
    close(kept->fd);
    free(kept->name);
    *kept = keep->items[--keep->count];
}

static struct weir_kept *find(const struct weir_grant *grant, const char *name)
{
    for (size_t i = 0; i < grant->keep->count; i++) {
        struct weir_kept *kept = &grant->keep->items[i];

        if (kept->kind == grant->kind && !strcmp(kept->name, name))
            return kept;
    }
    return NULL;
}

int weir_grant_keep(struct weir_grant *grant, const char *name, int fd)
{
    struct weir_kept kept = {.kind = grant->kind, .fd = fd, .given = true},
                     *old = find(grant, name);
    struct sockaddr_un address;
    struct stat info;

    if (fd < 0)
        return -EBADF;
    if (old)
        discard(grant->keep, old);
    if (find_path(fd, &address, &info)) {
        kept.device = info.st_dev;
        kept.inode = info.st_ino;
    }
    if ((kept.name = strdup(name)) && WEIR_PUSH(*grant->keep, kept))
        return give(grant, name, fd);
    free(kept.name);
    close(fd);
    return -ENOMEM;
}

bool weir_grant_again(struct weir_grant *grant, const char *name)
{
    struct weir_kept *kept = find(grant, name);
    struct sockaddr_un address;

    /* No writer can reach a socket whose path was removed. */
    if (!kept || (kept->inode && !holds_path(kept, &address)))
        return false;
    kept->given = true;
    give(grant, name, kept->fd);
    return true;
}

int weir_grant_serve(int channel, const struct weir_sources *sources, struct weir_keep *keep)
{
    struct weir_request asked;
    struct weir_error error = {""};
    ssize_t size = recv(channel, &asked, sizeof(asked), MSG_DONTWAIT | MSG_TRUNC);

    if (size <= 0)
        return size < 0 && errno == EAGAIN ? 0 : -EPIPE;
    if (size != sizeof(asked) || asked.kind >= WEIR_MAX_KINDS || !sources->used[asked.kind] ||
        !weir_source_kinds[asked.kind]->open)
        return -EPROTO;

    struct weir_grant grant = {.channel = channel, .kind = asked.kind, .keep = keep};
    int result = weir_source_kinds[asked.kind]->open(sources->selves[asked.kind], asked.request,
                                                     &grant, &error);

    return grant.broken ? grant.broken : weir_wire_send(channel, result, error.text, -1);
}

void weir_keep_reset(struct weir_keep *keep)
{
    for (size_t i = 0; i < keep->count; i++)
        keep->items[i].given = false;
}

void weir_keep_prune(struct weir_keep *keep)
{
    for (size_t i = keep->count; i--;) {
        if (!keep->items[i].given)
            discard(keep, &keep->items[i]);
    }
}
