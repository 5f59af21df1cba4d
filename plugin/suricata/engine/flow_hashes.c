// SPDX-License-Identifier: GPL-2.0-only
#include "suricata/engine/flow_hashes.h"

#include <pthread.h>

#define BUCKETS 8192

static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static uint32_t users[BUCKETS];
/* A bit for each count. Suricata's work on packets would push the counts out of the cache. */
static uint64_t used[BUCKETS / 64];

static void count(uint32_t bucket, int change)
{
    uint64_t *word = &used[bucket / 64], bit = 1ULL << bucket % 64;

    pthread_mutex_lock(&lock);
    users[bucket] += change;
    __atomic_store_n(word, users[bucket] ? *word | bit : *word & ~bit, __ATOMIC_RELAXED);
    pthread_mutex_unlock(&lock);
}

void weir_flow_hashes_add(uint32_t hash)
{
    count(hash % BUCKETS, 1);
}

void weir_flow_hashes_remove(uint32_t hash)
{
    count(hash % BUCKETS, -1);
}

bool weir_flow_hashes_may_have(uint32_t hash)
{
    return __atomic_load_n(&used[hash % BUCKETS / 64], __ATOMIC_RELAXED) >> hash % 64 & 1;
}
