/* SPDX-License-Identifier: GPL-2.0-only */
/* The readers of a channel, as one writer knows them. Everything here needs the writer's lock. */
#pragma once

#include "link.h"

#include <poll.h>
#include <sys/stat.h>

#define WEIRLOG_MAX_READERS 32

struct weirlog_audience {
    char *channel;
    struct weirlog_rings rings;
    struct weirlog_link *links[WEIRLOG_MAX_READERS];
    unsigned link_count;
    struct stat listed;   /* the directory when it was last listed */
    int64_t list_at;      /* when to list it again though it looks the same */
    int64_t redial_at;    /* from when a reader that hangs up is called again at once */
    int trouble;          /* the last reason why a reader is not connected */
    int64_t unread_since; /* when messages began to wait for a first reader, or 0 */
    uint64_t lost;        /* apart from what the links count */
    uint64_t untold;      /* of those, what the next reader should hear of */
};

/* Takes receipts, finds new readers and sends. True if nothing is left to send. */
bool weirlog_audience_serve(struct weirlog_audience *audience);

/* Fills in an entry for each reader that is connected, and returns their number. */
unsigned weirlog_audience_watch(const struct weirlog_audience *audience, struct pollfd *watched);

bool weirlog_audience_is_present(const struct weirlog_audience *audience);

/* Whether a connected reader has yet to take a message before these sequences, one for a ring. */
bool weirlog_audience_is_behind(const struct weirlog_audience *audience, const uint64_t *goals,
                                unsigned count);

/* Whether nothing will need doing until the next message. */
bool weirlog_audience_is_settled(const struct weirlog_audience *audience);

/* Whether a connected reader still needs the block that this ring would overwrite next. */
bool weirlog_audience_needs(const struct weirlog_audience *audience,
                            const struct weirlog_ring *ring);

/* Counts a message that could not be queued. */
void weirlog_audience_count_refused(struct weirlog_audience *audience);

uint64_t weirlog_audience_lost(const struct weirlog_audience *audience);

/* Drops readers, rings and counts without a word, and keeps the channel. */
void weirlog_audience_reset(struct weirlog_audience *audience);
