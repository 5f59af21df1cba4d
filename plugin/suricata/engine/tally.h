/* SPDX-License-Identifier: GPL-2.0-only */
/* Counts all packets by interface and by what became of them. Each worker has counts of its own,
 * which are summed only when someone asks. */
#pragma once

#include "bpf/offload/offload.h"

#include <jansson.h>

/* Why a packet reached Suricata. */
enum weir_cause {
    WEIR_CAUSE_START,
    WEIR_CAUSE_PARSED,
    WEIR_CAUSE_LOSS,
    WEIR_CAUSE_RULE,
    WEIR_CAUSE_SETTING,
    WEIR_CAUSE_PAUSED,
    WEIR_CAUSE_OTHER,
    WEIR_CAUSE_AUDIT, /* it would have been skipped */
    WEIR_CAUSES,
};

/* Which rule or setting. Each says what its id is. */
enum weir_culprit_kind {
    WEIR_CULPRIT_NONE,
    WEIR_CULPRIT_RULE,           /* the sid */
    WEIR_CULPRIT_TLS_RULE,       /* the first sid that needs each TLS record */
    WEIR_CULPRIT_OVER_BUDGET,    /* 0; a scan that was cut short, by no rule in particular */
    WEIR_CULPRIT_DEPTH,          /* 0 */
    WEIR_CULPRIT_PROTOCOL_DEPTH, /* the AppProto */
    WEIR_CULPRIT_FILE_DEPTH,     /* 0 */
    WEIR_CULPRIT_ENCRYPTION,     /* the AppProto */
    WEIR_CULPRIT_FRAME_LOG,      /* 0 */
    WEIR_CULPRIT_OS_POLICY,      /* 0 */
    WEIR_CULPRIT_PCAP_LOG,       /* 0 */
    WEIR_CULPRIT_SPANNING,       /* 0 */
    WEIR_CULPRIT_MAX_FLOWS,      /* 0 */
    WEIR_CULPRIT_MEMCAP,         /* 0 */
    WEIR_CULPRIT_THIRD_VLAN,     /* 0 */
    WEIR_CULPRIT_INTERFACE,      /* its number */
};

/* One word, which stays in a register: a culprit's id, its kind, and the cause. */
typedef uint64_t weir_blame;

static inline weir_blame weir_blame_of(enum weir_cause cause, enum weir_culprit_kind kind,
                                       uint32_t id)
{
    return (uint64_t)id << 32 | kind << 8 | cause;
}

static inline enum weir_cause weir_cause_of(weir_blame blame)
{
    return blame & 0xff;
}

struct weir_traffic {
    uint64_t seen, skipped; /* in an audit, what would have been */
    uint64_t kept[WEIR_CAUSES];
};

/* One worker's counts, or NULL without memory. They outlive it, for the last counters. */
struct weir_tally *weir_tally_new(void);

/* Counts a packet. The second is for a further culprit of the same packet. */
void weir_tally_add(struct weir_tally *tally, size_t interface, weir_blame blame);
void weir_tally_add_culprit(struct weir_tally *tally, weir_blame blame);

/* Forgets the culprits, since other rules are in use from now on. */
void weir_tally_restart(void);

/* A capture file is interface 0. */
struct weir_traffic weir_traffic_on(size_t interface);
struct weir_traffic weir_traffic_in_all(void);

/* The packets since the rules were loaded, and the costliest rules and settings among them. */
json_t *weir_tally_describe(size_t most);
