/* SPDX-License-Identifier: GPL-2.0-only */
/* Header prediction: a short cut through follow() for the next packet of an armed flow.
 * tests/offload/c/test_predict.c holds it to the result of follow(). */
#pragma once

#include "bpf/offload/follow.bpf.h"

/* True if a packet with these headers would change nothing but the flow's counts and session. */
static __always_inline bool is_steady(const struct weir_work *work, const struct weir_flow *flow,
                                      const struct weir_control *control, __u32 config_id,
                                      __u64 side, __u64 now)
{
    const struct weir_frame *frame = &work->frame;
    const struct weir_channel *channel = &flow->channels[0];

    return !flow->split && !flow->config[0].limits && !work->outer.entered &&
           WEIR_READ(channel->missed) == channel->seen_missed &&
           !has_changed(flow, control, config_id, WEIR_READ(control->unparsed), now) &&
           came_by(frame, flow->link[side]) && !has_new_flags(frame, flow, side) &&
           WEIR_READ(flow->armed[side]) == flow->epoch && !needs_heartbeat(channel, now) &&
           !weir_channel_is_full(flow, channel);
}

/* For a packet whose verdict is PLAIN, which is thus no ICMP error. If it returns false it has
 * changed nothing, and follow() must decide. */
static __always_inline bool skip_as_predicted(struct weir_work *work, struct weir_flow *flow,
                                              const struct weir_control *control, __u32 config_id,
                                              __u64 now)
{
    const struct weir_frame *frame = &work->frame;
    __u64 side = bounded(frame->side, 1);
    const struct weir_direction_config *config = &flow->config[side];
    struct weir_half *own = &flow->state.half[side];

    if (rarely(!is_steady(work, flow, control, config_id, side, now)))
        return false;
    if (config->flags & WEIR_CONFIG_SESSION) {
        struct weir_half *peer = &flow->state.half[bounded(side ^ 1, 1)];

        if (rarely(!in_session(frame, config, own, peer) || has_other_records(work, config, own) ||
                   in_recovery(frame, peer)))
            return false;
        advance_base(config, own, frame->seq + frame->payload_len);
        advance_session(frame, config, own, peer, false, false);
        if (config->flags & WEIR_CONFIG_RECORDS)
            own->record_end = next_record(work);
    }
    flow->seen_at = now;
    work->settled = true;
    note_skip(frame, flow, own, &flow->channels[0], now);
    count_skip(work, config);
    return true;
}
