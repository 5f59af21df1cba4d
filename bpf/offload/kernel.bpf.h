/* SPDX-License-Identifier: GPL-2.0-only */
/* Helpers for the kernel side of the offload. */
#pragma once

#include <linux/bpf.h>

#include <bpf/bpf_helpers.h>

#include "bpf/offload/offload.h"

#define rarely(x) __builtin_expect(!!(x), 0)
#define usually(x) __builtin_expect(!!(x), 1)

enum verdict {
    PLAIN, /* nothing in it for Suricata */
    HIT,   /* pass it */
    HOLD,  /* pass it, and all after it until the plugin has caught up */
};

enum loop {
    AGAIN,
    STOP,
};

/* What a bpf_loop() callback gets. Loop state lives in the work area, which the verifier does
 * not track, so it checks each callback once. */
struct context {
    struct weir_work *work;
    struct weir_arena *arena;
};

/* Hides from the compiler where a value came from. */
static __always_inline __u64 opaque(__u64 value)
{
    asm volatile("" : "+r"(value));
    return value;
}

/* Masks in a way that the compiler cannot drop, since the verifier must see the bound. */
static __always_inline __u64 bounded(__u64 value, __u64 mask)
{
    return opaque(opaque(value) & mask);
}

/* Makes the compiler drop what it knows of memory. Paths that differ only in such knowledge then
 * look alike to the verifier, which need not follow each. */
static __always_inline void forget(void)
{
    asm volatile("" ::: "memory");
}

static __always_inline const void *arena_at(const struct weir_arena *arena, __u32 offset)
{
    return arena->bytes + bounded(offset, WEIR_ARENA_SIZE - 1);
}

static __always_inline const __u8 *payload_at(const struct weir_work *work, __u32 offset)
{
    return work->head + work->payload_start + bounded(offset, WEIR_PAYLOAD_MAX);
}
