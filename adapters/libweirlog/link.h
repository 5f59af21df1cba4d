/* SPDX-License-Identifier: GPL-2.0-only */
/* A writer's connection to one reader. Everything here needs the writer's lock. */
#pragma once

#include "channel.h"
#include "ring.h"

struct weirlog_rings {
    struct weirlog_ring *items[WEIRLOG_MAX_RINGS];
    unsigned count;
    bool shared;
};

struct weirlog_progress {
    struct weirlog_cursor sent; /* with shared memory: announced */
    struct weirlog_cursor taken;
};

struct weirlog_link {
    char file[WEIRLOG_FILE_SIZE];
    int fd; /* -1 while the reader is away */
    int64_t left_at, woken_at;
    uint64_t unreported;   /* lost messages that the reader has yet to hear of */
    unsigned unconfirmed;  /* batches without an ack */
    unsigned rings_passed; /* descriptors of shared memory */
    unsigned turn;         /* the ring to send from next */
    bool closing;
    struct weirlog_progress progress[WEIRLOG_MAX_RINGS];
};

/* The reader starts at the first message that no other has taken. */
struct weirlog_link *weirlog_link_new(const char *file, const struct weirlog_rings *rings);
void weirlog_link_free(struct weirlog_link *link);

void weirlog_link_attach(struct weirlog_link *link, const struct weirlog_rings *rings, int fd);

/* Closes the socket. What the reader has not confirmed is sent again if it returns. */
void weirlog_link_detach(struct weirlog_link *link, const struct weirlog_rings *rings);

/* Returns how many acks came, or a negative errno if the reader is gone. */
int weirlog_link_receive(struct weirlog_link *link, const struct weirlog_rings *rings);

/* Sends as much as goes without waiting. True if that was all. */
bool weirlog_link_send(struct weirlog_link *link, const struct weirlog_rings *rings, int64_t now);

/* Tells the reader, even behind a full socket, how many messages it will never get. */
void weirlog_link_finish(struct weirlog_link *link, const struct weirlog_rings *rings);

/* Marks in the rings what this reader has taken. */
void weirlog_link_mark_read(const struct weirlog_link *link, const struct weirlog_rings *rings);

uint64_t weirlog_link_missed(const struct weirlog_link *link, const struct weirlog_rings *rings);
