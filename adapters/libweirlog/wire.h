/* SPDX-License-Identifier: GPL-2.0-only */
/* Version 1 of the wire format, as docs/internals/formats.md describes it. */
#pragma once

#include <stdatomic.h>
#include <stdbool.h>
#include <stdint.h>
#include <string.h>

#define WEIRLOG_WIRE_VERSION 1

#define WEIRLOG_BLOCK_SIZE 65536u
#define WEIRLOG_BLOCK_ROOM (WEIRLOG_BLOCK_SIZE - 64)
#define WEIRLOG_MIN_BLOCKS 4u
#define WEIRLOG_MAX_BLOCKS 4096u
#define WEIRLOG_MAX_RINGS 1024u

enum weirlog_packet_type {
    WEIRLOG_PACKET_BATCH = 1,
    WEIRLOG_PACKET_RING = 2,
    WEIRLOG_PACKET_ACK = 3,
};

/* How far one reader has come in one ring. */
struct weirlog_cursor {
    uint64_t position; /* block number * WEIRLOG_BLOCK_SIZE + offset in its records */
    uint64_t sequence; /* messages before that */
    uint64_t missed;   /* those of them that were overwritten first */
};

/* Starts every packet. In a batch, records follow: a 32-bit length, then as many bytes. */
struct weirlog_header {
    char magic[4];
    uint8_t version;
    uint8_t type;
    uint16_t ring; /* from 1 */
    uint64_t lost; /* since the last packet */
    struct weirlog_cursor cursor;
};

struct weirlog_block {
    _Atomic uint64_t number; /* changes before anything else is overwritten */
    _Atomic uint64_t first;  /* the sequence of the first record */
    _Atomic uint64_t fill;   /* records << 32 | bytes */
    char reserved[40];
    char records[WEIRLOG_BLOCK_ROOM];
};

struct weirlog_memory {
    _Atomic uint64_t head; /* the block being filled, which is at head % the number of blocks */
    char reserved[4088];
    struct weirlog_block blocks[];
};

_Static_assert(sizeof(struct weirlog_header) == 40, "the wire format is fixed");
_Static_assert(sizeof(struct weirlog_block) == WEIRLOG_BLOCK_SIZE, "the wire format is fixed");

static inline struct weirlog_header weirlog_header(enum weirlog_packet_type type, unsigned ring,
                                                   struct weirlog_cursor cursor)
{
    return (struct weirlog_header){
        {'W', 'L', 'O', 'G'}, WEIRLOG_WIRE_VERSION, type, ring, 0, cursor};
}

static inline bool weirlog_header_is_known(const struct weirlog_header *header)
{
    return memcmp(header->magic, "WLOG", 4) == 0 && header->version == WEIRLOG_WIRE_VERSION;
}
