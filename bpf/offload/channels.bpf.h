/* SPDX-License-Identifier: GPL-2.0-only */
/* What a flow needs whose two directions reach Suricata through two rings. */
#pragma once

#include "bpf/offload/kernel.bpf.h"

/* Counts the packets that were passed without the lock since the last call. */
static __always_inline bool count_missed(struct weir_channel *channel)
{
    __u32 missed = WEIR_READ(channel->missed) - channel->seen_missed;

    if (missed) {
        channel->seen_missed += missed;
        channel->just_missed += missed;
        channel->ordinal += missed;
        channel->unnoted = ~0ULL;
    }
    return missed;
}

static __always_inline struct weir_channel *channel_of(struct weir_flow *flow,
                                                       const struct weir_frame *frame)
{
    return &flow->channels[bounded(weir_channel_of(flow, frame), 1)];
}

/* The least that a packet of a split flow gets. A global function, to spare the verifier. */
__noinline int weir_check_channels(const struct weir_work *work, struct weir_flow *flow,
                                   const struct weir_control *control, __u64 now)
{
    if (!work || !flow || !control)
        return HOLD;

    const struct weir_frame *frame = &work->frame;
    const struct weir_iface *iface = &control->ifaces[bounded(work->iface, WEIR_IFACES - 1)];
    __u64 side = bounded(frame->side, 1), number = bounded(weir_channel_of(flow, frame), 1);
    struct weir_channel *channel = &flow->channels[number],
                        *other = &flow->channels[bounded(number ^ 1, 1)];

    if (!channel->source)
        channel->source = work->iface + 1;
    flow->scattered |= channel->source != work->iface + 1;
    if (count_missed(other) || flow->scattered)
        return HOLD;
    /* Which older timestamps Suricata takes depends on how the two rings interleave. */
    if ((flow->config[side].flags & WEIR_CONFIG_SESSION) &&
        !weir_leq(flow->state.half[side].ts_bound, frame->tsval))
        return HOLD;
    if (!iface->copy_to)
        return weir_channel_is_full(flow, other) ? HIT : PLAIN;
    /* A packet that the kernel forwards must not overtake one that Suricata still has. */
    return work->may_copy && now < WEIR_READ(iface->copy_until) &&
                   channel->ordinal == WEIR_READ(channel->done)
               ? PLAIN
               : HIT;
}

/* On a passive link, the other channel's next packet may acknowledge this skipped one or use its
 * window, and so needs a snapshot too. Inline, the plugin can take the present state instead. */
static __always_inline void owe_snapshot(const struct weir_work *work, struct weir_flow *flow,
                                         const struct weir_control *control)
{
    if (!control->ifaces[bounded(work->iface, WEIR_IFACES - 1)].copy_to)
        flow->channels[bounded(work->frame.side ^ 1, 1)].run_bytes |= 1;
}
