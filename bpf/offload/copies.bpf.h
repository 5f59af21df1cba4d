/* SPDX-License-Identifier: GPL-2.0-only */
/* What a SPAN port adds to a flow: packets that come by several links, and copies that come after
 * later packets. These are global functions, which the usual packet never calls. */
#pragma once

#include "bpf/offload/sack.bpf.h"

/* A number that is further behind belongs to another session, or shows that the model is wrong. */
#define RECENT_BYTES (16U << 20)

static __always_inline bool came_by(const struct weir_frame *frame, const __u64 *link)
{
    return link[0] == frame->link[0] && link[1] == frame->link[1] && link[2] == frame->link[2];
}

/* Flow records hold each TTL and MAC address that Suricata saw. For a link other than the side's
 * latest: true if it is new, and then it becomes the latest. */
__noinline int weir_note_link(const struct weir_frame *frame, struct weir_flow *flow)
{
    if (!frame || !flow)
        return true;

    __u64 side = bounded(frame->side, 1);

    for (int i = 0; i < WEIR_EARLIER_LINKS; i++) {
        if (came_by(frame, flow->earlier_links[side][i]))
            return false;
    }
    for (int i = WEIR_EARLIER_LINKS - 1; i > 0; i--)
        __builtin_memcpy(flow->earlier_links[side][i], flow->earlier_links[side][i - 1],
                         sizeof(frame->link));
    __builtin_memcpy(flow->earlier_links[side][0], flow->link[side], sizeof(frame->link));
    __builtin_memcpy(flow->link[side], frame->link, sizeof(frame->link));
    return true;
}

static __always_inline bool has_valid_timestamp(const struct weir_frame *frame,
                                                const struct weir_half *own, __u32 slack)
{
    return !frame->tsval == !own->ts_bound && weir_leq(own->ts_bound - slack, frame->tsval);
}

/* Suricata ignores such a segment before it looks at its window or timestamp. */
static __always_inline bool is_outdated_ack(const struct weir_frame *frame,
                                            const struct weir_half *own,
                                            const struct weir_half *peer)
{
    return !frame->payload_len && frame->seq == own->next_seq &&
           !weir_leq(peer->last_ack, frame->ack);
}

/* True for a segment that brings neither new data nor a new acknowledgement, and that Suricata
 * accepts without remark. Data that was acknowledged already raises an event. */
__noinline int weir_is_late_copy(const struct weir_frame *frame,
                                 const struct weir_direction_config *config,
                                 const struct weir_half *own, const struct weir_half *peer)
{
    if (!frame || !config || !own || !peer)
        return false;

    __u32 ahead = own->next_seq - (frame->seq + frame->payload_len);
    __u32 ack_age = peer->last_ack - frame->ack;

    if (frame->sack || ack_age > peer->window || !weir_leq(peer->last_ack, peer->next_seq) ||
        !weir_leq(own->next_seq, own->next_win))
        return false;
    if (is_outdated_ack(frame, own, peer))
        return true;

    /* Not where the model could not tell whether Suricata keeps that timestamp. */
    bool slack =
        (config->flags & WEIR_CONFIG_LIBERAL) && (own->ts_kept || frame->seq != own->last_ack);

    /* A keep-alive starts one byte early. */
    return ahead < RECENT_BYTES && own->next_seq - frame->seq > 1 &&
           weir_leq(own->last_ack, frame->seq) && has_valid_timestamp(frame, own, slack);
}

/* A late copy still sets the window, and may be the segment whose timestamp Suricata keeps. */
__noinline int weir_take_late_copy(const struct weir_frame *frame,
                                   const struct weir_direction_config *config,
                                   struct weir_half *own, struct weir_half *peer)
{
    if (!frame || !config || !own || !peer || is_outdated_ack(frame, own, peer))
        return 0;
    peer->window = announced_window(frame, config);
    if (weir_leq(peer->next_win, peer->last_ack + peer->window))
        peer->next_win = peer->last_ack + peer->window;
    if ((config->flags & WEIR_CONFIG_RFC7323) && frame->seq == own->last_ack &&
        frame->ack == peer->last_ack && weir_leq(own->ts_bound, frame->tsval))
        own->ts_bound = own->ts_kept = frame->tsval;
    return 0;
}
