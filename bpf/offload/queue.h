/* SPDX-License-Identifier: GPL-2.0-only */
/* The contract for an NFQUEUE. A packet whose message the filter discards stays in the queue: it
 * is parked, until the plugin gives its verdict. The kernel numbers a queue's packets, and runs
 * the filter on one at a time. */
#pragma once

#include "bpf/base.h"

#define WEIR_QUEUE_RING 32768

enum weir_queued_kind {
    WEIR_QUEUED_PASSED,   /* to Suricata */
    WEIR_QUEUED_FOLLOWED, /* the same, and packets of its flow may be parked behind it */
    WEIR_QUEUED_PARKED,
    WEIR_QUEUED_REPEATED, /* it has Suricata's repeat mark, so Suricata accepts it unread */
};

struct weir_queued {
    __u32 id;
    __u32 kind;
    __u64 flow; /* the hash of its key, whole: flows that share it could be reordered */
    __u32 mark;
    __u32 padding;
};

struct weir_queue {
    /* Written by the plugin. */
    __u32 repeats; /* nfq.mode is repeat */
    __u32 repeat_mark;
    __u32 repeat_mask;
    __u32 done;   /* the entries up to this id may be overwritten */
    __u32 asleep; /* the kernel clears this, and wakes the plugin */

    /* Written by the kernel. */
    __u32 newest;
    __u32 parked; /* how many so far; wraps */
    __u32 padding;
    struct weir_queued ring[WEIR_QUEUE_RING]; /* by id; an id that found it full has no entry */
};
