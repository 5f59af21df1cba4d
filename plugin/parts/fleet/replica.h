/* SPDX-License-Identifier: GPL-2.0-only */
/* Replicates the registry through Redis, which holds a hash with the latest record of each ban, a
 * sorted set of when each record may be deleted, and a stream of changes. */
#pragma once

#include "parts/fleet/fleet.h"
#include "parts/fleet/redis.h"

#define WEIR_REPLICA_KEY_SIZE (WEIR_JAIL_SIZE + 16)
#define WEIR_REPLICA_ID_SIZE 48
#define WEIR_REPLICA_BLOCK_MS 5000

/* From 0 to 1. */
static inline double weir_random_fraction(void)
{
    return arc4random() / (double)UINT32_MAX;
}

struct weir_replica {
    struct weir_fleet *fleet;
    struct weir_redis commands, reader;
    char records[WEIR_REPLICA_KEY_SIZE], ends[WEIR_REPLICA_KEY_SIZE], stream[WEIR_REPLICA_KEY_SIZE];
    /* Every change up to this entry has been merged. Empty until this node has caught up. */
    char cursor[WEIR_REPLICA_ID_SIZE];
    char epoch[WEIR_REPLICA_ID_SIZE];   /* is new whenever Redis has lost the hash */
    char awaited[WEIR_REPLICA_ID_SIZE]; /* the cursor, if it was behind at the last heartbeat */
    double clock_offset;                /* of Redis, from the monotonic clock */
    /* As they were at the last catch-up. What was taken or refused since depends on them. */
    int64_t first_skew;
    uint64_t first_allowed;
    double asked_at, relay_at;
    double write_at; /* no write is tried before this */
};

/* subscribe.c */

void weir_replica_init(struct weir_replica *replica, struct weir_fleet *fleet);

/* Fails with ESTALE, and makes the next join catch up. */
int weir_replica_force_catch_up(struct weir_replica *replica, const char *why,
                                struct weir_error *error);

/* Opens the connection for commands, in place of any that there is. */
int weir_replica_connect(struct weir_replica *replica, struct weir_error *error);

/* Connects, catches up if it must, and begins to wait for changes. */
int weir_replica_join(struct weir_replica *replica, struct weir_error *error);
void weir_replica_leave(struct weir_replica *replica);

/* Reads Redis's clock, and checks that nothing was missed. */
int weir_replica_heartbeat(struct weir_replica *replica, struct weir_error *error);

/* Merges the changes that have arrived on the reader, and asks for more. */
int weir_replica_receive(struct weir_replica *replica, struct weir_error *error);

/* How far Redis's clock is ahead of this host's, in milliseconds. */
int64_t weir_replica_skew(const struct weir_replica *replica);

/* If the last write failed, holds the next back, so that this node gets to read in between. */
void weir_replica_defer_retry(struct weir_replica *replica);

/* publish.c */

/* Sends a batch of what Redis lacks, and returns how many it dealt with. A write that Redis refuses
 * is no failure: it is noted in the report, and tried again later. */
int weir_replica_publish(struct weir_replica *replica, struct weir_error *error);
