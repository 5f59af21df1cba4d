// SPDX-License-Identifier: GPL-2.0-only
#include "suricata/offload/slot.h"

#include "suricata/offload/index.h"

#include <sched.h>

/* Packets that two CPUs pass at once can reach the ring in either order. */
#define ORDER_SLACK 2
/* Until a snapshot is matched, the count may include packets from before the slot was opened. */
#define UNSYNCED_SLACK 256
/* Packets between two whose times are noted. */
#define TIME_SPACING 4

static uint32_t next_serial(struct weir_kernel *kernel)
{
    return __atomic_add_fetch(&kernel->serial, 2, __ATOMIC_RELAXED) | 1;
}

static void write_guess(struct weir_flow *flow, const struct weir_guess *guess)
{
    memcpy(flow->state.half, guess->state.half, sizeof(flow->state.half));
    memcpy(flow->tcp_flags, guess->tcp_flags, sizeof(flow->tcp_flags));
}

static int open_locked(struct weir_kernel *kernel, struct weir_slot *slot,
                       const struct weir_key *key, bool split, const struct weir_guess *guess)
{
    uint32_t number = kernel->free_slots[kernel->free_first];
    struct weir_flow *flow = &kernel->flows[number];
    int result = weir_index_check(kernel, key);

    if (result < 0 || !kernel->free_count)
        return result < 0 ? result : -ENOSPC;
    kernel->free_first = (kernel->free_first + 1) % kernel->max_flows;
    kernel->free_count--;

    /* All but the lock, which a program that found the old flow may still take. */
    memset(flow, 0, offsetof(struct weir_flow, lock));
    memset((char *)flow + offsetof(struct weir_flow, epoch), 0,
           offsetof(struct weir_flow, snapshots) - offsetof(struct weir_flow, epoch));
    flow->key = *key;
    flow->split = split;
    flow->epoch = 1;
    flow->accounts[0].credit = flow->accounts[1].credit = WEIR_FIRST_CREDIT;
    write_guess(flow, guess);
    __atomic_store_n(&flow->serial, next_serial(kernel), __ATOMIC_RELEASE);
    weir_index_add(kernel, key, number);
    *slot = (struct weir_slot){
        .kernel = kernel, .flow = flow, .uncounted = WEIR_READ(kernel->control->uncounted)};
    return 0;
}

int weir_slot_open(struct weir_kernel *kernel, struct weir_slot *slot, const struct weir_key *key,
                   bool split, const struct weir_guess *guess)
{
    pthread_mutex_lock(&kernel->lock);

    int result = open_locked(kernel, slot, key, split, guess);

    pthread_mutex_unlock(&kernel->lock);
    return result;
}

void weir_slot_suspend(struct weir_slot *slot)
{
    slot->config_id = 0;
    __atomic_store_n(&slot->flow->config_id, 0, __ATOMIC_SEQ_CST);
    __atomic_thread_fence(__ATOMIC_SEQ_CST);
}

static void publish_config(struct weir_slot *slot)
{
    slot->config_id = next_serial(slot->kernel);
    __atomic_store_n(&slot->flow->config_id, slot->config_id, __ATOMIC_RELEASE);
}

void weir_slot_set_config(struct weir_slot *slot, uint32_t generation,
                          const struct weir_direction_config config[2])
{
    weir_slot_suspend(slot);
    slot->flow->generation = generation;
    memcpy(slot->flow->config, config, sizeof(slot->flow->config));
    publish_config(slot);
}

bool weir_slot_is_unused(const struct weir_slot *slot)
{
    return !WEIR_READ(slot->flow->seen_at);
}

/* The kernel may get a packet meanwhile. Its snapshot then has the old config, and arms nothing. */
void weir_slot_guess_again(struct weir_slot *slot, const struct weir_guess *guess)
{
    bool had_config = slot->config_id;

    weir_slot_suspend(slot);
    write_guess(slot->flow, guess);
    if (had_config)
        publish_config(slot);
}

void weir_slot_arm(struct weir_slot *slot, int side, const struct weir_snapshot *snapshot)
{
    if (slot->config_id && snapshot->config_id == slot->config_id)
        __atomic_store_n(&slot->flow->armed[side], snapshot->epoch, __ATOMIC_RELEASE);
}

bool weir_slot_is_armed(const struct weir_slot *slot)
{
    uint32_t epoch = WEIR_READ(slot->flow->epoch);

    return slot->flow->armed[0] == epoch || slot->flow->armed[1] == epoch;
}

/* Epochs are odd. A 0 would say that the direction was never armed. */
void weir_slot_disarm(struct weir_slot *slot)
{
    for (uint32_t *armed = slot->flow->armed; armed < slot->flow->armed + 2; armed++)
        __atomic_store_n(armed, *armed + *armed % 2, __ATOMIC_SEQ_CST);
}

struct present {
    struct weir_flow_state state;
    uint32_t head, ordinal, others_before;
    bool missed; /* packets found the flow locked, and no later one has accounted for them */
};

/* Reads the flow as of one moment, without ever blocking the kernel. */
static struct present read_present(const struct weir_flow *flow, int number)
{
    const struct weir_channel *channel = &flow->channels[number];

    for (int tries = 0;; tries++) {
        uint32_t before = __atomic_load_n(&flow->lock, __ATOMIC_ACQUIRE);
        struct present present = {flow->state, WEIR_READ(channel->head),
                                  WEIR_READ(channel->ordinal),
                                  WEIR_READ(flow->channels[!number].ordinal),
                                  WEIR_READ(channel->missed) != WEIR_READ(channel->seen_missed) ||
                                      WEIR_READ(channel->just_missed)};

        __atomic_thread_fence(__ATOMIC_ACQUIRE);
        if (!(before & 1) && before == WEIR_READ(flow->lock))
            return present;
        if (tries > 1000)
            sched_yield();
    }
}

void weir_slot_close(struct weir_slot *slot)
{
    struct weir_kernel *kernel = slot->kernel;
    uint16_t block = slot->flow->block;

    WEIR_WRITE(slot->flow->serial, 0);
    weir_slot_suspend(slot);
    /* This waits for a program that may still write to the slot or its block. */
    read_present(slot->flow, 0);
    pthread_mutex_lock(&kernel->lock);
    weir_index_remove(kernel, &slot->flow->key);
    kernel->free_slots[(kernel->free_first + kernel->free_count++) % kernel->max_flows] =
        slot->flow - kernel->flows;
    if (block)
        kernel->free_blocks[kernel->free_block_count++] = block;
    pthread_mutex_unlock(&kernel->lock);
    slot->flow = NULL;
}

static void take_block(struct weir_slot *slot)
{
    struct weir_kernel *kernel = slot->kernel;

    if (slot->flow->block || !WEIR_READ(kernel->free_block_count))
        return;
    pthread_mutex_lock(&kernel->lock);
    if (kernel->free_block_count)
        WEIR_WRITE(slot->flow->block, kernel->free_blocks[--kernel->free_block_count]);
    pthread_mutex_unlock(&kernel->lock);
}

/* Only for one that read_present() has shown, since an empty channel may move to the block. */
static const struct weir_snapshot *queued(const struct weir_slot *slot, int number, uint32_t at)
{
    const struct weir_flow *flow = slot->flow;
    const struct weir_channel *channel = &flow->channels[number];
    uint32_t place = weir_channel_place(flow, channel, at);

    return channel->pooled ? &slot->kernel->pool[(flow->block - 1) * WEIR_POOLED_SNAPSHOTS + place]
                           : &flow->snapshots[place];
}

bool weir_slot_miscounts(const struct weir_slot *slot)
{
    return slot->uncounted != WEIR_READ(slot->kernel->control->uncounted);
}

uint32_t weir_slot_passed(const struct weir_slot *slot)
{
    return WEIR_READ(slot->flow->channels[0].ordinal) + WEIR_READ(slot->flow->channels[1].ordinal);
}

uint32_t weir_slot_got(const struct weir_slot *slot)
{
    return slot->channels[0].ordinal + slot->channels[1].ordinal;
}

void weir_slot_present(const struct weir_slot *slot, struct weir_flow_state *state)
{
    *state = read_present(slot->flow, 0).state;
}

bool weir_slot_next_snapshot(const struct weir_slot *slot, int channel,
                             struct weir_snapshot *snapshot)
{
    uint32_t tail = slot->flow->channels[channel].tail;

    if (read_present(slot->flow, channel).head == tail)
        return false;
    *snapshot = *queued(slot, channel, tail);
    return true;
}

void weir_slot_look_ahead(const struct weir_slot *slot, int number, struct weir_sync *sync)
{
    struct present present = read_present(slot->flow, number);
    uint32_t tail = slot->flow->channels[number].tail, passed_before = present.ordinal;

    *sync = (struct weir_sync){.state = present.state, .others_before = present.others_before};
    if (present.head != tail) {
        const struct weir_snapshot *next = queued(slot, number, tail);

        sync->state = next->state;
        sync->others_before = next->others_before;
        passed_before = next->ordinal - 1;
    }
    sync->pending = weir_leq(passed_before, slot->channels[number].ordinal) &&
                    weir_slot_has_pending(slot, &sync->state);
}

void weir_slot_peek(const struct weir_slot *slot, int channel, struct weir_flow_state *state)
{
    struct weir_sync sync;

    weir_slot_look_ahead(slot, channel, &sync);
    *state = sync.state;
}

static uint32_t packets_of(const struct weir_flow_state *state)
{
    return state->half[0].packets + state->half[1].packets;
}

bool weir_slot_has_pending(const struct weir_slot *slot, const struct weir_flow_state *state)
{
    return !weir_leq(state->half[0].packets, slot->packets[0]) ||
           !weir_leq(state->half[1].packets, slot->packets[1]);
}

void weir_slot_take(struct weir_slot *slot, const struct weir_flow_state *state,
                    struct weir_skipped *skipped)
{
    *skipped = (struct weir_skipped){0};
    for (int side = 0; side < 2; side++) {
        if (weir_leq(state->half[side].packets, slot->packets[side]))
            continue;
        skipped->packets[side] = state->half[side].packets - slot->packets[side];
        skipped->bytes[side] = state->half[side].bytes - slot->bytes[side];
        slot->packets[side] = state->half[side].packets;
        slot->bytes[side] = state->half[side].bytes;
    }
}

static bool in_session(const struct weir_slot *slot, const struct weir_frame *frame)
{
    return (slot->flow->config[frame->side].flags & WEIR_CONFIG_SESSION) && !frame->quoted;
}

/* A snapshot that comes sooner than the count says means that the ring dropped packets, unless
 * it may be for a later copy of this packet, as a SPAN port makes. */
static bool is_own(const struct weir_slot_channel *channel, const struct weir_frame *frame,
                   const struct weir_snapshot *snapshot, uint64_t unnoted)
{
    return snapshot->id == frame->id &&
           (weir_leq(snapshot->ordinal, channel->ordinal) || !(unnoted & weir_id_bit(frame->id)));
}

/* True if the segment comes after skipped ones. A forged segment cannot bring on a later state:
 * it holds the flow, so nothing is skipped until Suricata has had it. */
static bool is_beyond(const struct weir_slot *slot, const struct weir_frame *frame,
                      const struct weir_flow_state *state)
{
    if (!in_session(slot, frame) || !weir_slot_has_pending(slot, state))
        return false;
    return !weir_leq(frame->seq + frame->payload_len, state->half[frame->side].next_seq) ||
           !weir_leq(frame->ack, state->half[!frame->side].last_ack);
}

/* True if the count says that the snapshot's packet has gone by, or that this packet is one of
 * those that found the flow locked just before it. */
static bool is_overdue(const struct weir_slot_channel *channel,
                       const struct weir_snapshot *snapshot)
{
    uint32_t due_at =
        snapshot->missed ? snapshot->ordinal - snapshot->missed : snapshot->ordinal + ORDER_SLACK;

    return weir_leq(due_at + (channel->synced ? 0 : UNSYNCED_SLACK), channel->ordinal);
}

/* True if this packet has the place of one that Suricata discarded, such as a lone fragment. There
 * may have been no room for a snapshot of its own, and ORDER_SLACK would leave it the old counts.
 * A state that comes too soon would harm a session, so there its fingerprint must agree too. */
static bool follows_discarded(const struct weir_slot *slot, const struct weir_slot_channel *channel,
                              const struct weir_frame *frame, const struct weir_snapshot *snapshot,
                              uint64_t unnoted)
{
    return snapshot->held && channel->synced && weir_leq(snapshot->ordinal, channel->ordinal) &&
           !(in_session(slot, frame) && (unnoted & weir_id_bit(frame->id)));
}

/* How many queued snapshots are for this packet or for ones before it. */
static uint32_t count_due(const struct weir_slot *slot, const struct weir_frame *frame,
                          uint32_t head, bool *own)
{
    int number = (int)weir_channel_of(slot->flow, frame);
    const struct weir_slot_channel *channel = &slot->channels[number];
    uint32_t tail = slot->flow->channels[number].tail;
    uint32_t due = 0, skipped = slot->packets[0] + slot->packets[1];
    uint64_t unnoted = 0;

    *own = false;
    for (uint32_t at = tail; at != head && !*own; at++) {
        const struct weir_snapshot *next = queued(slot, number, at);
        /* Any other state is a guess, such as the numbers of a later session on these ports. */
        bool follows_skip = packets_of(&next->state) != skipped;

        skipped = packets_of(&next->state);
        unnoted |= next->unnoted;
        *own = is_own(channel, frame, next, unnoted);
        if (*own || is_overdue(channel, next) ||
            follows_discarded(slot, channel, frame, next, unnoted) ||
            (follows_skip && is_beyond(slot, frame, &next->state)))
            due = at + 1 - tail;
        /* This packet is none of those before a snapshot that the count has reached. */
        if (!channel->synced && weir_leq(next->ordinal, channel->ordinal))
            unnoted = 0;
    }
    return due;
}

void weir_slot_sync(struct weir_slot *slot, const struct weir_frame *frame, struct weir_sync *sync)
{
    struct weir_flow *flow = slot->flow;
    int number = (int)weir_channel_of(flow, frame);
    struct weir_slot_channel *channel = &slot->channels[number];
    struct present present = read_present(flow, number);
    uint32_t head = present.head, tail = flow->channels[number].tail;

    if (head - tail == weir_channel_places(flow, &flow->channels[number]))
        take_block(slot);
    channel->ordinal++;
    sync->pending = sync->wants_time = false;
    for (uint32_t due = count_due(slot, frame, head, &sync->own); due > 0; due--) {
        const struct weir_flow_state *state = &sync->snapshot.state;

        sync->snapshot = *queued(slot, number, tail++);
        /* Only right after a skipped packet is the model known to be true. */
        if (sync->pending ? packets_of(state) != packets_of(&sync->state)
                          : weir_slot_has_pending(slot, state)) {
            sync->state = *state;
            sync->others_before = sync->snapshot.others_before;
            sync->pending = true;
        }
    }
    __atomic_store_n(&flow->channels[number].tail, tail, __ATOMIC_RELEASE);

    if (sync->own || tail == head)
        channel->noted_time = channel->unmatched = 0;
    else
        sync->wants_time = channel->synced && ++channel->unmatched % TIME_SPACING == 0;
    if (sync->own) {
        channel->ordinal = sync->snapshot.ordinal;
        channel->synced = true;
        return;
    }

    /* The packet found the flow locked, or went round the kernel program, as on a socket that was
     * just reopened. */
    bool uncounted = (present.missed && !weir_leq(channel->ordinal, present.ordinal) &&
                      weir_slot_has_pending(slot, &present.state)) ||
                     is_beyond(slot, frame, &present.state);

    if (!sync->pending && tail == head && uncounted) {
        sync->state = present.state;
        sync->others_before = present.others_before;
        sync->pending = true;
    }
}

bool weir_slot_is_next(const struct weir_slot *slot, const struct weir_frame *frame)
{
    int number = (int)weir_channel_of(slot->flow, frame);
    struct weir_snapshot next;

    return weir_slot_next_snapshot(slot, number, &next) && next.id == frame->id &&
           next.ordinal == slot->channels[number].ordinal + 1;
}

void weir_slot_note_time(struct weir_slot *slot, int number, uint64_t time)
{
    struct weir_slot_channel *channel = &slot->channels[number];
    uint32_t head = read_present(slot->flow, number).head;
    /* One packet's time can be too late, if its CPU was held up after it got its place. */
    uint64_t over = WEIR_MIN(time, channel->noted_time);

    channel->noted_time = time;
    for (uint32_t at = slot->flow->channels[number].tail; at != head; at++) {
        const struct weir_snapshot *next = queued(slot, number, at);

        if (next->time < over && weir_leq(channel->ordinal, next->ordinal))
            channel->ordinal = next->ordinal + 1;
    }
}
