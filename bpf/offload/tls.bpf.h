/* SPDX-License-Identifier: GPL-2.0-only */
/* Follows the record headers of an encrypted TLS flow. Suricata's parser only counts the bytes of
 * application data, so a segment that holds nothing else can be skipped. Where the kernel has lost
 * its place it guesses, and the plugin checks the guess before skipping resumes. */
#pragma once

#include "bpf/offload/kernel.bpf.h"

#define SEARCH_STEP 32
/* For false headers. Each takes up to nine, and a sender can fill a segment with them. */
#define SPARE_STEPS 32
#define EACH_BYTE(byte) (0x0101010101010101ULL * (byte))

/* Returns how far it is to the next place that may start an application record of TLS 1.2 or 1.3,
 * or SEARCH_STEP. */
static __always_inline __u32 distance_to_header(const __u8 *bytes)
{
    for (__u32 at = 0; at < SEARCH_STEP; at += 8) {
        __u64 differ = (WEIR_LOAD(__u64, bytes + at) ^ EACH_BYTE(WEIR_TLS_APPLICATION)) |
                       (WEIR_LOAD(__u64, bytes + at + 1) ^ EACH_BYTE(3)) |
                       (WEIR_LOAD(__u64, bytes + at + 2) ^ EACH_BYTE(3));

        if ((differ - EACH_BYTE(1)) & ~differ & EACH_BYTE(0x80))
            return at;
    }
    return SEARCH_STEP;
}

static long record_step(__u32 round, struct context *ctx)
{
    struct weir_work *work = ctx->work;
    __u32 at = work->records.at, len = work->frame.payload_len;

    if (at >= len)
        return STOP;

    const __u8 *header = payload_at(work, at);
    __u32 size = weir_be16(header + 3);

    work->records.found = len - at >= WEIR_TLS_HEADER && header[0] >= WEIR_TLS_FIRST_TYPE &&
                          header[0] <= WEIR_TLS_LAST_TYPE && header[1] == 3 && header[2] <= 4 &&
                          size <= WEIR_TLS_RECORD_MAX;
    work->records.plain &= work->records.found && weir_tls_is_plain(header);
    if (!work->records.found && round > len / SEARCH_STEP + SPARE_STEPS)
        return STOP;
    work->records.at +=
        work->records.found ? WEIR_TLS_HEADER + size : 1 + distance_to_header(header + 1);
    return AGAIN;
}

/* True if the segment's payload must be loaded for weir_follow_records(). */
static __always_inline bool start_records(struct weir_work *work, __u32 record_end)
{
    __u32 at = record_end - work->frame.seq;
    bool found = at <= WEIR_TLS_HEADER + WEIR_TLS_RECORD_MAX;

    work->records.read = true;
    work->records.from = record_end;
    work->records.at = found ? at : 0;
    /* A side that sends no data most likely stands between two records. */
    work->records.found = found || !work->frame.payload_len;
    work->records.plain = found;
    return work->records.at < work->frame.payload_len;
}

/* A global function, so that the verifier checks it once. */
__noinline int weir_follow_records(struct weir_work *work)
{
    struct context ctx = {.work = work};

    if (work)
        bpf_loop(WEIR_PAYLOAD_MAX + 1, record_step, &ctx, 0);
    return 0;
}

/* Where the record after this segment starts. If that is not known, a place that has gone by. */
static __always_inline __u32 next_record(const struct weir_work *work)
{
    return work->frame.seq + (work->records.found ? work->records.at : 0);
}
