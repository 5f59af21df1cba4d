// SPDX-License-Identifier: GPL-2.0-only
#include "link.h"

#include <errno.h>
#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

#define SOCKET_BUFFER (1 << 20)
#define WAKE_BUFFER (128 << 10)
/* Fewer acks than fit in the reader's socket, so that it can always send one. */
#define WINDOW 64
/* A reader of shared memory repeats an ack that did not fit when it is woken again. */
#define WAKE_AGAIN (50 * WEIRLOG_MS)
/* No reader can keep the application busy with acks. */
#define ACKS_AT_ONCE 512

struct weirlog_link *weirlog_link_new(const char *file, const struct weirlog_rings *rings)
{
    struct weirlog_link *link = calloc(1, sizeof(*link));

    if (!link)
        return NULL;
    snprintf(link->file, sizeof(link->file), "%s", file);
    link->fd = -1;
    for (unsigned i = 0; i < rings->count; i++)
        link->progress[i].sent = link->progress[i].taken = rings->items[i]->unread;
    return link;
}

void weirlog_link_free(struct weirlog_link *link)
{
    if (link->fd >= 0)
        close(link->fd);
    free(link);
}

static void set_buffer(int fd, int size)
{
    (void)setsockopt(fd, SOL_SOCKET, SO_SNDBUF, &size, sizeof(size));
}

void weirlog_link_attach(struct weirlog_link *link, const struct weirlog_rings *rings, int fd)
{
    socklen_t size = sizeof(int);
    int passed;

    /* The kernel doubles what it is asked for. A quarter is kept back for the last packet. */
    set_buffer(fd, rings->shared ? WAKE_BUFFER : SOCKET_BUFFER);
    if (getsockopt(fd, SOL_SOCKET, SO_SNDBUF, &passed, &size) == 0)
        set_buffer(fd, passed / 8 * 3);
    link->fd = fd;
}

void weirlog_link_mark_read(const struct weirlog_link *link, const struct weirlog_rings *rings)
{
    for (unsigned i = 0; i < rings->count; i++) {
        const struct weirlog_cursor *taken = &link->progress[i].taken;

        if (taken->sequence > rings->items[i]->unread.sequence)
            rings->items[i]->unread = (struct weirlog_cursor){taken->position, taken->sequence, 0};
    }
}

void weirlog_link_detach(struct weirlog_link *link, const struct weirlog_rings *rings)
{
    close(link->fd);
    link->fd = -1;
    link->left_at = weirlog_now();
    link->unconfirmed = link->rings_passed = 0;
    for (unsigned i = 0; i < rings->count; i++) {
        struct weirlog_progress *progress = &link->progress[i];

        link->unreported += weirlog_ring_catch_up(rings->items[i], &progress->taken);
        progress->sent = progress->taken;
    }
    weirlog_link_mark_read(link, rings);
}

static bool take_ack(struct weirlog_link *link, const struct weirlog_rings *rings,
                     const struct weirlog_header *ack)
{
    unsigned index = ack->ring - 1u;
    struct weirlog_cursor end;

    if (!weirlog_header_is_known(ack) || ack->type != WEIRLOG_PACKET_ACK || index >= rings->count)
        return false;
    end = weirlog_ring_end(rings->items[index]);
    if (ack->cursor.position > end.position || ack->cursor.sequence > end.sequence ||
        ack->cursor.missed > ack->cursor.sequence)
        return false;
    link->progress[index].taken = ack->cursor;
    link->unconfirmed -= link->unconfirmed > 0;
    return true;
}

int weirlog_link_receive(struct weirlog_link *link, const struct weirlog_rings *rings)
{
    int count = 0;

    while (count < ACKS_AT_ONCE) {
        struct weirlog_header ack;
        ssize_t size = recv(link->fd, &ack, sizeof(ack), 0);

        if (size < 0 && errno == EAGAIN)
            break;
        /* A reset is reported ahead of the packets that came before it. */
        if (size < 0 && errno == ECONNRESET)
            continue;
        if (size != sizeof(ack) || !take_ack(link, rings, &ack))
            return size > 0 ? -EPROTO : -ECONNRESET;
        count++;
    }
    return count;
}

static bool send_packet(struct weirlog_link *link, struct weirlog_header header,
                        struct iovec records, int passed_fd)
{
    _Alignas(struct cmsghdr) char control[CMSG_SPACE(sizeof(int))] = {0};
    struct iovec parts[] = {{&header, sizeof(header)}, records};
    struct msghdr packet = {.msg_iov = parts, .msg_iovlen = 2};

    if (passed_fd >= 0) {
        struct cmsghdr *rights = (struct cmsghdr *)control;

        *rights = (struct cmsghdr){
            .cmsg_len = CMSG_LEN(sizeof(int)), .cmsg_level = SOL_SOCKET, .cmsg_type = SCM_RIGHTS};
        memcpy(CMSG_DATA(rights), &passed_fd, sizeof(int));
        packet.msg_control = control;
        packet.msg_controllen = sizeof(control);
    }
    header.lost += link->unreported;
    if (sendmsg(link->fd, &packet, MSG_NOSIGNAL) < 0)
        return false;
    link->unreported = 0;
    return true;
}

static bool send_empty_batch(struct weirlog_link *link)
{
    return send_packet(link, weirlog_header(WEIRLOG_PACKET_BATCH, 0, (struct weirlog_cursor){0}),
                       (struct iovec){0}, -1);
}

/* Returns 1 if a batch went, 0 if there is none, and -1 if it must wait. */
static int send_batch(struct weirlog_link *link, const struct weirlog_ring *ring, unsigned index)
{
    struct weirlog_header header =
        weirlog_header(WEIRLOG_PACKET_BATCH, index + 1, link->progress[index].sent);
    struct iovec records;

    header.lost = weirlog_ring_catch_up(ring, &header.cursor);
    records = weirlog_ring_advance(ring, &header.cursor);
    if (records.iov_len == 0)
        return 0;
    if ((link->unconfirmed >= WINDOW && !link->closing) || !send_packet(link, header, records, -1))
        return -1;
    link->progress[index].sent = header.cursor;
    link->unconfirmed++;
    return 1;
}

static bool send_batches(struct weirlog_link *link, const struct weirlog_rings *rings)
{
    /* The rings take turns, also from one call to the next, so that a busy one starves none. */
    bool done[WEIRLOG_MAX_RINGS] = {0};

    for (unsigned left = rings->count; left > 0; link->turn++) {
        unsigned index = link->turn % rings->count;
        const struct weirlog_ring *ring = rings->items[index];
        int result = done[index] ? 0 : send_batch(link, ring, index);

        if (result < 0)
            return false;
        /* A block that is still being filled is sent from once, or its thread would be chased. */
        if (!done[index] &&
            (result == 0 ||
             link->progress[index].sent.position / WEIRLOG_BLOCK_SIZE == ring->memory->head)) {
            done[index] = true;
            left--;
        }
    }
    return link->unreported == 0 || send_empty_batch(link);
}

static bool pass_rings(struct weirlog_link *link, const struct weirlog_rings *rings)
{
    for (; link->rings_passed < rings->count; link->rings_passed++) {
        unsigned index = link->rings_passed;
        struct weirlog_header header =
            weirlog_header(WEIRLOG_PACKET_RING, index + 1, link->progress[index].taken);

        if (!send_packet(link, header, (struct iovec){0}, rings->items[index]->fd))
            return false;
    }
    return true;
}

static void wake(struct weirlog_link *link, const struct weirlog_rings *rings, int64_t now)
{
    bool due = link->unreported > 0;

    for (unsigned i = 0; i < rings->count; i++) {
        struct weirlog_progress *progress = &link->progress[i];
        struct weirlog_cursor end = weirlog_ring_end(rings->items[i]);

        if (progress->taken.sequence < end.sequence)
            due |= progress->sent.sequence < end.sequence || now - link->woken_at > WAKE_AGAIN;
        progress->sent = end;
    }
    /* If the socket is full, what is in it wakes the reader. */
    if (due && send_empty_batch(link))
        link->woken_at = now;
}

bool weirlog_link_send(struct weirlog_link *link, const struct weirlog_rings *rings, int64_t now)
{
    if (!rings->shared)
        return send_batches(link, rings);
    if (!pass_rings(link, rings))
        return false;
    wake(link, rings, now);
    return true;
}

void weirlog_link_finish(struct weirlog_link *link, const struct weirlog_rings *rings)
{
    set_buffer(link->fd, SOCKET_BUFFER);
    if (rings->shared)
        pass_rings(link, rings);
    for (unsigned i = link->rings_passed; i < rings->count; i++) {
        struct weirlog_progress *progress = &link->progress[i];
        struct weirlog_cursor *from = rings->shared ? &progress->taken : &progress->sent;
        struct weirlog_cursor end = weirlog_ring_end(rings->items[i]);

        end.missed = from->missed + end.sequence - from->sequence;
        link->unreported += end.sequence - from->sequence;
        *from = end;
    }
    if (link->unreported > 0)
        send_empty_batch(link);
}

uint64_t weirlog_link_missed(const struct weirlog_link *link, const struct weirlog_rings *rings)
{
    uint64_t missed = 0;

    for (unsigned i = 0; i < rings->count; i++) {
        const struct weirlog_progress *progress = &link->progress[i];
        const struct weirlog_cursor *cursor = rings->shared ? &progress->taken : &progress->sent;

        missed += cursor->missed;
        if (link->fd >= 0)
            missed += weirlog_ring_overwritten(rings->items[i], cursor);
    }
    return missed;
}
