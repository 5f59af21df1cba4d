/* SPDX-License-Identifier: GPL-2.0-only */
/* Counts failures, and bans. A round is all that the worker had reported when the daemon looked. */
#pragma once

#include "parts/jail/postponed.h"
#include "parts/jail/state.h"

/* Of an offender, within a round. */
enum weir_mark {
    WEIR_MARK_CHANGED = 1,
    WEIR_MARK_AT_MAXRETRY = 2,
    WEIR_MARK_LISTED = 4,
};

/* An address that has reached maxretry. */
struct weir_pending_ban {
    struct weir_jail_state *jail;
    struct weir_offender before; /* to go back to, if it is not banned after all */
    int64_t length;              /* in milliseconds, or WEIR_FOREVER */
    uint32_t failures;
    bool refused;
    char reason[WEIR_MAX_EXCERPT + 1];
};

struct weir_change {
    uint8_t jail;
    struct weir_prefix prefix;
};

struct weir_failure_counter {
    struct weir_jails_state state;
    struct weir_bans *bans; /* NULL if every jail is a dry run */
    struct weir_eve *eve;
    struct weir_postponed records;
    struct weir_prefix_set own, guarded; /* guarded also has the gateways and resolvers */
    int64_t now, own_found_at;           /* in milliseconds */
    uint32_t asked, asked_in;            /* queries of the ban store, and in which second */
    bool lifts_read;                     /* in this round */
    bool has_banned;                     /* the same */
    /* While another process has the bans' lock, the round stays open and this timer ends it. */
    sd_event_source *retry;
    double waiting_since; /* monotonic, or 0 */
    struct weir_error waiting_for;
    WEIR_VECTOR(struct weir_pending_ban) pending_bans;
    WEIR_VECTOR(struct weir_change) changes;
};

void weir_failure_counter_begin(struct weir_failure_counter *counter);

/* A failure or a host name. False if the record is one that no worker of ours would send. */
bool weir_failure_counter_add(struct weir_failure_counter *counter,
                              const struct weir_report_record *record, const char *text);

/* Bans, and then saves. A kill between the two has the lines read again, and the bans found.
 * While bans wait for the lock, nothing is saved. */
void weir_failure_counter_end(struct weir_failure_counter *counter);
void weir_failure_counter_free(struct weir_failure_counter *counter);

/* Clears the records of addresses whose bans were lifted. The caller commits the state. */
void weir_clear_unbanned(struct weir_failure_counter *counter);

/* These two are in pending_ban.c. */

/* For an offender at maxretry, whose failures it takes. */
void weir_pending_ban_add(struct weir_failure_counter *counter, struct weir_jail_state *jail,
                          struct weir_offender *offender, uint32_t failures, const char *reason);

/* Leaves them in place if the lock is taken, unless too much is waiting. */
void weir_pending_bans_apply(struct weir_failure_counter *counter);
