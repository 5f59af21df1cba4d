// SPDX-License-Identifier: GPL-2.0-only
#include "peer.h"

#include <errno.h>
#include <fcntl.h>
#include <linux/magic.h>
#include <stdlib.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <sys/vfs.h>
#include <unistd.h>

/* A quarter of the mappings that a process may have by default. */
#define MAX_MAPPED_RINGS 16384

static size_t memory_size(unsigned block_count)
{
    return sizeof(struct weirlog_memory) + (size_t)block_count * WEIRLOG_BLOCK_SIZE;
}

static bool confirm(const struct weirlog_peer *peer, unsigned ring, struct weirlog_cursor cursor)
{
    struct weirlog_header ack = weirlog_header(WEIRLOG_PACKET_ACK, ring, cursor);

    return send(peer->fd, &ack, sizeof(ack), MSG_NOSIGNAL) > 0;
}

/* 0 unless reading it can never raise SIGBUS, as a file that shrinks or has huge pages can. */
static unsigned count_blocks(int fd)
{
    int seals = fcntl(fd, F_GET_SEALS);
    struct statfs system;
    struct stat status;
    off_t count;

    if (seals < 0 || !(seals & F_SEAL_SHRINK) || fstatfs(fd, &system) < 0 ||
        system.f_type != TMPFS_MAGIC || fstat(fd, &status) < 0)
        return 0;
    count = status.st_size / WEIRLOG_BLOCK_SIZE;
    if (count < WEIRLOG_MIN_BLOCKS || count > WEIRLOG_MAX_BLOCKS)
        return 0;
    return (size_t)status.st_size == memory_size(count) ? count : 0;
}

static int add_view(struct weirlog_peer *peer, struct weirlog_batch_buffer *buffer,
                    const struct weirlog_header *header, int fd)
{
    unsigned block_count = fd < 0 ? 0 : count_blocks(fd);
    struct weirlog_view *views;
    void *memory;

    if (block_count == 0 || header->ring != peer->view_count + 1 ||
        header->ring > WEIRLOG_MAX_RINGS)
        return -EPROTO;
    if (buffer->ring_count == MAX_MAPPED_RINGS)
        return -ENOBUFS;
    views = reallocarray(peer->views, header->ring, sizeof(*views));
    if (!views)
        return -ENOMEM;
    peer->views = views;
    memory = mmap(NULL, memory_size(block_count), PROT_READ, MAP_SHARED, fd, 0);
    if (memory == MAP_FAILED)
        return -ENOMEM;
    views[peer->view_count++] =
        (struct weirlog_view){memory, block_count, header->cursor, header->cursor.sequence, false};
    buffer->ring_count++;
    return 0;
}

/* Returns 1 if the ring may hold more. Each shared value is loaded once, then checked. */
static int copy_block(struct weirlog_view *view, struct weirlog_batch_buffer *buffer)
{
    struct weirlog_cursor *cursor = &view->cursor;
    uint64_t head = view->memory->head, number = cursor->position / WEIRLOG_BLOCK_SIZE;
    size_t from = cursor->position % WEIRLOG_BLOCK_SIZE, to;
    const struct weirlog_block *block;
    uint64_t first, fill;
    bool valid;

    if (number > head || head >= UINT64_MAX / WEIRLOG_BLOCK_SIZE)
        return -EPROTO;
    if (head - number >= view->block_count) {
        number = head - view->block_count + 1;
        from = 0;
    }
    block = &view->memory->blocks[number % view->block_count];
    first = block->first;
    fill = block->fill;
    to = (uint32_t)fill;
    valid = from <= to && to <= WEIRLOG_BLOCK_ROOM && (from > 0 || first >= cursor->sequence);
    if (valid)
        memcpy(buffer->records, block->records + from, to - from);
    atomic_thread_fence(memory_order_acquire);
    if (block->number != number) {
        /* Overwritten meanwhile. The next block's first sequence tells how much that was. */
        cursor->position = (number + 1) * WEIRLOG_BLOCK_SIZE;
        return 1;
    }
    if (!valid)
        return -EPROTO;
    if (from == 0) {
        buffer->lost += first - cursor->sequence;
        cursor->missed += first - cursor->sequence;
    }
    buffer->size = to - from;
    cursor->sequence = first + (fill >> 32);
    cursor->position = number * WEIRLOG_BLOCK_SIZE + (number < head ? WEIRLOG_BLOCK_SIZE : to);
    return number < head;
}

/* Gives the rings that are due a turn each, until one has records. */
static int take_from_rings(struct weirlog_peer *peer, struct weirlog_batch_buffer *buffer)
{
    for (unsigned i = 0; i < peer->view_count && buffer->size == 0; i++) {
        unsigned index = peer->turn++ % peer->view_count;
        struct weirlog_view *view = &peer->views[index];
        int more;

        if (!view->due)
            continue;
        more = copy_block(view, buffer);
        if (more < 0)
            return more;
        view->due = more;
        peer->due_count -= !more;
        if (view->confirmed != view->cursor.sequence && confirm(peer, index + 1, view->cursor))
            view->confirmed = view->cursor.sequence;
    }
    return 0;
}

/* Returns the first descriptor that came with the packet, or -1, and closes any other. */
static int passed_fd(struct msghdr *packet)
{
    struct cmsghdr *rights = CMSG_FIRSTHDR(packet);
    int fds[2] = {-1, -1};

    if (rights && rights->cmsg_level == SOL_SOCKET && rights->cmsg_type == SCM_RIGHTS)
        memcpy(fds, CMSG_DATA(rights), rights->cmsg_len - CMSG_LEN(0));
    if (fds[1] >= 0)
        close(fds[1]);
    return fds[0];
}

static int handle(struct weirlog_peer *peer, struct weirlog_batch_buffer *buffer,
                  const struct weirlog_header *header, size_t size, int fd)
{
    if (!weirlog_header_is_known(header))
        return -EPROTO;
    buffer->lost += header->lost;
    if (header->type == WEIRLOG_PACKET_RING)
        return add_view(peer, buffer, header, fd);
    /* Other types are for later versions to add. */
    if (header->type == WEIRLOG_PACKET_BATCH) {
        buffer->size = size;
        if (header->ring)
            confirm(peer, header->ring, header->cursor);
    }
    return 0;
}

static int take_from_socket(struct weirlog_peer *peer, struct weirlog_batch_buffer *buffer)
{
    _Alignas(struct cmsghdr) char control[CMSG_LEN(2 * sizeof(int))];
    struct weirlog_header header;
    struct iovec parts[] = {{&header, sizeof(header)}, {buffer->records, sizeof(buffer->records)}};
    struct msghdr packet = {.msg_iov = parts,
                            .msg_iovlen = 2,
                            .msg_control = control,
                            .msg_controllen = sizeof(control)};
    ssize_t size = recvmsg(peer->fd, &packet, MSG_CMSG_CLOEXEC);
    int result = 0, fd;

    /* A reset is reported ahead of the packets that came before it. */
    if (size < 0)
        return errno == EAGAIN || errno == ECONNRESET ? 0 : -errno;
    fd = passed_fd(&packet);
    if (size == 0)
        peer->ended = true;
    else if ((size_t)size < sizeof(header) || packet.msg_flags & MSG_TRUNC)
        result = -EPROTO;
    else if (fd < 0 && packet.msg_flags & MSG_CTRUNC)
        result = -EMFILE;
    else
        result = handle(peer, buffer, &header, size - sizeof(header), fd);
    if (fd >= 0)
        close(fd);
    for (unsigned i = 0; i < peer->view_count; i++)
        peer->views[i].due = true;
    peer->due_count = peer->view_count;
    return result;
}

int weirlog_peer_take(struct weirlog_peer *peer, struct weirlog_batch_buffer *buffer)
{
    int result = 0;

    buffer->size = 0;
    if (peer->ended && peer->due_count == 0)
        return -EPIPE;
    if (peer->readable && !peer->ended)
        result = take_from_socket(peer, buffer);
    peer->readable = false;
    return result < 0 ? result : take_from_rings(peer, buffer);
}

void weirlog_peer_free(struct weirlog_peer *peer, struct weirlog_batch_buffer *buffer)
{
    for (unsigned i = 0; i < peer->view_count; i++)
        munmap((void *)peer->views[i].memory, memory_size(peer->views[i].block_count));
    buffer->ring_count -= peer->view_count;
    close(peer->fd);
    free(peer->views);
    free(peer);
}
