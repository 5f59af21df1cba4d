/* SPDX-License-Identifier: GPL-2.0-only */
/*
 * One thread's messages, in a ring of blocks. The thread appends without a lock; every other
 * function here needs the writer's lock, which keeps blocks from being reused meanwhile.
 */
#pragma once

#include "wire.h"

#include <pthread.h>
#include <sys/uio.h>

struct weirlog_ring {
    struct weirlog_block *block; /* being filled */
    struct weirlog_memory *memory;
    unsigned block_count;
    unsigned index;               /* among the writer's rings */
    int fd;                       /* of shared memory, or -1 */
    struct weirlog_cursor unread; /* the first message that no reader has taken */
    bool owned;
    pthread_t owner;
};

int weirlog_ring_new(struct weirlog_ring **made, unsigned block_count, bool shared);
void weirlog_ring_free(struct weirlog_ring *ring);

/* False if the message needs the next block. */
static inline bool weirlog_ring_append(struct weirlog_ring *ring, const void *text, uint32_t length)
{
    struct weirlog_block *block = ring->block;
    uint64_t fill = atomic_load_explicit(&block->fill, memory_order_relaxed);
    uint32_t used = (uint32_t)fill, size = sizeof(length) + length;

    if (used + size > WEIRLOG_BLOCK_ROOM)
        return false;
    memcpy(block->records + used, &length, sizeof(length));
    memcpy(block->records + used + sizeof(length), text, length);
    atomic_store_explicit(&block->fill, fill + (UINT64_C(1) << 32) + size, memory_order_release);
    return true;
}

void weirlog_ring_next_block(struct weirlog_ring *ring);

/* Whether the next block would overwrite a message at or after the cursor. */
bool weirlog_ring_is_full(const struct weirlog_ring *ring, const struct weirlog_cursor *cursor);

struct weirlog_cursor weirlog_ring_end(const struct weirlog_ring *ring);

/* How many messages after the cursor are gone. */
uint64_t weirlog_ring_overwritten(const struct weirlog_ring *ring,
                                  const struct weirlog_cursor *cursor);

/* Moves the cursor past those, and returns their number. */
uint64_t weirlog_ring_catch_up(const struct weirlog_ring *ring, struct weirlog_cursor *cursor);

/* Moves a cursor that has caught up over the next records, which lie in one block. */
struct iovec weirlog_ring_advance(const struct weirlog_ring *ring, struct weirlog_cursor *cursor);
