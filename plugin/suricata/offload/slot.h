/* SPDX-License-Identifier: GPL-2.0-only */
/* The plugin's end of one followed flow. The kernel runs ahead of Suricata's ring, and the
 * ring may drop packets, so this finds for each packet the state just before it. One thread at
 * a time may use a slot. */
#pragma once

#include "suricata/offload/kernel.h"

struct weir_slot_channel {
    uint32_t ordinal;    /* of the latest packet that Suricata got; a guess between snapshots */
    bool synced;         /* some packet matched its snapshot, so ordinal means something */
    uint32_t unmatched;  /* packets in a row that found only others' snapshots */
    uint64_t noted_time; /* see weir_slot_note_time() */
    uint32_t reached, agreed; /* epochs, for weir_channels_confirm() */
};

struct weir_slot {
    struct weir_kernel *kernel;
    struct weir_flow *flow; /* NULL while closed */
    uint32_t config_id;
    uint32_t uncounted; /* the control's, as of the opening */
    struct weir_slot_channel channels[2];
    uint32_t packets[2], bytes[2]; /* skipped and already taken */
};

struct weir_sync {
    bool pending; /* packets were skipped before this one, and left this state */
    struct weir_flow_state state;
    uint32_t others_before; /* that state, in the other channel */
    bool own;               /* the kernel took this snapshot for this very packet */
    struct weir_snapshot snapshot;
    bool wants_time; /* the count may be behind: call weir_slot_note_time() if there is a clock */
};

struct weir_skipped {
    uint32_t packets[2], bytes[2];
};

/* What the kernel starts from. */
struct weir_guess {
    struct weir_flow_state state; /* its counts must be 0 */
    uint8_t tcp_flags[2];         /* that Suricata has seen from each side */
};

/* Fails with ENOSPC if all slots are taken, and with EEXIST if a flow has this key. */
int weir_slot_open(struct weir_kernel *kernel, struct weir_slot *slot, const struct weir_key *key,
                   bool split, const struct weir_guess *guess);
void weir_slot_close(struct weir_slot *slot);

/* A slot is unused until the kernel gets its first packet. So long, it may get another guess. */
bool weir_slot_is_unused(const struct weir_slot *slot);
void weir_slot_guess_again(struct weir_slot *slot, const struct weir_guess *guess);

/* Nothing is skipped after either of these, until weir_slot_arm() under the new config. */
void weir_slot_set_config(struct weir_slot *slot, uint32_t generation,
                          const struct weir_direction_config config[2]);
void weir_slot_suspend(struct weir_slot *slot);

/* Lets a direction be skipped, unless the kernel held a packet since that snapshot. */
void weir_slot_arm(struct weir_slot *slot, int side, const struct weir_snapshot *snapshot);
bool weir_slot_is_armed(const struct weir_slot *slot);
void weir_slot_disarm(struct weir_slot *slot);

/* Call for each packet that the kernel passed, in its channel's order. A flow whose places
 * for snapshots are full gets a block of the pool, and keeps it until it is closed. */
void weir_slot_sync(struct weir_slot *slot, const struct weir_frame *frame, struct weir_sync *sync);

/* True if a snapshot shows that this is the packet after the latest that Suricata got. */
bool weir_slot_is_next(const struct weir_slot *slot, const struct weir_frame *frame);

/* In place of weir_slot_sync(), for a packet that is out of order. It is not counted, and gets only
 * what was skipped before all packets that still wait. */
void weir_slot_look_ahead(const struct weir_slot *slot, int channel, struct weir_sync *sync);

/* Takes a time of the kernel's that was over when the packet arrived. The count then catches up
 * with the packets that the ring dropped before, of which it has no other sign. */
void weir_slot_note_time(struct weir_slot *slot, int channel, uint64_t time);

/* True if Suricata may have got packets that the kernel did not count. One of those could take the
 * snapshot of a later copy, so the slot must not be armed again. */
bool weir_slot_miscounts(const struct weir_slot *slot);

/* How many packets the kernel has passed, and how many of them Suricata has got. */
uint32_t weir_slot_passed(const struct weir_slot *slot);
uint32_t weir_slot_got(const struct weir_slot *slot);

/* False if the channel has none queued. */
bool weir_slot_next_snapshot(const struct weir_slot *slot, int channel,
                             struct weir_snapshot *snapshot);

/* The state before a channel's next packet, or the present one if none is on its way. */
void weir_slot_peek(const struct weir_slot *slot, int channel, struct weir_flow_state *state);
void weir_slot_present(const struct weir_slot *slot, struct weir_flow_state *state);

/* True if the state holds skipped packets that were not taken yet. */
bool weir_slot_has_pending(const struct weir_slot *slot, const struct weir_flow_state *state);
void weir_slot_take(struct weir_slot *slot, const struct weir_flow_state *state,
                    struct weir_skipped *skipped);
