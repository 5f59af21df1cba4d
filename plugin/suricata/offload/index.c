// SPDX-License-Identifier: GPL-2.0-only
#include "suricata/offload/index.h"

struct position {
    struct weir_bucket *bucket;
    uint32_t number, tag;
};

static struct position position_of(const struct weir_kernel *kernel, const struct weir_key *key)
{
    uint64_t hash = weir_key_hash(key, kernel->control->seed);
    uint32_t number = hash & kernel->control->bucket_mask;

    return (struct position){&kernel->index[number], number, hash >> 32};
}

/* Returns the place of a tag in a bucket, or -1. */
static int place_of(const struct weir_bucket *bucket, uint32_t tag)
{
    for (int i = 0; i < WEIR_BUCKET_SIZE; i++) {
        if (bucket->tags[i] == tag)
            return i;
    }
    return -1;
}

/* Sets a bucket's bit from all the buckets that share it. */
static void update_bit(struct weir_kernel *kernel, uint32_t number)
{
    uint32_t first = number % WEIR_BUCKET_BITS, tags = 0;
    __u64 *word = &kernel->control->used_buckets[first / 64], bit = 1ULL << first % 64;

    for (uint32_t at = first; !tags && at <= kernel->control->bucket_mask; at += WEIR_BUCKET_BITS) {
        for (int i = 0; i < WEIR_BUCKET_SIZE; i++)
            tags |= kernel->index[at].tags[i];
    }
    __atomic_store_n(word, tags ? *word | bit : *word & ~bit, __ATOMIC_RELEASE);
}

int weir_index_check(const struct weir_kernel *kernel, const struct weir_key *key)
{
    struct position position = position_of(kernel, key);

    if (place_of(position.bucket, position.tag) >= 0)
        return -EEXIST;
    return place_of(position.bucket, 0) < 0 ? -ENOSPC : 0;
}

void weir_index_add(struct weir_kernel *kernel, const struct weir_key *key, uint32_t slot)
{
    struct position position = position_of(kernel, key);
    int place = place_of(position.bucket, 0);

    position.bucket->slots[place] = slot;
    __atomic_store_n(&position.bucket->tags[place], position.tag, __ATOMIC_RELEASE);
    update_bit(kernel, position.number);
}

void weir_index_remove(struct weir_kernel *kernel, const struct weir_key *key)
{
    struct position position = position_of(kernel, key);

    WEIR_WRITE(position.bucket->tags[place_of(position.bucket, position.tag)], 0);
    update_bit(kernel, position.number);
}
