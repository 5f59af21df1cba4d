/* SPDX-License-Identifier: GPL-2.0-only */
/* Follows a flow and decides whether to skip a packet. The model here covers only packets that
 * Suricata's stream engine accepts without remark. Any other starts a new epoch, in which
 * nothing is skipped until the plugin has checked the model against the real session. */
#pragma once

#include "bpf/offload/copies.bpf.h"
#include "bpf/offload/limits.bpf.h"
#include "bpf/offload/passes.bpf.h"
#include "bpf/offload/sack.bpf.h"
#include "bpf/offload/tls.bpf.h"

/* A few microseconds. A holder that takes longer has lost its CPU. */
#define LOCK_TRIES 512
/* How far the kernel's idea of the packets' clock may be off. */
#define CLOCK_ERROR_NS 10000000
#define DEFAULT_OVERLAP_WINDOW 4096
#define LARGEST_WINDOW (1U << 30)
#define PROBE_SPACING 16

_Static_assert(WEIR_REASON_NO_HIT == 8, "the verifier needs a mask for the reason of a flow");

struct lock_context {
    struct weir_flow *flow;
    struct weir_work *work;
};

static __always_inline bool try_lock(struct weir_flow *flow)
{
    __u32 unlocked = WEIR_READ(flow->lock) & ~1U;

    return __sync_val_compare_and_swap(&flow->lock, unlocked, unlocked + 1) == unlocked;
}

static long lock_step(__u32 round, struct lock_context *ctx)
{
    ctx->work->scan.done = try_lock(ctx->flow);
    return ctx->work->scan.done ? STOP : AGAIN;
}

/* Socket filters may not use bpf_spin_lock(), and the two directions run on any two CPUs. */
static __always_inline bool lock(struct weir_work *work, struct weir_flow *flow)
{
    struct lock_context ctx = {.flow = flow, .work = work};

    if (usually(try_lock(flow)))
        return true;
    bpf_loop(LOCK_TRIES, lock_step, &ctx, 0);
    return work->scan.done;
}

/* Stores the value after all earlier writes. Only the word's owner may call it. */
static __always_inline void release(__u32 *word, __u32 value)
{
#ifdef WEIR_STORES_ARE_ORDERED
    forget();
    WEIR_WRITE(*word, value);
#else
    __sync_val_compare_and_swap(word, *word, value);
#endif
}

/* Where nothing is reassembled, Suricata takes any data in the window. One byte may be a
 * keep-alive. */
static __always_inline bool in_sequence(const struct weir_frame *frame,
                                        const struct weir_direction_config *config,
                                        const struct weir_half *own)
{
    __u32 end = frame->seq + frame->payload_len;

    if (config->flags & WEIR_CONFIG_RECORDS)
        return frame->seq == own->next_seq &&
               (!config->depth || end - config->isn <= config->depth);
    return frame->seq == own->next_seq ||
           (frame->payload_len > 1 && (config->flags & WEIR_CONFIG_DATA));
}

static __always_inline bool in_session(const struct weir_frame *frame,
                                       const struct weir_direction_config *config,
                                       const struct weir_half *own, const struct weir_half *peer)
{
    __u32 end = frame->seq + frame->payload_len;

    return in_sequence(frame, config, own) && weir_leq(own->last_ack, frame->seq) &&
           weir_leq(frame->seq, own->next_win) && weir_leq(end, own->next_win) &&
           weir_leq(peer->last_ack, frame->ack) && weir_leq(frame->ack, peer->next_seq) &&
           weir_leq(frame->ack, peer->next_win) &&
           /* One byte into a closed window is a probe, which Suricata remembers. */
           (own->window || frame->payload_len != 1) && has_valid_timestamp(frame, own, 0) &&
           /* stream_size wraps after 4 GB, which revives rules that were left out. */
           (weir_leq(end, own->next_seq) || end - config->isn >= own->next_seq - config->isn);
}

/* After a held packet this is a guess, which the plugin checks before it arms the flow. The guess
 * is that a copy or a late packet changes nothing. */
static __always_inline void advance_session(const struct weir_frame *frame,
                                            const struct weir_direction_config *config,
                                            struct weir_half *own, struct weir_half *peer,
                                            bool held, bool split)
{
    __u32 window = announced_window(frame, config);
    __u32 end = frame->seq + frame->payload_len;
    bool kept =
        config->flags & WEIR_CONFIG_RFC7323 ? frame->seq == own->last_ack : !frame->payload_len;
    bool old_data = frame->payload_len && weir_leq(end, own->next_seq);

    if (held)
        old_data &= own->next_seq - end < RECENT_BYTES && weir_leq(own->next_seq, own->next_win);
    if (!old_data)
        own->next_seq = end;
    if (held ? !old_data || !own->ts_bound || weir_leq(own->ts_bound, frame->tsval) : kept || split)
        own->ts_bound = frame->tsval;
    if (held && !(config->flags & WEIR_CONFIG_RECORDS))
        own->base_seq = own->last_ack - LARGEST_WINDOW;
    /* In a split flow the peer's part may be applied before its next packet has a snapshot. */
    if (held && !split)
        peer->ts_kept = 0;
    if (held)
        own->ts_kept = 0;
    else if (kept)
        own->ts_kept = frame->tsval;
    if (held && old_data && !weir_leq(own->last_ack, end))
        return;
    peer->last_ack = frame->ack;
    peer->window = window;
    if (held || weir_leq(peer->next_win, frame->ack + window))
        peer->next_win = frame->ack + window;
}

/* Suricata drops acknowledged bytes from a stream whenever its sender sends. Where no data is
 * skipped only the smallest window matters, so that is counted from a number which stands still. */
static __always_inline void advance_base(const struct weir_direction_config *config,
                                         struct weir_half *own, __u32 end)
{
    __u32 kept = own->window ? own->window : DEFAULT_OVERLAP_WINDOW;
    __u32 from = config->flags & WEIR_CONFIG_DATA ? own->last_ack : own->next_seq;
    __u32 base = from - (config->flags & WEIR_CONFIG_OVERLAPS ? kept : 0);

    if (!weir_leq(base, own->base_seq) || !weir_leq(own->base_seq, from))
        own->base_seq = base;
    if ((config->flags & WEIR_CONFIG_RECORDS) && weir_leq(own->base_seq + own->most_held, end))
        own->most_held = end - own->base_seq;
}

static __always_inline bool has_new_flags(const struct weir_frame *frame,
                                          const struct weir_flow *flow, __u64 side)
{
    return frame->key.proto == WEIR_TCP && (frame->flags & ~flow->tcp_flags[side]);
}

/* Flow records hold each TCP flag, TTL and MAC address that Suricata saw. */
static __always_inline bool note_new_headers(const struct weir_frame *frame, struct weir_flow *flow,
                                             __u64 side)
{
    bool new_link = !came_by(frame, flow->link[side]) && weir_note_link(frame, flow);

    if (!has_new_flags(frame, flow, side))
        return new_link;
    flow->tcp_flags[side] |= frame->flags;
    return true;
}

/* A probe is a snapshot that lets the plugin arm a direction. Probes leave one place free, so
 * that skipping can start, and are spread over both directions while the plugin lags. */
static __always_inline bool wants_probe(const struct weir_channel *channel, __u64 side, __u32 room)
{
    return room > 1 && (side != channel->probe_side ||
                        channel->ordinal - channel->probe_ordinal >= PROBE_SPACING);
}

static __always_inline struct weir_snapshot *next_place(struct weir_flow *flow,
                                                        const struct weir_channel *channel)
{
    __u32 place = weir_channel_place(flow, channel, channel->head);
    struct weir_snapshot *pooled =
        channel->pooled
            ? LOOKUP(weir_pool, (WEIR_READ(flow->block) - 1) * WEIR_POOLED_SNAPSHOTS + place)
            : NULL;

    return pooled ? pooled : &flow->snapshots[bounded(place, WEIR_SNAPSHOTS - 1)];
}

static __always_inline void take_snapshot(const struct weir_frame *frame, struct weir_flow *flow,
                                          __u64 now, bool held)
{
    __u64 number = bounded(weir_channel_of(flow, frame), 1);
    struct weir_channel *channel = &flow->channels[number];
    struct weir_snapshot *snapshot = next_place(flow, channel);

    snapshot->state = flow->state;
    snapshot->time = now;
    snapshot->unnoted = channel->unnoted;
    snapshot->id = frame->id;
    snapshot->len = frame->len;
    snapshot->held = held;
    snapshot->ordinal = channel->ordinal;
    snapshot->others_before = flow->channels[bounded(number ^ 1, 1)].ordinal;
    snapshot->missed = channel->just_missed;
    snapshot->epoch = flow->epoch;
    snapshot->config_id = flow->seen_config_id;
    snapshot->fragmented = flow->fragmented;
    channel->unnoted = 0;
    channel->probe_side = frame->side;
    channel->probe_ordinal = channel->ordinal;
    channel->head++;
}

static __always_inline __u64 packet_time(const struct weir_control *control)
{
    return rarely(control->clock) ? control->clock : bpf_ktime_get_ns();
}

/* True if what the packet was judged by is out of date, or Suricata may have ended the flow. */
static __always_inline bool has_changed(const struct weir_flow *flow,
                                        const struct weir_control *control, __u32 config_id,
                                        __u32 unparsed, __u64 now)
{
    return !config_id || config_id != WEIR_READ(flow->config_id) ||
           config_id != flow->seen_config_id || unparsed != flow->seen_unparsed ||
           flow->generation != WEIR_READ(control->generation) ||
           now - flow->seen_at >= WEIR_HEARTBEAT_NS * (1 + flow->config[0].idle_seconds);
}

/* Notes what the packet was judged by. True if that ends the epoch. */
static __always_inline bool stale(struct weir_flow *flow, const struct weir_control *control,
                                  __u32 config_id, __u64 now)
{
    __u32 unparsed = WEIR_READ(control->unparsed);
    bool changed = has_changed(flow, control, config_id, unparsed, now);

    /* A slot's first packet has no epoch to end, and so can be a probe. */
    if (rarely(changed))
        changed = WEIR_READ(flow->seen_at) != 0;
    flow->seen_unparsed = unparsed;
    flow->seen_config_id = config_id;
    flow->seen_at = now;
    return changed;
}

/* When the packets' clock starts its next second. A packet at the very start of one may bear the
 * second before, so another is passed soon after. */
static __always_inline __u64 next_heartbeat(const struct weir_control *control, __u64 iface,
                                            __u64 now)
{
    __u64 offset = control->ifaces[bounded(iface, WEIR_IFACES - 1)].clock_offset;
    __u64 into = (now + offset) % WEIR_HEARTBEAT_NS;

    return now - into + (into < CLOCK_ERROR_NS ? CLOCK_ERROR_NS : WEIR_HEARTBEAT_NS);
}

static __always_inline bool has_other_records(const struct weir_work *work,
                                              const struct weir_direction_config *config,
                                              const struct weir_half *own)
{
    return (config->flags & WEIR_CONFIG_RECORDS) &&
           (!work->records.read || !work->records.plain || work->records.from != own->record_end);
}

/* What the packet means for a flow in this state. */
static __always_inline enum verdict check_model(const struct weir_work *work,
                                                struct weir_flow *flow, __u64 side, bool session,
                                                bool *late)
{
    const struct weir_frame *frame = &work->frame;
    const struct weir_direction_config *config = &flow->config[side];
    const struct weir_half *own = &flow->state.half[side];
    const struct weir_half *peer = &flow->state.half[bounded(side ^ 1, 1)];

    if (frame->quoted)
        return HOLD;

    bool is_new = note_new_headers(frame, flow, side);

    /* Without a session it may be the first packet of its side, which changes the flow's state. */
    if (!session)
        return is_new ? HOLD : PLAIN;
    if (!in_session(frame, config, own, peer)) {
        /* A copy may differ from the stored bytes, which raises an event. */
        *late = !is_kept_data(frame, config) && weir_is_late_copy(frame, config, own, peer);
        if (!*late)
            return HOLD;
    } else if (has_other_records(work, config, own)) {
        return HOLD;
    }
    if (rarely(in_recovery(frame, peer)))
        is_new |= weir_sack_matters(frame, config, peer);
    return is_new ? HIT : PLAIN;
}

/* Notes a passed packet. A global function, to spare the verifier its paths. */
__noinline int weir_pass(struct weir_work *work, struct weir_flow *flow,
                         const struct weir_control *control, __u64 now, int held)
{
    if (!work || !flow || !control)
        return 0;

    const struct weir_frame *frame = &work->frame;
    struct weir_channel *channel = channel_of(flow, frame);
    __u64 side = bounded(frame->side, 1);
    __u32 queued = weir_channel_queued(channel);

    channel->pooled |= !queued && WEIR_READ(flow->block);

    __u32 room = weir_channel_places(flow, channel) - queued;
    bool pending = channel->run_bytes || (channel->resync && room);
    bool probes = !held && (WEIR_READ(flow->armed[side]) != flow->epoch || hosts_changed(flow));

    channel->ordinal++;
    /* The plugin must know how far Suricata is in each channel of a split flow, even a held one. */
    if (pending || (queued ? probes && wants_probe(channel, side, room) : probes || flow->split))
        take_snapshot(frame, flow, now, held);
    else
        channel->unnoted |= weir_id_bit(frame->id);
    /* Suricata may discard a fragment or an ICMP error, so the next packet is noted too. */
    channel->resync = pending && frame->odd;
    channel->run_bytes = channel->just_missed = 0;
    channel->skip_until = next_heartbeat(control, work->iface, now);
    flow->fragmented += frame->unfinished;
    if (rarely(frame->quoted))
        flow->icmp_errors++;
    /* Epochs are odd, so that none equals the 0 of a flow that was never armed. */
    flow->epoch += held ? 2 : 0;
    return 0;
}

/* A packet's outer headers pick its ring. Those that only hold are not read whole. */
__noinline int weir_note_path(const struct weir_work *work, struct weir_flow *flow)
{
    if (!work || !flow)
        return 0;

    const struct weir_key *outer = &work->outer.frame.key;
    __u32 *latest = &flow->paths[bounded(work->frame.side, 1)];
    __u32 ports = work->tunnel.kind == WEIR_TUNNEL_UDP ? WEIR_LOAD(__u32, outer->port) : 0;
    __u32 path = work->outer.entered ? (__u32)weir_mix_addresses(ports, outer) | 1 : 0;
    bool is_first = !*latest && flow->key.depth;

    flow->detours += is_first ? 0 : path != *latest;
    flow->detours += path && work->tunnel.kind == WEIR_TUNNEL_OTHER;
    *latest = path;
    return 0;
}

static __always_inline bool needs_heartbeat(const struct weir_channel *channel, __u64 now)
{
    return now >= channel->skip_until || channel->run_bytes >= WEIR_HEARTBEAT_BYTES;
}

static __always_inline void note_skip(const struct weir_frame *frame, struct weir_flow *flow,
                                      struct weir_half *own, struct weir_channel *channel,
                                      __u64 now)
{
    own->packets++;
    own->bytes += frame->len;
    channel->run_bytes += frame->len;
    flow->state.skipped_at = now;
}

static __always_inline void count_skip(struct weir_work *work,
                                       const struct weir_direction_config *config)
{
    bool records = (config->flags & WEIR_CONFIG_SESSION) && (config->flags & WEIR_CONFIG_RECORDS);
    __u32 reason = records && !work->frame.payload_len ? WEIR_REASON_ACKS : config->reason;

    work->counters.skipped[bounded(reason, WEIR_REASON_NO_HIT - 1)]++;
    work->counters.skipped_bytes += work->frame.len;
    work->by_iface[bounded(work->iface, WEIR_IFACES - 1)].skipped++;
}

/* Known when follow() is compiled. */
enum packet_role {
    CAPTURED, /* a plain packet, or the inner one of a tunnel */
    QUEUED,
    OUTER,
};

/* In tunnel.bpf.h. */
int weir_decide_outer(struct weir_work *work, const struct weir_control *control, int inner_skips);

/* For an outer packet that is passed only for its inner one's sake. Many inner flows may share its
 * flow, and pass more packets than that has snapshots. It can do without one: no rule matches it,
 * so no record shows the counts of that moment. */
static __always_inline bool passes_unnoted(const struct weir_frame *frame, struct weir_flow *flow)
{
    struct weir_channel *channel = channel_of(flow, frame);

    if (weir_channel_queued(channel) < weir_channel_places(flow, channel) / 2)
        return false;
    channel->ordinal++;
    channel->unnoted |= weir_id_bit(frame->id);
    return true;
}

static __always_inline enum verdict stricter(enum verdict one, enum verdict other)
{
    return other == HOLD || one == PLAIN ? other : one;
}

static __always_inline void advance_model(struct weir_work *work, const struct weir_flow *flow,
                                          const struct weir_direction_config *config,
                                          struct weir_half *own, struct weir_half *peer, bool held,
                                          bool late)
{
    const struct weir_frame *frame = &work->frame;

    if (late && !held) {
        weir_take_late_copy(frame, config, own, peer);
    } else {
        if (rarely(in_recovery(frame, peer)))
            weir_note_sack(frame, config, peer, work->settled);
        advance_session(frame, config, own, peer, held, flow->split);
    }
    if ((config->flags & WEIR_CONFIG_RECORDS) && !late &&
        own->next_seq == frame->seq + frame->payload_len && work->records.read)
        own->record_end = next_record(work);
}

/* Takes the verdict that was reached under config_id. True to skip the packet. */
static __always_inline bool follow(struct weir_work *work, struct weir_flow *flow,
                                   const struct weir_control *control, __u32 config_id,
                                   enum verdict verdict, __u64 now, enum packet_role role)
{
    const struct weir_frame *frame = &work->frame;
    __u64 side = bounded(frame->side, 1), other = bounded(side ^ 1, 1);
    const struct weir_direction_config *config = &flow->config[side];
    struct weir_half *own = &flow->state.half[side], *peer = &flow->state.half[other];
    /* An outer packet is UDP. Linux 6.1 has little stack to spare for the code of a session. */
    bool session = role != OUTER && (config->flags & WEIR_CONFIG_SESSION) && !frame->quoted;
    bool missed = count_missed(channel_of(flow, frame));

    if (stale(flow, control, config_id, now) || missed)
        verdict = HOLD;

    bool late = false;

    verdict = stricter(verdict, check_model(work, flow, side, session, &late));
    if (rarely(flow->split))
        verdict = stricter(verdict, weir_check_channels(work, flow, control, now));
    if (rarely(flow->config[0].limits))
        verdict = stricter(verdict, weir_check_limits(frame, flow, now));

    bool settled = verdict != HOLD && WEIR_READ(flow->armed[side]) == flow->epoch;

    *(role == OUTER ? &work->outer.settled : &work->settled) = settled;

    struct weir_channel *channel = channel_of(flow, frame);
    bool needless = verdict == PLAIN && settled && !needs_heartbeat(channel, now);
    bool skip = needless && !weir_channel_is_full(flow, channel);

    if (role == CAPTURED && rarely(work->outer.entered))
        skip = weir_decide_outer(work, control, skip);
    if (role == OUTER) {
        skip &= work->outer.inner_skips;
        if (!skip && needless && passes_unnoted(frame, flow))
            return false;
    }
    if (skip) {
        note_skip(frame, flow, own, channel, now);
        if (rarely(flow->split))
            owe_snapshot(work, flow, control);
        if (session)
            advance_base(config, own, frame->seq + frame->payload_len);
        if (role != OUTER)
            count_skip(work, config);
    } else {
        if (role != OUTER) {
            weir_count_pass(work, flow, verdict == HOLD);
            work->counters.passed++;
        }
        if (role == CAPTURED && rarely(work->outer.entered || flow->paths[side]))
            weir_note_path(work, flow);
        weir_pass(work, flow, control, now, verdict == HOLD);
        own->most_held = 0;
    }
    if (session)
        advance_model(work, flow, config, own, peer, verdict == HOLD, late);
    return skip;
}
