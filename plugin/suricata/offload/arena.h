/* SPDX-License-Identifier: GPL-2.0-only */
/* Allocates from the arena, the map that holds the compiled rules. It is only freed as a whole. */
#pragma once

#include "bpf/offload/scan.h"
#include "core/util.h"

#include <string.h>

#define WEIR_ARENA_ALIGN 16U

struct weir_space {
    struct weir_arena *arena;
    uint32_t used;
    bool full; /* some request was refused */
};

static inline void *weir_space_at(const struct weir_space *space, uint32_t offset)
{
    return space->arena->bytes + offset;
}

/* Returns the offset of size zero bytes, or 0. */
static inline uint32_t weir_space_take(struct weir_space *space, size_t size)
{
    uint32_t offset = (space->used + WEIR_ARENA_ALIGN) & ~(WEIR_ARENA_ALIGN - 1);

    if (offset + size > WEIR_ARENA_SIZE) {
        space->full = true;
        return 0;
    }
    memset(weir_space_at(space, offset), 0, size);
    space->used = offset + size - 1;
    return offset;
}
