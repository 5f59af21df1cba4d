/* SPDX-License-Identifier: GPL-2.0-only */
/* A hash table of one jail's recent failures and past bans, for a bounded number of addresses. */
#pragma once

#include "core/address.h"

#define WEIR_TIME_SLOTS 8
#define WEIR_NAME_LENGTH 255 /* marks a prefix that holds the hash of a host name */
#define WEIR_NEVER UINT32_MAX

/* The state file holds these as they are, so a change needs a new version of it. Times are Unix
 * seconds. */
struct weir_offender {
    struct weir_prefix prefix;
    uint8_t bans;
    uint8_t dry;   /* the bans were those of a dry run */
    uint8_t marks; /* enum weir_mark */
    uint32_t banned_at, banned_until;
    /* Oldest first, ended by a count of 0. */
    uint32_t times[WEIR_TIME_SLOTS];
    uint16_t counts[WEIR_TIME_SLOTS];
};

_Static_assert(sizeof(struct weir_offender) == 76, "the state file's layout");

struct weir_offenders {
    uint32_t limit, findtime;
    bool remember; /* bans that have ended, since the next ones grow */
    uint64_t evicted;

    struct weir_offender *items;
    uint32_t *next, *heads; /* chains of indexes, counted from 1 */
    uint32_t count, room, mask, hand;
    uint64_t key[3];
};

/* An entry is valid until the next get or sweep. get adds a missing entry, evicts at the limit, and
 * gives NULL only if there is no memory for a first entry. */
struct weir_offender *weir_offenders_find(const struct weir_offenders *offenders,
                                          const struct weir_prefix *prefix);
struct weir_offender *weir_offenders_get(struct weir_offenders *offenders,
                                         const struct weir_prefix *prefix, uint32_t now);

/* Drops what no longer matters, and whatever is past the limit. */
void weir_offenders_sweep(struct weir_offenders *offenders, uint32_t now);
void weir_offenders_free(struct weir_offenders *offenders);

/* Moves every time, after a step of the clock. */
void weir_offenders_shift(struct weir_offenders *offenders, int64_t seconds);

/* Adds failures, and returns how many lie within findtime of now. Once they fall in more than
 * WEIR_TIME_SLOTS seconds, the closest count as the earlier of them, so the sum is never too high.
 */
uint32_t weir_offender_fail(struct weir_offender *offender, uint32_t time, uint32_t count,
                            uint32_t now, uint32_t findtime);

/* How many of the offender's past bans make the next one longer. */
unsigned weir_offender_bans(const struct weir_offender *offender, uint32_t now);
