/* SPDX-License-Identifier: GPL-2.0-only */
/* Counts the failures that the worker reports, and bans an address at maxretry. It works in rounds:
 * one round takes all reports that were waiting, and stores its bans and counts together. */
#pragma once

#include "parts/jail/postponed.h"
#include "parts/jail/state.h"

/* Flags in weir_offender.marks, which last for one round. */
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
    struct weir_prefix source; /* the address that failed last */
    char reason[WEIR_MAX_EXCERPT + 1];
};

/* A ban that is yet to count as a failure in other jails. */
struct weir_made_ban {
    const struct weir_jail_state *jail;
    struct weir_prefix source;
    int64_t length;
};

struct weir_changed_offender {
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
    uint32_t queries, queries_second;    /* queries of the ban store, and in which second */
    bool unbans_read;                    /* the store's unbans were read in this round */
    bool has_banned;                     /* in this round */
    /* While another process has the bans' lock, the round stays open and this timer ends it. */
    sd_event_source *retry;
    double waiting_since; /* monotonic, or 0 */
    struct weir_error waiting_for;
    WEIR_VECTOR(struct weir_pending_ban) pending_bans;
    WEIR_VECTOR(struct weir_made_ban) made_bans;
    WEIR_VECTOR(struct weir_changed_offender) changes;
};

void weir_failure_counter_begin(struct weir_failure_counter *counter);

/* Counts a failure of an address or a host name. False if the record is malformed. */
bool weir_failure_counter_add(struct weir_failure_counter *counter,
                              const struct weir_report_record *record, const char *text);

/* Applies the pending bans, and then saves the state. After a crash between the two, the lines are
 * read again and the bans already exist. Nothing is saved while bans wait for the lock. */
void weir_failure_counter_end(struct weir_failure_counter *counter);
void weir_failure_counter_free(struct weir_failure_counter *counter);

/* Clears the records of addresses whose bans were lifted. The caller commits the state. */
void weir_clear_unbanned(struct weir_failure_counter *counter);

/* Queues a ban for an offender at maxretry, and resets its failures. */
void weir_pending_ban_add(struct weir_failure_counter *counter, struct weir_jail_state *jail,
                          struct weir_offender *offender, uint32_t failures,
                          const struct weir_prefix *source, const char *reason);

/* Stores the pending bans. If the lock is taken they stay pending, unless too many wait. */
void weir_pending_bans_apply(struct weir_failure_counter *counter);
