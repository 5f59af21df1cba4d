// SPDX-License-Identifier: GPL-2.0-only
#include "reader_set.h"

#include "weirlog.h"

#include <errno.h>
#include <stdlib.h>
#include <unistd.h>

#define RETRY (1000 * WEIRLOG_MS)
/* Long enough for a restart, and short enough that no reader takes old failures for new. */
#define PATIENCE (10000 * WEIRLOG_MS)
/* Two changes within one tick of the kernel's clock give a directory the same time. */
#define CLOCK_TICK (20 * WEIRLOG_MS)

static void forget(struct weirlog_reader_set *readers, unsigned index)
{
    readers->lost += weirlog_link_missed(readers->links[index], &readers->rings);
    weirlog_link_free(readers->links[index]);
    readers->links[index] = readers->links[--readers->link_count];
}

static void forget_absent(struct weirlog_reader_set *readers, int64_t left_before)
{
    for (unsigned i = readers->link_count; i-- > 0;)
        if (readers->links[i]->fd < 0 && readers->links[i]->left_at < left_before)
            forget(readers, i);
}

static struct weirlog_link *find(const struct weirlog_reader_set *readers, const char *file)
{
    for (unsigned i = 0; i < readers->link_count; i++)
        if (strcmp(readers->links[i]->file, file) == 0)
            return readers->links[i];
    return NULL;
}

static struct weirlog_link *add(struct weirlog_reader_set *readers, const char *file)
{
    struct weirlog_link *link;

    if (readers->link_count == WEIRLOG_MAX_READERS)
        forget_absent(readers, INT64_MAX);
    if (readers->link_count == WEIRLOG_MAX_READERS)
        return NULL;
    link = weirlog_link_new(file, &readers->rings);
    if (!link)
        return NULL;
    link->unreported = readers->unreported;
    readers->unreported = 0;
    return readers->links[readers->link_count++] = link;
}

/* A reader must be one for whom the directory is meant, even if its mode lets everybody in. */
static bool may_read(const struct stat *directory, int fd)
{
    gid_t group = directory->st_mode & S_IWGRP ? directory->st_gid : WEIRLOG_NO_GROUP;
    struct ucred peer;

    return weirlog_channel_admits(fd, directory->st_uid, group, &peer);
}

static int connect_to(struct weirlog_reader_set *readers, const char *file)
{
    struct weirlog_link *link = find(readers, file);
    int fd;

    if (link && link->fd >= 0)
        return 0;
    fd = weirlog_channel_connect(readers->channel, file);
    if (fd < 0)
        return fd;
    if (!may_read(&readers->listed, fd)) {
        close(fd);
        return -EPERM;
    }
    if (!link && !(link = add(readers, file))) {
        close(fd);
        return -ENOBUFS;
    }
    weirlog_link_attach(link, &readers->rings, fd);
    return 0;
}

static void retry_later(struct weirlog_reader_set *readers, int last_error, int64_t now)
{
    readers->last_error = last_error;
    if (readers->list_at > now + RETRY)
        readers->list_at = now + RETRY;
}

static int64_t nanoseconds(struct timespec time)
{
    return time.tv_sec * 1000 * WEIRLOG_MS + time.tv_nsec;
}

static void list(struct weirlog_reader_set *readers, int64_t now)
{
    struct timespec clock;
    const char *file;
    DIR *directory;

    clock_gettime(CLOCK_REALTIME, &clock);
    readers->list_at = llabs(nanoseconds(clock) - nanoseconds(readers->listed.st_ctim)) < CLOCK_TICK
                           ? now
                           : INT64_MAX;
    directory = opendir(readers->channel);
    if (!directory) {
        retry_later(readers, -errno, now);
        return;
    }
    while ((file = weirlog_channel_next(directory))) {
        int result = connect_to(readers, file);

        if (result < 0)
            retry_later(readers, result, now);
    }
    closedir(directory);
}

static void discover(struct weirlog_reader_set *readers, int64_t now)
{
    struct stat status;

    if (stat(readers->channel, &status) < 0) {
        readers->last_error = -errno;
    } else if (now >= readers->list_at || status.st_ino != readers->listed.st_ino ||
               nanoseconds(status.st_ctim) != nanoseconds(readers->listed.st_ctim)) {
        readers->listed = status;
        list(readers, now);
    }
}

static void receive(struct weirlog_reader_set *readers, int64_t now)
{
    for (unsigned i = 0; i < readers->link_count; i++) {
        struct weirlog_link *link = readers->links[i];
        int result = link->fd < 0 ? 0 : weirlog_link_receive(link, &readers->rings);

        if (result > 0)
            readers->unread_since = readers->reconnect_at = 0;
        if (result < 0) {
            weirlog_link_detach(link, &readers->rings);
            retry_later(readers, result, now);
            /* The socket may outlive its reader, as weir's does. One that refuses is not pressed.
             */
            if (now >= readers->reconnect_at) {
                readers->list_at = now;
                readers->reconnect_at = now + RETRY;
            }
        }
    }
}

static bool has_unread(const struct weirlog_rings *rings)
{
    for (unsigned i = 0; i < rings->count; i++)
        if (rings->items[i]->unread.sequence < weirlog_ring_end(rings->items[i]).sequence)
            return true;
    return false;
}

static void expire_unread(struct weirlog_reader_set *readers, int64_t now)
{
    if (weirlog_reader_set_is_present(readers) || !has_unread(&readers->rings))
        return;
    if (!readers->unread_since)
        readers->unread_since = now;
    if (now - readers->unread_since < PATIENCE)
        return;
    for (unsigned i = 0; i < readers->rings.count; i++) {
        struct weirlog_ring *ring = readers->rings.items[i];
        struct weirlog_cursor end = weirlog_ring_end(ring);

        readers->lost += end.sequence - ring->unread.sequence;
        readers->unreported += end.sequence - ring->unread.sequence;
        ring->unread = end;
    }
    forget_absent(readers, INT64_MAX);
    readers->unread_since = 0;
}

bool weirlog_reader_set_serve(struct weirlog_reader_set *readers)
{
    int64_t now = weirlog_now();
    bool done = true;

    receive(readers, now);
    /* Before the acks count: a newcomer must get what others took after it had joined. */
    discover(readers, now);
    for (unsigned i = 0; i < readers->link_count; i++) {
        struct weirlog_link *link = readers->links[i];

        if (link->fd >= 0) {
            weirlog_link_mark_read(link, &readers->rings);
            done &= weirlog_link_send(link, &readers->rings, now);
        }
    }
    expire_unread(readers, now);
    forget_absent(readers, now - PATIENCE);
    return done;
}

unsigned weirlog_reader_set_watch(const struct weirlog_reader_set *readers, struct pollfd *watched)
{
    unsigned count = 0;

    for (unsigned i = 0; i < readers->link_count; i++)
        if (readers->links[i]->fd >= 0)
            watched[count++] = (struct pollfd){.fd = readers->links[i]->fd, .events = POLLIN};
    return count;
}

bool weirlog_reader_set_is_present(const struct weirlog_reader_set *readers)
{
    struct pollfd watched[WEIRLOG_MAX_READERS];

    return weirlog_reader_set_watch(readers, watched) > 0;
}

bool weirlog_reader_set_is_behind(const struct weirlog_reader_set *readers, const uint64_t *goals,
                                  unsigned count)
{
    for (unsigned i = 0; i < readers->link_count; i++)
        for (unsigned ring = 0; ring < count && readers->links[i]->fd >= 0; ring++)
            if (readers->links[i]->progress[ring].taken.sequence < goals[ring])
                return true;
    return false;
}

bool weirlog_reader_set_is_settled(const struct weirlog_reader_set *readers)
{
    const struct weirlog_rings *rings = &readers->rings;

    for (unsigned i = 0; i < readers->link_count; i++) {
        const struct weirlog_link *link = readers->links[i];

        if (link->fd < 0 || link->unreported > 0)
            return false;
        for (unsigned ring = 0; ring < rings->count; ring++)
            if (link->progress[ring].taken.sequence < weirlog_ring_end(rings->items[ring]).sequence)
                return false;
    }
    return !has_unread(rings);
}

bool weirlog_reader_set_needs(const struct weirlog_reader_set *readers,
                              const struct weirlog_ring *ring)
{
    for (unsigned i = 0; i < readers->link_count; i++)
        if (readers->links[i]->fd >= 0 &&
            weirlog_ring_is_full(ring, &readers->links[i]->progress[ring->index].taken))
            return true;
    return false;
}

void weirlog_reader_set_count_refused(struct weirlog_reader_set *readers)
{
    readers->lost++;
    readers->unreported += readers->link_count == 0;
    for (unsigned i = 0; i < readers->link_count; i++)
        readers->links[i]->unreported++;
}

uint64_t weirlog_reader_set_lost(const struct weirlog_reader_set *readers)
{
    const struct weirlog_rings *rings = &readers->rings;
    uint64_t lost = readers->lost;

    for (unsigned i = 0; i < readers->link_count; i++)
        lost += weirlog_link_missed(readers->links[i], rings);
    if (!weirlog_reader_set_is_present(readers))
        for (unsigned i = 0; i < rings->count; i++)
            lost += weirlog_ring_overwritten(rings->items[i], &rings->items[i]->unread);
    return lost;
}

void weirlog_reader_set_reset(struct weirlog_reader_set *readers)
{
    while (readers->link_count > 0)
        weirlog_link_free(readers->links[--readers->link_count]);
    while (readers->rings.count > 0)
        weirlog_ring_free(readers->rings.items[--readers->rings.count]);
    readers->list_at = readers->unread_since = 0;
    readers->lost = readers->unreported = 0;
}
