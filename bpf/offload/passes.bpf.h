/* SPDX-License-Identifier: GPL-2.0-only */
/* Counts why a followed flow's packets are passed. No decision depends on it. */
#pragma once

#include "bpf/offload/channels.bpf.h"
#include "bpf/offload/sack.bpf.h"

static __always_inline bool is_kept_data(const struct weir_frame *frame,
                                         const struct weir_direction_config *config)
{
    return frame->payload_len && !(config->flags & WEIR_CONFIG_DATA);
}

static __always_inline bool shows_loss(const struct weir_frame *frame, const struct weir_flow *flow,
                                       __u64 side)
{
    const struct weir_half *peer = &flow->state.half[bounded(side ^ 1, 1)];
    __u32 expected = flow->state.half[side].next_seq;

    if (!(flow->config[side].flags & WEIR_CONFIG_SESSION) || frame->quoted)
        return false;
    if (in_recovery(frame, peer))
        return true;
    /* Until the flow was armed, a gap only shows that the kernel started behind it. */
    return frame->payload_len && frame->seq != expected &&
           (flow->armed[0] | flow->armed[1] || weir_leq(frame->seq, expected));
}

/* Call before the packet changes the flow. A global function, to spare the verifier its paths. */
__noinline int weir_count_pass(const struct weir_work *work, struct weir_flow *flow, int held)
{
    if (!work || !flow)
        return 0;

    struct weir_passes *passes = &flow->passes;
    __u64 side = bounded(work->frame.side, 1);
    bool armed = flow->armed[side] == flow->epoch;
    __u32 why = WEIR_PASS_OTHER;

    if (is_kept_data(&work->frame, &flow->config[side]))
        why = WEIR_PASS_STATE;
    else if (work->hit)
        why = WEIR_PASS_HIT;
    else if (shows_loss(&work->frame, flow, side))
        why = WEIR_PASS_LOSS;
    else if (!armed || weir_channel_is_full(flow, channel_of(flow, &work->frame)))
        why = passes->waits_for;
    if (why == WEIR_PASS_HIT && work->hit)
        passes->rules = work->hit_rules;
    if (held || armed)
        passes->waits_for = why;
    passes->count[bounded(why, WEIR_PASSES - 1)]++;
    return 0;
}
