/* SPDX-License-Identifier: GPL-2.0-only */
/* Which owner last opened a file for writing. An LRU map would take locks for each new file, so
 * this is a table of sets, each one cache line with its latest file first. */
#pragma once

#include "bpf/host/facts.h"
#include "bpf/host/maps.bpf.h"

#define WRITER_SETS 16384
#define WRITER_WAYS 8
#define OWNER_BITS 0xffffULL

_Static_assert(WEIR_HOST_PROFILES < OWNER_BITS, "an owner fits");

struct writer_set {
    __u64 files[WRITER_WAYS]; /* the identity, with the owner in its low bits */
};

struct {
    __uint(type, BPF_MAP_TYPE_ARRAY);
    __uint(map_flags, BPF_F_MMAPABLE); /* which aligns the entries with cache lines */
    __uint(max_entries, WRITER_SETS);
    __type(key, __u32);
    __type(value, struct writer_set);
} weir_writers SEC(".maps");

static __always_inline struct writer_set *writer_set_of(__u64 identity)
{
    __u32 index = identity % WRITER_SETS;

    return bpf_map_lookup_elem(&weir_writers, &index);
}

/* As slot + 1, or 0. */
__noinline int weir_writer_of(__u64 identity)
{
    const struct writer_set *set = writer_set_of(identity);

    for (int way = 0; set && way < WRITER_WAYS; way++) {
        __u64 entry = WEIR_READ(set->files[way]);

        if ((entry ^ identity) <= OWNER_BITS)
            return (int)(entry & OWNER_BITS);
    }
    return 0;
}

/* Each entry is exchanged, so that CPUs which add at the same time lose none. */
__noinline int weir_note_writer(__u64 identity, __u32 owner)
{
    struct writer_set *set = writer_set_of(identity);
    __u64 entry = (identity & ~OWNER_BITS) | owner;

    if (!set || set->files[0] == entry)
        return 0;
    for (int way = 0; way < WRITER_WAYS; way++) {
        entry = __sync_lock_test_and_set(&set->files[way], entry);
        if (!entry || (entry ^ identity) <= OWNER_BITS)
            break;
    }
    return 0;
}
