// SPDX-License-Identifier: GPL-2.0-only
#include "ring.h"

#include <errno.h>
#include <fcntl.h>
#include <stdlib.h>
#include <sys/mman.h>
#include <unistd.h>

static size_t size_of(const struct weirlog_ring *ring)
{
    return sizeof(*ring->memory) + (size_t)ring->block_count * WEIRLOG_BLOCK_SIZE;
}

static int map(struct weirlog_ring *ring, bool shared)
{
    /* Only this mapping stays writable, so that no reader can feed another. */
    const int seals = F_SEAL_SHRINK | F_SEAL_GROW | F_SEAL_FUTURE_WRITE | F_SEAL_SEAL;
    void *memory;

    if (shared) {
        ring->fd = memfd_create("weirlog", MFD_CLOEXEC | MFD_ALLOW_SEALING);
        if (ring->fd < 0 || ftruncate(ring->fd, (off_t)size_of(ring)) < 0)
            return -errno;
    }
    memory = mmap(NULL, size_of(ring), PROT_READ | PROT_WRITE,
                  shared ? MAP_SHARED : MAP_PRIVATE | MAP_ANONYMOUS, ring->fd, 0);
    if (memory == MAP_FAILED)
        return -errno;
    ring->memory = memory;
    ring->block = ring->memory->blocks;
    return shared && fcntl(ring->fd, F_ADD_SEALS, seals) < 0 ? -errno : 0;
}

int weirlog_ring_new(struct weirlog_ring **made, unsigned block_count, bool shared)
{
    struct weirlog_ring *ring = malloc(sizeof(*ring));
    int result;

    if (!ring)
        return -ENOMEM;
    *ring = (struct weirlog_ring){.block_count = block_count, .fd = -1};
    result = map(ring, shared);
    if (result < 0)
        weirlog_ring_free(ring);
    else
        *made = ring;
    return result;
}

void weirlog_ring_free(struct weirlog_ring *ring)
{
    if (ring->memory)
        munmap(ring->memory, size_of(ring));
    if (ring->fd >= 0)
        close(ring->fd);
    free(ring);
}

static struct weirlog_block *block_at(const struct weirlog_ring *ring, uint64_t number)
{
    return &ring->memory->blocks[number % ring->block_count];
}

static struct weirlog_cursor end_of(const struct weirlog_block *block)
{
    uint64_t fill = block->fill;

    return (struct weirlog_cursor){.position = block->number * WEIRLOG_BLOCK_SIZE + (uint32_t)fill,
                                   .sequence = block->first + (fill >> 32)};
}

struct weirlog_cursor weirlog_ring_end(const struct weirlog_ring *ring)
{
    return end_of(ring->block);
}

void weirlog_ring_next_block(struct weirlog_ring *ring)
{
    uint64_t number = ring->memory->head + 1;
    struct weirlog_block *block = block_at(ring, number);

    block->number = number;
    atomic_thread_fence(memory_order_release);
    block->first = weirlog_ring_end(ring).sequence;
    block->fill = 0;
    ring->block = block;
    ring->memory->head = number;
}

bool weirlog_ring_is_full(const struct weirlog_ring *ring, const struct weirlog_cursor *cursor)
{
    uint64_t next = ring->memory->head + 1;

    return next >= ring->block_count && cursor->sequence < end_of(block_at(ring, next)).sequence;
}

static const struct weirlog_block *oldest_block(const struct weirlog_ring *ring)
{
    uint64_t next = ring->memory->head + 1;

    return block_at(ring, next < ring->block_count ? 0 : next);
}

uint64_t weirlog_ring_overwritten(const struct weirlog_ring *ring,
                                  const struct weirlog_cursor *cursor)
{
    uint64_t first = oldest_block(ring)->first;

    return first > cursor->sequence ? first - cursor->sequence : 0;
}

uint64_t weirlog_ring_catch_up(const struct weirlog_ring *ring, struct weirlog_cursor *cursor)
{
    const struct weirlog_block *oldest = oldest_block(ring);
    uint64_t missed = weirlog_ring_overwritten(ring, cursor);

    if (cursor->position < oldest->number * WEIRLOG_BLOCK_SIZE)
        cursor->position = oldest->number * WEIRLOG_BLOCK_SIZE;
    cursor->sequence += missed;
    cursor->missed += missed;
    return missed;
}

struct iovec weirlog_ring_advance(const struct weirlog_ring *ring, struct weirlog_cursor *cursor)
{
    uint64_t number = cursor->position / WEIRLOG_BLOCK_SIZE;
    size_t from = cursor->position % WEIRLOG_BLOCK_SIZE, to;
    struct weirlog_cursor end = end_of(block_at(ring, number));

    if (end.position <= cursor->position && number < ring->memory->head) {
        end = end_of(block_at(ring, ++number));
        from = 0;
    }
    to = end.position % WEIRLOG_BLOCK_SIZE;
    cursor->position = end.position;
    cursor->sequence = end.sequence;
    return (struct iovec){block_at(ring, number)->records + from, to > from ? to - from : 0};
}
