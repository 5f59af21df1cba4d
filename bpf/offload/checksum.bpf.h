/* SPDX-License-Identifier: GPL-2.0-only */
/* The TCP checksum. Suricata's session ignores a segment with a wrong one, so the kernel's
 * must too, or forged segments could move the kernel's copy of the session. */
#pragma once

#include "bpf/offload/kernel.bpf.h"

#define SUM_BLOCK 64

static __always_inline __u64 sum_words(const __u8 *bytes, int count)
{
    __u64 even = 0, odd = 0;

    for (int i = 0; i < count; i += 8) {
        even += WEIR_LOAD(__u32, bytes + i);
        odd += WEIR_LOAD(__u32, bytes + i + 4);
    }
    return even + odd;
}

static __always_inline void sum_stretch(struct weir_work *work, __u32 at)
{
    const __u8 *bytes = work->head + work->frame.l4 + bounded(at, WEIR_PAYLOAD_MAX);
    __u32 left = work->frame.l4_len + work->frame.payload_len - at;
    __u64 sum = 0;

#pragma clang loop unroll(disable)
    for (__u32 done = 0; done < WEIR_STRETCH && done < left; done += SUM_BLOCK)
        sum += sum_words(bytes + done, SUM_BLOCK);
    work->sum += sum;
    forget();
}

static long sum_step(__u32 index, struct context *ctx)
{
    sum_stretch(ctx->work, (index + 1) * WEIR_STRETCH);
    return AGAIN;
}

/* For a frame whose payload is loaded and that has no odd options. */
static __always_inline bool checksum_ok(struct weir_work *work)
{
    struct context ctx = {.work = work};
    const struct weir_frame *frame = &work->frame;
    __u32 size = frame->l4_len + frame->payload_len;
    __u64 *tail = (__u64 *)payload_at(work, frame->payload_len);

    for (int i = 0; i < SUM_BLOCK / 8; i++)
        WEIR_WRITE(tail[i], 0);

    work->sum = sum_words((const __u8 *)frame->key.addr, sizeof(frame->key.addr)) +
                __builtin_bswap32(WEIR_TCP + size);
    sum_stretch(work, 0);
    if (size > WEIR_STRETCH)
        bpf_loop((size - 1) / WEIR_STRETCH, sum_step, &ctx, 0);

    __u64 sum = work->sum;

    for (int folds = 0; folds < 4; folds++)
        sum = (sum & 0xffff) + (sum >> 16);
    return sum == 0xffff;
}
