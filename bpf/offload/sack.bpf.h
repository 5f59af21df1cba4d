/* SPDX-License-Identifier: GPL-2.0-only */
/* Selective acknowledgements. Suricata's window ends at the highest sum so far of the ACK, the
 * announced window and the ranges that it holds. An ACK takes no more from the ranges than it
 * moves, so that sum only rises while the announced window does not shrink. The plugin then needs
 * only the last of the skipped packets. */
#pragma once

#include "bpf/offload/kernel.bpf.h"

static __always_inline __u32 announced_window(const struct weir_frame *frame,
                                              const struct weir_direction_config *config)
{
    return (__u32)frame->window << (config->peer_wscale & 15);
}

/* Tested before the global functions below, since a call is costly under some CPU mitigations. */
static __always_inline bool in_recovery(const struct weir_frame *frame,
                                        const struct weir_half *peer)
{
    return frame->sack || peer->sack_end;
}

/* Suricata ignores a block before the ACK, and one beyond the window, but may take that when it is
 * repeated. */
static __always_inline bool is_taken_whole(const struct weir_frame *frame,
                                           const struct weir_direction_config *config,
                                           const struct weir_half *peer)
{
    __u32 left = frame->blocks.left - frame->ack, right = frame->blocks.right - frame->ack;

    return left < right && right <= frame->sack_reach &&
           frame->sack_reach <= announced_window(frame, config) &&
           frame->sack_reach <= peer->next_win - frame->ack;
}

/* False if the plugin can do what Suricata would: move the ACK, and lengthen one range. */
__noinline int weir_sack_matters(const struct weir_frame *frame,
                                 const struct weir_direction_config *config,
                                 const struct weir_half *peer)
{
    if (!frame || !config || !peer || announced_window(frame, config) < peer->window)
        return true;

    const struct weir_sack *was = &peer->sack, *is = &frame->blocks;

    return frame->sack &&
           !(peer->sack_end && was->left != was->right && is_taken_whole(frame, config, peer) &&
             is->left == was->left && is->rest == was->rest && weir_leq(was->right, is->right));
}

/* Call before the packet moves the session. Only a settled packet can trust the model's window. */
__noinline int weir_note_sack(const struct weir_frame *frame,
                              const struct weir_direction_config *config, struct weir_half *peer,
                              int settled)
{
    if (!frame || !config || !peer)
        return 0;

    __u32 end = frame->ack + (frame->sack ? frame->sack_reach : 0);

    if (peer->sack_end && weir_leq(end, peer->sack_end))
        end = peer->sack_end;
    peer->sack_end = end == frame->ack ? 0 : weir_sack_end(end);
    if (frame->sack)
        peer->sack = frame->blocks;
    if (!settled || (frame->sack && !is_taken_whole(frame, config, peer)))
        peer->sack.left = peer->sack.right;
    return 0;
}
