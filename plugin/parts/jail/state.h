/* SPDX-License-Identifier: GPL-2.0-only */
/* What the daemon knows of its jails. It outlives workers and reloads, and most of it is saved. */
#pragma once

#include "parts/jail/recent_lines.h"
#include "parts/jail/state_log.h"

enum weir_jail_counter {
    /* These follow enum weir_match_counter, which the worker counts. */
    WEIR_COUNT_FAILURES = WEIR_MATCH_COUNTERS,
    WEIR_COUNT_IGNORED_ADDRESSES,
    WEIR_COUNT_TOO_OLD,
    WEIR_COUNT_HOST_NAMES,
    WEIR_COUNT_BANS,
    WEIR_COUNT_DRY_BANS,
    WEIR_COUNT_ALREADY_BANNED,
    WEIR_COUNT_FAILED_BANS,
    WEIR_JAIL_COUNTERS,
};

struct weir_jail_state {
    const struct weir_jail *settings;
    struct weir_offenders offenders;
    struct weir_recent_lines *recent_lines;
    struct weir_jail_set counted_by; /* the jails in which its bans are failures */
    uint64_t counters[WEIR_JAIL_COUNTERS];
    json_t *host_names; /* the latest that reached maxretry */
    double quiet_until; /* for warnings that could come by the thousand */
};

struct weir_jails_state {
    struct weir_jails jails;
    struct weir_jail_state *items; /* one for each jail */
    json_t *positions;             /* by kind, then name */
    struct weir_state_log log;
    int64_t booted_at;         /* by the wall clock, in milliseconds; a step moves it */
    bool stepped;              /* the clock has stepped since the state log was rewritten */
    struct weir_error unsaved; /* empty while saving works */
};

/* Takes the jails over, and frees the old ones. A jail keeps what it had under the same name. */
int weir_jails_state_adopt(struct weir_jails_state *state, struct weir_jails *jails,
                           struct weir_error *error);

/* Reads jails.state. Call it after the first weir_jails_state_adopt. */
int weir_jails_state_load(struct weir_jails_state *state, const char *state_dir,
                          struct weir_error *error);
void weir_jails_state_free(struct weir_jails_state *state);

/* Unix milliseconds. If the clock has stepped, all times are first moved along with it. */
int64_t weir_jails_state_now(struct weir_jails_state *state);

/* Records how far a source has read. A NULL position forgets the name. */
void weir_jails_state_position(struct weir_jails_state *state, const char *kind, const char *name,
                               const char *position);

/* Stores what was added to the state log. A failure is logged, and the jails go on. */
void weir_jails_state_commit(struct weir_jails_state *state);

/* Notes that the logs are being read. */
void weir_jails_state_touch(struct weir_jails_state *state);

/* Now and then: forgets what has expired, and rewrites a state log that is large or failed. */
void weir_jails_state_tidy(struct weir_jails_state *state);

static inline uint32_t weir_seconds(int64_t milliseconds)
{
    return WEIR_MIN(milliseconds / 1000, (int64_t)WEIR_NEVER - 1);
}
