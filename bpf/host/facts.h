/* SPDX-License-Identifier: GPL-2.0-only */
/* A profile's set of facts. The kernel and the daemon add to it at the same time, without a lock.
 */
#pragma once

#include "bpf/host/host.h"

#ifdef __bpf__
#include "bpf/host/kernel.bpf.h"
#endif

#define WEIR_HOST_PROBES 64

/* A text's hash starts from a secret seed, so that nobody can make a path that passes for another.
 */
WEIR_INLINE __u64 weir_host_mix(__u64 hash, __u64 value)
{
    hash = (hash ^ value) * 0x9e3779b97f4a7c15ULL;
    return hash ^ hash >> 32;
}

/* Never 0. */
WEIR_INLINE __u64 weir_host_fact_key(__u64 text_hash, const struct weir_host_fact *fact)
{
    __u64 rest = fact->kind | fact->peer << 8 | fact->udp << 16 | (__u64)fact->port << 32;

    return weir_host_mix(weir_host_mix(text_hash, rest), 0) | 1ULL << 63;
}

WEIR_INLINE bool weir_host_knows(const struct weir_host_facts *facts, __u64 key)
{
    for (__u32 probe = 0; probe < WEIR_HOST_PROBES; probe++) {
        __u64 found = WEIR_READ(facts->keys[(key + probe) % WEIR_HOST_FACT_KEYS]);

        if (found == key || !found)
            return found == key;
    }
    return false;
}

/* What a fact takes of the pool: its head, and its text with a NUL. */
WEIR_INLINE __u32 weir_host_fact_size(const struct weir_host_fact *fact)
{
    return __builtin_offsetof(struct weir_host_fact, text) + (fact->length + 8) / 8 * 8;
}

/* The kind is written last, as it tells readers that the entry is whole. */
WEIR_INLINE void weir_host_pool_add(struct weir_host_facts *facts,
                                    const struct weir_host_fact *fact)
{
    __u64 at = __sync_fetch_and_add(&facts->used, weir_host_fact_size(fact));
    __u64 length = fact->length;
    struct weir_host_fact *entry;

    __asm__ volatile("" : "+r"(at), "+r"(length)); /* the verifier must see these very checks */
    if (at >= WEIR_HOST_FACT_POOL || length >= WEIR_HOST_PATH)
        return;
    entry = (struct weir_host_fact *)&facts->pool[at];
#ifdef __bpf__
    bpf_probe_read_kernel(entry->text, length, fact->text);
#else
    __builtin_memcpy(entry->text, fact->text, length);
#endif
    entry->peer = fact->peer;
    entry->udp = fact->udp;
    entry->port = fact->port;
    entry->length = length;
    __sync_fetch_and_add(&facts->count, 1);
    WEIR_WRITE(entry->kind, fact->kind);
    __sync_fetch_and_add(&facts->changes, 1);
}

/* False if there is no room for it. */
WEIR_INLINE bool weir_host_learn_fact(struct weir_host_facts *facts, __u64 key,
                                      const struct weir_host_fact *fact)
{
    if (facts->count >= WEIR_HOST_FACTS || facts->used >= WEIR_HOST_FACT_POOL)
        return false;
    for (__u32 probe = 0; probe < WEIR_HOST_PROBES; probe++) {
        __u64 *place = &facts->keys[(key + probe) % WEIR_HOST_FACT_KEYS];
        __u64 found = __sync_val_compare_and_swap(place, 0, key);

        if (!found) {
            facts->high_ports[fact->kind == WEIR_HOST_LISTENS] += fact->port >= WEIR_HOST_HIGH_PORT;
            weir_host_pool_add(facts, fact);
            return true;
        }
        if (found == key)
            return true;
    }
    return false;
}

WEIR_INLINE bool weir_host_is_dropped(__u32 kind)
{
    return kind == WEIR_HOST_RUNS_WRITTEN || kind == WEIR_HOST_RUNS_MEMFD;
}
