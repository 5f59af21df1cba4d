// SPDX-License-Identifier: GPL-2.0-only
#include "suricata/engine/catch_up.h"

#include "suricata/engine/arrival.h"
#include "suricata/engine/copy_mode.h"
#include "suricata/engine/plugin.h"
#include "suricata/engine/session.h"
#include "suricata/engine/tls.h"
#include "suricata/offload/channels.h"

/* A later second would make Suricata take the flow for a dead one at flow.memcap. */
void weir_postpone_end(Flow *flow, struct followed *followed)
{
    if (followed->postponed || weir_in_audit())
        return;
    followed->postponed = true;
    followed->true_end = flow->lastts;
    weir_flow_set_end(flow, (SCTime_t){.secs = SCTIME_SECS(flow->lastts), .usecs = 999999});
}

static void restore_end(Flow *flow, struct followed *followed)
{
    if (followed->postponed)
        weir_flow_set_end(flow, followed->true_end);
    followed->postponed = false;
}

/* Brings the flow up to a state of the kernel's. */
static void catch_up(Flow *flow, struct followed *followed, const struct weir_flow_state *state)
{
    int client = followed->client_side ^ has_turned(flow, followed);
    SCTime_t end = weir_time(state->skipped_at + followed->clock_offset);
    struct weir_streams streams = streams_of(flow, followed);
    struct weir_skipped skipped;

    if (!weir_slot_has_pending(&followed->slot, state))
        return;
    weir_slot_take(&followed->slot, state, &skipped);
    weir_trial_note_skipped(&followed->trial, skipped.packets[0] + skipped.packets[1]);
    if (weir_in_audit())
        return;
    flow->todstpktcnt += skipped.packets[client];
    flow->todstbytecnt += skipped.bytes[client];
    flow->tosrcpktcnt += skipped.packets[!client];
    flow->tosrcbytecnt += skipped.bytes[!client];
    if (SCTIME_CMP_GT(end, flow->lastts))
        weir_flow_set_end(flow, end);
    if (streams.of[0]) {
        for (int side = 0; side < 2; side++)
            weir_tls_repair(flow, streams.of[side], &state->half[side], skipped.packets[side]);
        weir_session_repair(flow->protoctx, streams.of, state, end);
        for (int side = 0; side < 2; side++) {
            if (skipped.packets[side] && !weir_tls_is_counting(flow, streams.of[side]))
                weir_stream_prune(flow, streams.of[side], &state->half[side]);
        }
    }
    WEIR_COUNT_EVENT(repairs);
}

static void catch_up_channels(Flow *flow, struct followed *followed, int channel,
                              const struct weir_sync *sync)
{
    struct weir_streams streams = streams_of(flow, followed);
    struct weir_flow_state state = weir_model_unchanged(&streams);

    weir_channels_add_due(&followed->slot, weir_plugin.kernel.control, channel, sync, &state);
    catch_up(flow, followed, &state);
    if (sync->own && !weir_in_audit())
        weir_model_widen(&streams, &followed->slot, &sync->snapshot);
}

static void apply_sync(Flow *flow, struct followed *followed, int channel,
                       const struct weir_sync *sync)
{
    if (followed->slot.flow->split)
        catch_up_channels(flow, followed, channel, sync);
    else if (sync->pending)
        catch_up(flow, followed, &sync->state);
}

/* For a packet from another ring than the flow's, in which earlier ones may still wait. Its own
 * snapshot would move the session past those. The next packet in order takes it instead. */
static void sync_to_stray(Flow *flow, struct followed *followed, const Packet *packet,
                          const struct weir_frame *frame)
{
    int channel = (int)weir_channel_of(followed->slot.flow, frame);
    struct weir_sync sync;

    followed->rings.uncounted++;
    if (weir_is_rebuilt(packet) &&
        !weir_leq(WEIR_READ(followed->slot.flow->fragmented), followed->rebuilt))
        followed->rebuilt_ahead = ++followed->rebuilt;
    weir_rings_note(&followed->rings, followed->slot.flow, packet, frame);
    if (followed->inspected)
        return;
    weir_slot_look_ahead(&followed->slot, channel, &sync);
    apply_sync(flow, followed, channel, &sync);
}

/* Skipped TLS records cannot go in below a later segment, so a stray one must take them along. */
static bool is_behind_records(const struct weir_flow *slot, const struct weir_frame *frame)
{
    return !frame->quoted &&
           ((slot->config[0].flags | slot->config[1].flags) & WEIR_CONFIG_RECORDS);
}

/* False if nothing shows which skipped packets came before this one. */
static bool sync_to_packet(Flow *flow, struct followed *followed, Packet *packet,
                           const struct weir_frame *frame)
{
    struct weir_iface *iface = &weir_plugin.kernel.control->ifaces[frame->iface];
    struct weir_streams streams = streams_of(flow, followed);
    int channel = (int)weir_channel_of(followed->slot.flow, frame);
    struct weir_slot_channel before = followed->slot.channels[channel];
    bool stray = weir_rings_is_stray(&followed->rings, channel, packet, flow) &&
                 !is_behind_records(followed->slot.flow, frame);
    struct weir_sync sync;

    if (weir_captured_len(packet) > iface->max_len)
        iface->max_len = weir_captured_len(packet);
    /* The kernel did not count a packet that was in the ring before the flow had its slot. */
    if (!before.synced && weir_arrived_by(packet, followed->opened_at)) {
        /* Nor did it hold the other channel for it. */
        if (followed->slot.flow->split)
            weir_slot_suspend(&followed->slot);
        followed->rings.uncounted++;
        return false;
    }
    if (stray && (followed->inspected || !weir_slot_is_next(&followed->slot, frame))) {
        sync_to_stray(flow, followed, packet, frame);
        return true;
    }
    followed->inspected = packet;
    weir_slot_sync(&followed->slot, frame, &sync);
    if (iface->copy_to)
        weir_copy_mode_await(packet, &followed->slot, channel);
    /* Any more had their first fragment before the slot was opened. */
    if (sync.own && weir_leq(sync.snapshot.fragmented, followed->rebuilt))
        followed->rebuilt = WEIR_MAX(sync.snapshot.fragmented, followed->rebuilt_ahead);
    followed->rebuilt += weir_is_rebuilt(packet);
    if (sync.own && !weir_is_rebuilt(packet))
        followed->clock_offset = weir_arrival_learn_clock(packet, sync.snapshot.time, iface);
    /* Behind XDP, packets can wait for any time before they are stamped. */
    if (sync.wants_time && !weir_plugin.interfaces.items[frame->iface].mirror)
        weir_slot_note_time(&followed->slot, channel,
                            weir_time_before_arrival(packet, followed->clock_offset));
    weir_rings_note(&followed->rings, followed->slot.flow, packet, frame);

    int32_t gap = (int32_t)(followed->slot.channels[channel].ordinal - before.ordinal - 1);

    if (sync.own || gap)
        weir_rings_note_gap(&followed->rings, followed->slot.flow, packet, gap);
    apply_sync(flow, followed, channel, &sync);
    if (!sync.own)
        return false;

    followed->probe = sync.snapshot;
    followed->probed_side = frame->side;
    /* Only a packet's first fragment holds the flow, and its rules run at the last. */
    followed->probed = sync.snapshot.len == frame->len &&
                       weir_leq(sync.snapshot.fragmented, followed->rebuilt) &&
                       !weir_rings_lag(&followed->rings, followed->slot.flow, packet) &&
                       weir_model_agrees(&streams, &followed->slot, channel, &sync.snapshot);
    return true;
}

/* For a packet of the flow that the kernel did not take for one, such as one under MPLS. */
static void sync_to_foreign_packet(Flow *flow, struct followed *followed)
{
    struct weir_streams streams = streams_of(flow, followed);
    struct weir_flow_state state = weir_model_unchanged(&streams);

    weir_slot_suspend(&followed->slot);
    if (followed->slot.flow->split)
        weir_channels_add_next(&followed->slot, &state);
    else
        weir_slot_peek(&followed->slot, 0, &state);
    catch_up(flow, followed, &state);
}

void weir_catch_up_to_packet(Flow *flow, struct followed *followed, Packet *packet)
{
    struct weir_frame frame;
    bool known = weir_parse_packet(packet, &frame) &&
                 !memcmp(&frame.key, &followed->slot.flow->key, sizeof(frame.key));

    followed->probed = false;
    followed->audited = (struct weir_audited){0};
    restore_end(flow, followed);
    if (known && weir_in_audit())
        followed->audited = weir_audit_find_mark(&followed->slot, &frame);
    if (!known || (!followed->audited.unseen && !sync_to_packet(flow, followed, packet, &frame) &&
                   weir_is_rebuilt(packet)))
        sync_to_foreign_packet(flow, followed);
    /* The bucket remembers the postponed timeout, and would let the true one go unnoticed. */
    if (SCTIME_SECS(packet->ts) >= SCTIME_SECS(flow->lastts) + flow->timeout_policy)
        SC_ATOMIC_SET(flow->fb->next_ts, 0);
}

void weir_catch_up_to_end(Flow *flow, struct followed *followed)
{
    struct weir_flow_state state;

    weir_slot_suspend(&followed->slot);
    weir_slot_present(&followed->slot, &state);
    restore_end(flow, followed);
    catch_up(flow, followed, &state);
}
