/* SPDX-License-Identifier: GPL-2.0-only */
/* The pinned maps that the ban program shares with user space. Any change of their layout takes a
 * new WEIR_BAN_VERSION. */
#pragma once

#include "bpf/base.h"

#define WEIR_BAN_VERSION 1
#define WEIR_BAN_FILTER_BITS 18
#define WEIR_BAN_LENGTHS 129
#define WEIR_BAN_CHAIN 32
#define WEIR_BAN_RANGES 64
#define WEIR_BAN_SCOPES 4096
#define WEIR_BAN_ALLOWED 262144

/* IPv4 is ::ffff:a.b.c.d. The bans of one prefix form a chain, numbered from 0. */
struct weir_ban_key {
    __u32 address[4];
    __u16 length;
    __u16 number;
};

struct weir_ban_entry {
    __s64 expires; /* Unix time in nanoseconds */
    __u64 drops;
    __u64 scope; /* its key in the map of scopes, or 0 for all packets */
    __u32 jail;  /* a hash, by which the count of drops is found */
    __u32 more;  /* the chain goes on */
};

/* No ban can name protocol 0, so its bit says that only what opens a connection is dropped. */
#define WEIR_BAN_INCOMING 0

struct weir_ban_scope {
    __u64 protocols[4];
    __u32 count; /* 0 for all ports */
    struct {
        __u16 first, last;
    } ranges[WEIR_BAN_RANGES];
};

struct weir_ban_allowed {
    __u32 bits; /* 32, and the prefix's length */
    __u32 ipv4;
    __u32 address[4];
};

/* The prefix lengths that one family's bans have had since the maps were made. */
struct weir_ban_lengths {
    __u64 count;
    struct weir_ban_length {
        __u64 mask[2];
        __u64 length;
    } items[WEIR_BAN_LENGTHS];
};

struct weir_ban_control {
    __u32 version;
    __u32 capacity;
    __u64 build;                        /* a hash of the program */
    __s64 token;                        /* the store's, once the maps are in sync with it */
    __s64 booted;                       /* Unix time in nanoseconds at which the boot clock began */
    __u64 inserted;                     /* prefixes, since the maps were made */
    __u64 earlier_drops;                /* by the maps that these replaced */
    struct weir_ban_lengths lengths[2]; /* IPv6, IPv4 */
    /* A Bloom filter of the prefixes, so that a packet that is not banned costs one load for each
     * length, however many bans there are. Bits are never cleared. */
    __u64 filter[1 << WEIR_BAN_FILTER_BITS];
};

WEIR_INLINE __u64 weir_ban_hash(__u64 high, __u64 low, __u64 length)
{
    __u64 hash = high * 0x9e3779b97f4a7c15 ^ (low + length);

    hash = (hash ^ hash >> 32) * 0xd6e8feb86659fd93;
    return (hash ^ hash >> 32) * 0xd6e8feb86659fd93;
}

WEIR_INLINE __u64 weir_ban_word(__u64 hash)
{
    return hash >> (64 - WEIR_BAN_FILTER_BITS);
}

WEIR_INLINE __u64 weir_ban_bits(__u64 hash)
{
    return 1ULL << (hash >> 40 & 63) | 1ULL << (hash >> 34 & 63) | 1ULL << (hash >> 28 & 63);
}
