/* SPDX-License-Identifier: GPL-2.0-only */
/* The ruleset of each detection engine. It is built before Suricata swaps to that engine, and
 * lives as long as any thread uses it. */
#pragma once

#include "suricata/engine/host_lists.h"

#include "suricata/offload/ruleset.h"

#include <jansson.h>

/* Suricata's QUIC parser may fail on a datagram that is shorter than this. */
#define WEIR_GQUIC_HEADER_MAX 41

struct weir_rules {
    struct weir_ruleset set;
    struct weir_host_lists lists;
    uint32_t version; /* of the engine */
    bool has_frame_rules;
    bool needs_records;   /* some rule or output must see each TLS record */
    uint32_t records_sid; /* the first such rule, or 0 */
    bool reads_spurious;  /* a rule or logger reads the event for data that was acknowledged */
    size_t unfit;         /* rules that cannot work in packet mode */
    json_t *findings;     /* for `weir explain` */
    size_t users;
};

/* A worker holds the ruleset of its engine as a keyword context with this id. */
extern int weir_rules_context_id;
void *weir_rules_acquire(void *unused);
void weir_rules_release(void *context);

/* NULL if this thread's engine has no ruleset. */
const struct weir_rules *weir_rules_of(DetectEngineThreadCtx *detector);
