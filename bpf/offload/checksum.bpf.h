/* SPDX-License-Identifier: GPL-2.0-only */
/* The TCP checksum. Suricata's session ignores a segment with a wrong one, so the kernel's
 * must too, or forged segments could move the kernel's copy of the session. */
#pragma once

#include "bpf/offload/kernel.bpf.h"

#define SUM_WORD 6
#define SUM_BLOCK 96

_Static_assert(WEIR_STRETCH % SUM_BLOCK == 0, "no block is summed twice");

/* Sums the whole blocks that hold the first len bytes, up to a stretch. BPF has no add with carry,
 * so it adds words of six bytes. Each load also has the first two bytes of the next word, and the
 * low bits of the sum tell what those added up to. */
static __always_inline __u64 sum_blocks(const __u8 *bytes, __u32 len)
{
    __u64 even = 0, odd = 0;
    __u32 done;

#pragma clang loop unroll(disable)
    for (done = 0; done < WEIR_STRETCH && done < len; done += SUM_BLOCK) {
#pragma clang loop unroll(full)
        for (int at = 0; at < SUM_BLOCK; at += 2 * SUM_WORD) {
            even += WEIR_LOAD(__u64, bytes + done + at);
            odd += WEIR_LOAD(__u64, bytes + done + at + SUM_WORD);
        }
    }

    __u64 sum = even + odd;

    return sum - ((sum - WEIR_LOAD(__u16, bytes) + WEIR_LOAD(__u16, bytes + done)) << 8 * SUM_WORD);
}

static __always_inline void sum_stretch(struct weir_work *work, __u32 at)
{
    const __u8 *bytes = work->head + work->frame.l4 + bounded(at, WEIR_PAYLOAD_MAX);

    work->sum += sum_blocks(bytes, work->frame.l4_len + work->frame.payload_len - at);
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

    work->sum = __builtin_bswap32(WEIR_TCP + size);
    for (unsigned int at = 0; at < sizeof(frame->key.addr); at += 4)
        work->sum += WEIR_LOAD(__u32, (const __u8 *)frame->key.addr + at);
    sum_stretch(work, 0);
    if (rarely(size > WEIR_STRETCH))
        bpf_loop((size - 1) / WEIR_STRETCH, sum_step, &ctx, 0);

    __u64 sum = work->sum;

    for (int folds = 0; folds < 4; folds++)
        sum = (sum & 0xffff) + (sum >> 16);
    return sum == 0xffff;
}
