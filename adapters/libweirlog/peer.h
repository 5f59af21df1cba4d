/* SPDX-License-Identifier: GPL-2.0-only */
/* A reader's connection from one writer. Neither its packets nor its shared memory are trusted. */
#pragma once

#include "channel.h"
#include "wire.h"

#include <sys/queue.h>

/* The reader's private copy of one batch of records, and the losses reported with it. */
struct weirlog_batch_buffer {
    uint64_t lost;
    unsigned ring_count; /* mapped, of all peers */
    size_t size;
    char records[WEIRLOG_BLOCK_ROOM];
};

struct weirlog_view {
    const struct weirlog_memory *memory;
    unsigned block_count;
    struct weirlog_cursor cursor;
    uint64_t confirmed; /* the sequence in the last ack */
    bool due;           /* not read to its end since the last packet */
};

struct weirlog_peer {
    LIST_ENTRY(weirlog_peer) all;
    STAILQ_ENTRY(weirlog_peer) waiting;
    int fd;
    struct ucred credentials;
    bool queued, readable, ended;
    struct weirlog_view *views;
    unsigned view_count, due_count, turn;
};

/*
 * Takes at most one batch, and confirms it. Fails with EPIPE once a writer that has left is read to
 * its end, with EPROTO if it breaks the format, and otherwise for lack of room.
 */
int weirlog_peer_take(struct weirlog_peer *peer, struct weirlog_batch_buffer *buffer);

void weirlog_peer_free(struct weirlog_peer *peer, struct weirlog_batch_buffer *buffer);
