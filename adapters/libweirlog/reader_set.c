// SPDX-License-Identifier: GPL-2.0-only
#include "audience.h"

#include "weirlog.h"

#include <errno.h>
#include <stdlib.h>
#include <unistd.h>

#define RETRY (1000 * WEIRLOG_MS)
/* Long enough for a restart, and short enough that no reader takes old failures for new. */
#define PATIENCE (10000 * WEIRLOG_MS)
/* Two changes within one tick of the kernel's clock give a directory the same time. */
#define CLOCK_TICK (20 * WEIRLOG_MS)

static void forget(struct weirlog_audience *audience, unsigned index)
{
    audience->lost += weirlog_link_missed(audience->links[index], &audience->rings);
    weirlog_link_free(audience->links[index]);
    audience->links[index] = audience->links[--audience->link_count];
}

static void forget_absent(struct weirlog_audience *audience, int64_t left_before)
{
    for (unsigned i = audience->link_count; i-- > 0;)
        if (audience->links[i]->fd < 0 && audience->links[i]->left_at < left_before)
            forget(audience, i);
}

static struct weirlog_link *find(const struct weirlog_audience *audience, const char *file)
{
    for (unsigned i = 0; i < audience->link_count; i++)
        if (strcmp(audience->links[i]->file, file) == 0)
            return audience->links[i];
    return NULL;
}

static struct weirlog_link *add(struct weirlog_audience *audience, const char *file)
{
    struct weirlog_link *link;

    if (audience->link_count == WEIRLOG_MAX_READERS)
        forget_absent(audience, INT64_MAX);
    if (audience->link_count == WEIRLOG_MAX_READERS)
        return NULL;
    link = weirlog_link_new(file, &audience->rings);
    if (!link)
        return NULL;
    link->untold = audience->untold;
    audience->untold = 0;
    return audience->links[audience->link_count++] = link;
}

/* Those may read for whom the directory is meant, even if its mode lets everybody in. */
static bool may_read(const struct stat *directory, int fd)
{
    gid_t group = directory->st_mode & S_IWGRP ? directory->st_gid : WEIRLOG_NO_GROUP;
    struct ucred peer;

    return weirlog_channel_admits(fd, directory->st_uid, group, &peer);
}

static int connect_to(struct weirlog_audience *audience, const char *file)
{
    struct weirlog_link *link = find(audience, file);
    int fd;

    if (link && link->fd >= 0)
        return 0;
    fd = weirlog_channel_connect(audience->channel, file);
    if (fd < 0)
        return fd;
    if (!may_read(&audience->listed, fd)) {
        close(fd);
        return -EPERM;
    }
    if (!link && !(link = add(audience, file))) {
        close(fd);
        return -ENOBUFS;
    }
    weirlog_link_attach(link, &audience->rings, fd);
    return 0;
}

static void retry_later(struct weirlog_audience *audience, int trouble, int64_t now)
{
    audience->trouble = trouble;
    if (audience->list_at > now + RETRY)
        audience->list_at = now + RETRY;
}

static int64_t nanoseconds(struct timespec time)
{
    return time.tv_sec * 1000 * WEIRLOG_MS + time.tv_nsec;
}

static void list(struct weirlog_audience *audience, int64_t now)
{
    struct timespec clock;
    const char *file;
    DIR *directory;

    clock_gettime(CLOCK_REALTIME, &clock);
    audience->list_at =
        llabs(nanoseconds(clock) - nanoseconds(audience->listed.st_ctim)) < CLOCK_TICK ? now
                                                                                       : INT64_MAX;
    directory = opendir(audience->channel);
    if (!directory) {
        retry_later(audience, -errno, now);
        return;
    }
    while ((file = weirlog_channel_next(directory))) {
        int result = connect_to(audience, file);

        if (result < 0)
            retry_later(audience, result, now);
    }
    closedir(directory);
}

static void discover(struct weirlog_audience *audience, int64_t now)
{
    struct stat status;

    if (stat(audience->channel, &status) < 0) {
        audience->trouble = -errno;
    } else if (now >= audience->list_at || status.st_ino != audience->listed.st_ino ||
               nanoseconds(status.st_ctim) != nanoseconds(audience->listed.st_ctim)) {
        audience->listed = status;
        list(audience, now);
    }
}

static void receive(struct weirlog_audience *audience, int64_t now)
{
    for (unsigned i = 0; i < audience->link_count; i++) {
        struct weirlog_link *link = audience->links[i];
        int result = link->fd < 0 ? 0 : weirlog_link_receive(link, &audience->rings);

        if (result > 0)
            audience->unread_since = audience->redial_at = 0;
        if (result < 0) {
            weirlog_link_detach(link, &audience->rings);
            retry_later(audience, result, now);
            /* The socket may outlive its reader, as weir's does. One that refuses is not pressed.
             */
            if (now >= audience->redial_at) {
                audience->list_at = now;
                audience->redial_at = now + RETRY;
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

static void expire_unread(struct weirlog_audience *audience, int64_t now)
{
    if (weirlog_audience_is_present(audience) || !has_unread(&audience->rings))
        return;
    if (!audience->unread_since)
        audience->unread_since = now;
    if (now - audience->unread_since < PATIENCE)
        return;
    for (unsigned i = 0; i < audience->rings.count; i++) {
        struct weirlog_ring *ring = audience->rings.items[i];
        struct weirlog_cursor end = weirlog_ring_end(ring);

        audience->lost += end.sequence - ring->unread.sequence;
        audience->untold += end.sequence - ring->unread.sequence;
        ring->unread = end;
    }
    forget_absent(audience, INT64_MAX);
    audience->unread_since = 0;
}

bool weirlog_audience_serve(struct weirlog_audience *audience)
{
    int64_t now = weirlog_now();
    bool done = true;

    receive(audience, now);
    /* Before the receipts count: a newcomer must get what others took after it had joined. */
    discover(audience, now);
    for (unsigned i = 0; i < audience->link_count; i++) {
        struct weirlog_link *link = audience->links[i];

        if (link->fd >= 0) {
            weirlog_link_mark_read(link, &audience->rings);
            done &= weirlog_link_send(link, &audience->rings, now);
        }
    }
    expire_unread(audience, now);
    forget_absent(audience, now - PATIENCE);
    return done;
}

unsigned weirlog_audience_watch(const struct weirlog_audience *audience, struct pollfd *watched)
{
    unsigned count = 0;

    for (unsigned i = 0; i < audience->link_count; i++)
        if (audience->links[i]->fd >= 0)
            watched[count++] = (struct pollfd){.fd = audience->links[i]->fd, .events = POLLIN};
    return count;
}

bool weirlog_audience_is_present(const struct weirlog_audience *audience)
{
    struct pollfd watched[WEIRLOG_MAX_READERS];

    return weirlog_audience_watch(audience, watched) > 0;
}

bool weirlog_audience_is_behind(const struct weirlog_audience *audience, const uint64_t *goals,
                                unsigned count)
{
    for (unsigned i = 0; i < audience->link_count; i++)
        for (unsigned ring = 0; ring < count && audience->links[i]->fd >= 0; ring++)
            if (audience->links[i]->progress[ring].taken.sequence < goals[ring])
                return true;
    return false;
}

bool weirlog_audience_is_settled(const struct weirlog_audience *audience)
{
    const struct weirlog_rings *rings = &audience->rings;

    for (unsigned i = 0; i < audience->link_count; i++) {
        const struct weirlog_link *link = audience->links[i];

        if (link->fd < 0 || link->untold > 0)
            return false;
        for (unsigned ring = 0; ring < rings->count; ring++)
            if (link->progress[ring].taken.sequence < weirlog_ring_end(rings->items[ring]).sequence)
                return false;
    }
    return !has_unread(rings);
}

bool weirlog_audience_needs(const struct weirlog_audience *audience,
                            const struct weirlog_ring *ring)
{
    for (unsigned i = 0; i < audience->link_count; i++)
        if (audience->links[i]->fd >= 0 &&
            weirlog_ring_is_full(ring, &audience->links[i]->progress[ring->index].taken))
            return true;
    return false;
}

void weirlog_audience_count_refused(struct weirlog_audience *audience)
{
    audience->lost++;
    audience->untold += audience->link_count == 0;
    for (unsigned i = 0; i < audience->link_count; i++)
        audience->links[i]->untold++;
}

uint64_t weirlog_audience_lost(const struct weirlog_audience *audience)
{
    const struct weirlog_rings *rings = &audience->rings;
    uint64_t lost = audience->lost;

    for (unsigned i = 0; i < audience->link_count; i++)
        lost += weirlog_link_missed(audience->links[i], rings);
    if (!weirlog_audience_is_present(audience))
        for (unsigned i = 0; i < rings->count; i++)
            lost += weirlog_ring_overwritten(rings->items[i], &rings->items[i]->unread);
    return lost;
}

void weirlog_audience_reset(struct weirlog_audience *audience)
{
    while (audience->link_count > 0)
        weirlog_link_free(audience->links[--audience->link_count]);
    while (audience->rings.count > 0)
        weirlog_ring_free(audience->rings.items[--audience->rings.count]);
    audience->list_at = audience->unread_since = 0;
    audience->lost = audience->untold = 0;
}
