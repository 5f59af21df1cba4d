// SPDX-License-Identifier: GPL-2.0-only
#include "suricata/offload/channels.h"

static void copy_acknowledgement(struct weir_half *to, const struct weir_half *from)
{
    to->last_ack = from->last_ack;
    to->window = from->window;
    to->next_win = from->next_win;
    to->sack_end = from->sack_end;
    to->sack = from->sack;
}

void weir_channels_copy_sender(struct weir_flow_state *to, const struct weir_flow_state *from,
                               int side)
{
    struct weir_half own = from->half[side];

    copy_acknowledgement(&own, &to->half[side]);
    to->half[side] = own;
    copy_acknowledgement(&to->half[!side], &from->half[!side]);
}

/* Only right after a side's skipped packet is its part of the model known to be true. */
static void add_skipped(const struct weir_slot *slot, const struct weir_flow_state *from, int side,
                        struct weir_flow_state *state)
{
    if (weir_leq(from->half[side].packets, slot->packets[side]))
        return;
    weir_channels_copy_sender(state, from, side);
    state->skipped_at = WEIR_MAX(state->skipped_at, from->skipped_at);
}

static void start_from_taken(const struct weir_slot *slot, struct weir_flow_state *state)
{
    for (int side = 0; side < 2; side++)
        state->half[side].packets = slot->packets[side];
}

static void add_next(const struct weir_slot *slot, int channel, struct weir_flow_state *state)
{
    struct weir_flow_state next;

    weir_slot_peek(slot, channel, &next);
    add_skipped(slot, &next, channel, state);
}

static bool is_forwarded(const struct weir_slot *slot, const struct weir_control *control,
                         int channel)
{
    uint32_t source = WEIR_READ(slot->flow->channels[channel].source);

    return source && control->ifaces[(source - 1) % WEIR_IFACES].copy_to;
}

void weir_channels_add_due(const struct weir_slot *slot, const struct weir_control *control,
                           int channel, const struct weir_sync *sync, struct weir_flow_state *state)
{
    uint32_t others_got = slot->channels[!channel].ordinal;
    struct weir_snapshot waiting;

    start_from_taken(slot, state);
    if (sync->pending)
        add_skipped(slot, &sync->state, channel, state);
    /* What the kernel forwarded came before all that Suricata has yet to get of that channel. */
    if (is_forwarded(slot, control, !channel))
        add_next(slot, !channel, state);
    else if (sync->pending && weir_leq(sync->others_before, others_got))
        add_skipped(slot, &sync->state, !channel, state);
    /* This packet has overtaken the other channel's next one, and gets what was skipped before
     * both. */
    else if (weir_slot_next_snapshot(slot, !channel, &waiting) &&
             weir_leq(waiting.ordinal, others_got + 1) &&
             !weir_leq(slot->channels[channel].ordinal, waiting.others_before))
        add_skipped(slot, &waiting.state, !channel, state);
}

void weir_channels_add_next(const struct weir_slot *slot, struct weir_flow_state *state)
{
    start_from_taken(slot, state);
    for (int channel = 0; channel < 2; channel++)
        add_next(slot, channel, state);
}

bool weir_channels_confirm(struct weir_slot *slot, int channel,
                           const struct weir_snapshot *snapshot, const bool agrees[2])
{
    struct weir_slot_channel *own = &slot->channels[channel], *other = &slot->channels[!channel];
    bool other_has_passed = !snapshot->others_before ||
                            (other->synced && weir_leq(snapshot->others_before, other->ordinal));

    own->reached = snapshot->epoch;
    if (!other_has_passed && other->reached != snapshot->epoch)
        return false;
    own->agreed = agrees[channel] ? snapshot->epoch : 0;
    if (other_has_passed && agrees[!channel])
        other->agreed = snapshot->epoch;
    return agrees[channel] && other->agreed == snapshot->epoch;
}
