/* SPDX-License-Identifier: GPL-2.0-only */
/* The readers of a channel, as one writer knows them. Everything here needs the writer's lock. */
#pragma once

#include "link.h"

#include <poll.h>
#include <sys/stat.h>

#define WEIRLOG_MAX_READERS 32

struct weirlog_reader_set {
    char *channel;
    struct weirlog_rings rings;
    struct weirlog_link *links[WEIRLOG_MAX_READERS];
    unsigned link_count;
    struct stat listed;   /* the directory when it was last listed */
    int64_t list_at;      /* when to list it again though it looks the same */
    int64_t reconnect_at; /* from when a reader that hangs up is called again at once */
    int last_error;       /* the last reason why a reader is not connected */
    int64_t unread_since; /* when messages began to wait for a first reader, or 0 */
    uint64_t lost;        /* apart from what the links count */
    uint64_t unreported;  /* of those, what the next reader should hear of */
};

/* Takes acks, finds new readers and sends. True if nothing is left to send. */
bool weirlog_reader_set_serve(struct weirlog_reader_set *readers);

/* Fills in an entry for each reader that is connected, and returns their number. */
unsigned weirlog_reader_set_watch(const struct weirlog_reader_set *readers, struct pollfd *watched);

bool weirlog_reader_set_is_present(const struct weirlog_reader_set *readers);

/* Whether a connected reader has yet to take a message before these sequences, one for a ring. */
bool weirlog_reader_set_is_behind(const struct weirlog_reader_set *readers, const uint64_t *goals,
                                  unsigned count);

/* Whether nothing will need doing until the next message. */
bool weirlog_reader_set_is_settled(const struct weirlog_reader_set *readers);

/* Whether a connected reader still needs the block that this ring would overwrite next. */
bool weirlog_reader_set_needs(const struct weirlog_reader_set *readers,
                              const struct weirlog_ring *ring);

/* Counts a message that could not be queued. */
void weirlog_reader_set_count_refused(struct weirlog_reader_set *readers);

uint64_t weirlog_reader_set_lost(const struct weirlog_reader_set *readers);

/* Drops readers, rings and counts without telling the readers, and keeps the channel. */
void weirlog_reader_set_reset(struct weirlog_reader_set *readers);
