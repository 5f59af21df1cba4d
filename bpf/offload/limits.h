/* SPDX-License-Identifier: GPL-2.0-only */
/* A rule that a flow's counts or addresses keep from matching is left out of its plan. Limits tell
 * the kernel for how long that answer lasts. */
#pragma once

#include "bpf/offload/frame.h"

/* For a direction's config. Both directions have the first if either has any. */
#define WEIR_LIMIT_COUNTS 0x01
#define WEIR_LIMIT_LISTED 0x02 /* a rule looks the sender's address up in a list */
#define WEIR_LIMIT_ACTIVE 0x04 /* and another rule can put it there, or take it out */

/* What is compared with the limits, by side. All of it wraps. */
struct weir_usage {
    __u32 packets[2]; /* passed or skipped */
    __u32 bytes[2];
    __u32 hosts; /* the sum of the counters in weir_hosts that the flow depends on */
};

struct weir_limits {
    struct weir_usage
        usage; /* the highest counts, and the only sum, at which packets are skipped */
    __u32 next_seq[2];
    __u64 until;
};

/* So that counts which wrap can be compared. */
#define WEIR_HEADROOM_MAX (1U << 30)

/* Which addresses of a packet some rule writes to a dataset. */
#define WEIR_WRITES_SOURCE 0x01
#define WEIR_WRITES_TARGET 0x02

#define WEIR_HOST_COUNTERS 65536U

/* Counters that only rise, atomically. Addresses share them. */
struct weir_hosts {
    __u32 lists;                      /* changes of a whole list */
    __u32 listed[WEIR_HOST_COUNTERS]; /* times that an address entered or left a list */
    __u32 active[WEIR_HOST_COUNTERS]; /* packets on which a rule might have caused that */
};

/* By the first four bytes, which is all that an IPv4 dataset keeps of an IPv6 address. */
WEIR_INLINE __u32 weir_listed_index(__u32 address)
{
    return weir_mix(0, address) % WEIR_HOST_COUNTERS;
}
