/* SPDX-License-Identifier: GPL-2.0-only */
/* The fleet's data in Redis: a hash with the latest record of each ban, a sorted set of when each
 * may go, and a stream of changes. docs/internals/formats.md has the format. */
#pragma once

#include "parts/fleet/fleet.h"
#include "parts/fleet/redis.h"

#define WEIR_HUB_KEY_SIZE (WEIR_JAIL_SIZE + 16)
#define WEIR_HUB_ID_SIZE 48
#define WEIR_HUB_BLOCK_MS 5000

/* From 0 to 1. */
static inline double weir_chance(void)
{
    return arc4random() / (double)UINT32_MAX;
}

struct weir_hub {
    struct weir_fleet *fleet;
    struct weir_redis commands, reader;
    char records[WEIR_HUB_KEY_SIZE], ends[WEIR_HUB_KEY_SIZE], stream[WEIR_HUB_KEY_SIZE];
    /* Every change up to this entry has been merged. Empty until this node has caught up. */
    char cursor[WEIR_HUB_ID_SIZE];
    char epoch[WEIR_HUB_ID_SIZE];   /* is new whenever Redis has lost the hash */
    char awaited[WEIR_HUB_ID_SIZE]; /* the cursor, if it was behind at the last beat */
    double clock_offset;            /* of Redis, from the monotonic clock */
    /* As they were at the last catch-up. What was taken or refused since depends on them. */
    int64_t first_skew;
    uint64_t first_allowed;
    double asked_at, relay_at;
    double write_at; /* no write is tried before this */
};

void weir_hub_init(struct weir_hub *hub, struct weir_fleet *fleet);

/* Fails with ESTALE, and makes the next join catch up. */
int weir_hub_lose_track(struct weir_hub *hub, const char *why, struct weir_error *error);

/* Opens the connection for commands, in place of any that there is. */
int weir_hub_connect(struct weir_hub *hub, struct weir_error *error);

/* Connects, catches up if it must, and begins to wait for changes. */
int weir_hub_join(struct weir_hub *hub, struct weir_error *error);
void weir_hub_leave(struct weir_hub *hub);

/* Reads Redis's clock, and checks that nothing was missed. */
int weir_hub_beat(struct weir_hub *hub, struct weir_error *error);

/* Merges the changes that have arrived on the reader, and asks for more. */
int weir_hub_receive(struct weir_hub *hub, struct weir_error *error);

/* How far Redis's clock is ahead of this host's, in milliseconds. */
int64_t weir_hub_skew(const struct weir_hub *hub);

/* If the last write failed, holds the next back, so that this node gets to read in between. */
void weir_hub_defer_retry(struct weir_hub *hub);

/* publish.c */

/* Sends a batch of what Redis lacks, and returns how many it dealt with. A write that Redis refuses
 * is no failure: it is noted in the report, and tried again later. */
int weir_hub_publish(struct weir_hub *hub, struct weir_error *error);
