// SPDX-License-Identifier: GPL-2.0-only
#include "suricata/engine/model.h"

#include "suricata/engine/session.h"
#include "suricata/engine/tls.h"
#include "suricata/offload/channels.h"

struct weir_guess weir_model_guess(const struct weir_streams *streams)
{
    struct weir_guess guess = {0};

    for (int side = 0; streams->of[0] && side < 2; side++) {
        const TcpStream *stream = streams->of[side];

        guess.state.half[side] = (struct weir_half){.next_seq = stream->next_seq,
                                                    .last_ack = stream->last_ack,
                                                    .window = stream->window,
                                                    .next_win = stream->next_win,
                                                    .ts_bound = stream->last_ts,
                                                    .sack_end = weir_stream_sack_end(stream),
                                                    .base_seq = stream->base_seq};
        if (weir_tls_is_counting(streams->flow, stream))
            weir_tls_record_end(streams->flow, stream, &guess.state.half[side].record_end);
        guess.tcp_flags[side] = stream->tcp_flags;
    }
    return guess;
}

struct weir_flow_state weir_model_unchanged(const struct weir_streams *streams)
{
    struct weir_flow_state state = weir_model_guess(streams).state;

    for (int side = 0; streams->of[0] && side < 2; side++) {
        const TcpStream *stream = streams->of[side];
        struct weir_half *half = &state.half[side];

        half->ts_bound = 0;
        /* The parser must read what it cannot be moved over. A model that lags leaves it alone. */
        if (weir_tls_is_counting(streams->flow, stream) &&
            !weir_tls_record_end(streams->flow, stream, &half->record_end))
            half->next_seq--;
    }
    return state;
}

static bool agrees_whole(const struct weir_streams *streams, const struct weir_slot *slot,
                         const struct weir_flow_state *model)
{
    uint32_t end;

    if (!streams->of[0])
        return true;
    if (!weir_session_agrees(streams->flow->protoctx, streams->of, model))
        return false;
    for (int side = 0; side < 2; side++) {
        if ((slot->flow->config[side].flags & WEIR_CONFIG_RECORDS) &&
            (!weir_tls_record_end(streams->flow, streams->of[side], &end) ||
             end != model->half[side].record_end))
            return false;
    }
    return true;
}

bool weir_model_agrees(const struct weir_streams *streams, struct weir_slot *slot, int channel,
                       const struct weir_snapshot *snapshot)
{
    if (!slot->flow->split)
        return agrees_whole(streams, slot, &snapshot->state);

    struct weir_flow_state real = weir_model_unchanged(streams);
    bool agrees[2];

    for (int side = 0; side < 2; side++) {
        struct weir_flow_state model = real;

        weir_channels_copy_sender(&model, &snapshot->state, side);
        /* The kernel skips no packet of a split flow on the strength of this. */
        model.half[side].ts_kept = 0;
        agrees[side] = agrees_whole(streams, slot, &model);
    }
    return weir_channels_confirm(slot, channel, snapshot, agrees);
}

void weir_model_widen(const struct weir_streams *streams, const struct weir_slot *slot,
                      const struct weir_snapshot *snapshot)
{
    if (!streams->of[0] || slot->channels[0].agreed != snapshot->epoch ||
        slot->channels[1].agreed != snapshot->epoch)
        return;
    for (int side = 0; side < 2; side++) {
        TcpStream *stream = streams->of[side];

        if (weir_leq(stream->next_win, snapshot->state.half[side].next_win))
            stream->next_win = snapshot->state.half[side].next_win;
    }
}
