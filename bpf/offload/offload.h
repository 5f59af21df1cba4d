/* SPDX-License-Identifier: GPL-2.0-only */
/* The contract between the offload's kernel program and the plugin. The maps are mapped into
 * both, and each field has one writer. docs/internals/offload-design.md explains the protocol. */
#pragma once

#include "bpf/offload/frame.h"
#include "bpf/offload/scan.h"
#include "bpf/offload/tunnel.h"

/* The first packet of a flow in each second of the packets' clock is passed, since Suricata times
 * flows out, and picks those to evict, by the second of their last packet. So is one in this many
 * bytes. */
#define WEIR_HEARTBEAT_NS 1000000000ULL
#define WEIR_HEARTBEAT_BYTES (256U << 20)

/* A flow's own places for snapshots. One that fills them gets a block of more from a pool. */
#define WEIR_SNAPSHOTS 8
#define WEIR_POOLED_SNAPSHOTS 64
#define WEIR_EARLIER_LINKS 4
#define WEIR_IFACES 32
#define WEIR_VLANS 4096
#define WEIR_CLASSIC_MAX 4096

/* Why a direction's packets can be skipped. */
enum weir_reason {
    WEIR_REASON_DEPTH,
    WEIR_REASON_ENCRYPTED_DEPTH,
    WEIR_REASON_ENCRYPTED,
    WEIR_REASON_ACKS,
    WEIR_REASON_UDP,
    WEIR_REASON_QUIC,
    WEIR_REASON_BYPASSED,
    WEIR_REASON_NO_SESSION,
    WEIR_REASON_NO_HIT, /* packet mode */
    WEIR_REASONS,
};

/* One direction. The TCP fields mean what they mean in Suricata's stream of that sender. */
struct weir_half {
    __u32 packets; /* skipped so far; these two wrap */
    __u32 bytes;
    __u32 next_seq;
    __u32 last_ack;
    __u32 window;
    __u32 next_win;        /* a lower bound */
    __u32 ts_bound;        /* no older than the timestamp that Suricata keeps; 0 without any */
    __u32 ts_kept;         /* the latest that Suricata would keep, or 0 */
    __u32 sack_end;        /* of the ranges that Suricata may hold, or 0 without any */
    __u32 record_end;      /* TLS: where the next record starts */
    __u32 base_seq;        /* as of this side's last skipped packet */
    __u32 most_held;       /* TLS: the most bytes after base_seq, since its last passed packet */
    struct weir_sack sack; /* the latest that Suricata would take, or empty */
};

/* A place in the sequence as a sack_end, which may be too high but not 0. */
WEIR_INLINE __u32 weir_sack_end(__u32 place)
{
    return place ? place : 1;
}

#define WEIR_TLS_HEADER 5
#define WEIR_TLS_FIRST_TYPE 20
#define WEIR_TLS_APPLICATION 23
#define WEIR_TLS_LAST_TYPE 24
/* Suricata refuses longer records, and many shorter ones in a row. */
#define WEIR_TLS_RECORD_MAX (16384 + 1024)
#define WEIR_TLS_RECORD_MIN 16

/* True for the header of a record that Suricata's parser only counts. */
WEIR_INLINE bool weir_tls_is_plain(const __u8 *header)
{
    __u32 size = weir_be16(header + 3);

    return header[0] == WEIR_TLS_APPLICATION && size >= WEIR_TLS_RECORD_MIN &&
           size <= WEIR_TLS_RECORD_MAX;
}

struct weir_flow_state {
    struct weir_half half[2];
    __u64 skipped_at;
    struct weir_usage usage; /* kept only under limits; a snapshot's includes its own packet */
};

/* The state just before a passed packet. */
struct weir_snapshot {
    struct weir_flow_state state;
    __u64 time;
    __u64 unnoted; /* weir_id_bit() of each packet passed since the snapshot before */
    __u32 id;
    __u32 len : 31;
    __u32 held : 1;      /* the packet held the flow, and Suricata may tie it to none */
    __u32 ordinal;       /* among the channel's passed packets */
    __u32 others_before; /* how many the other channel had passed */
    __u32 missed;        /* of those, how many right before this one found the flow locked */
    __u32 epoch;
    __u32 config_id;
    __u32 fragmented; /* packets of the flow whose first fragment came before this one */
};

WEIR_INLINE __u64 weir_id_bit(__u32 id)
{
    return 1ULL << (id >> 26);
}

#define WEIR_CONFIG_DATA 0x01      /* segments with payload can be skipped */
#define WEIR_CONFIG_SESSION 0x02   /* follow the TCP session */
#define WEIR_CONFIG_CHECKSUM 0x04  /* Suricata ignores segments with a wrong checksum */
#define WEIR_CONFIG_RFC7323 0x08   /* which timestamps Suricata keeps */
#define WEIR_CONFIG_RECORDS 0x10   /* the payload is still reassembled, for the TLS parser alone */
#define WEIR_CONFIG_OVERLAPS 0x20  /* base_seq stays a window behind the acknowledged bytes */
#define WEIR_CONFIG_HITS_HOLD 0x40 /* a transaction's rule may read the flowbit that a hit sets */
#define WEIR_CONFIG_LIBERAL 0x80   /* Suricata accepts a timestamp that is one tick old */

/* How the kernel treats one direction of a flow. */
struct weir_direction_config {
    __u32 plan;
    __u32 isn;
    /* With WEIR_CONFIG_RECORDS, where reassembly ends. Without WEIR_CONFIG_DATA, how far Suricata
     * only stores the data, which is passed but need not hold the flow. 0 for neither. */
    __u32 depth;
    __u8 flags;
    __u8 reason;
    __u8 peer_wscale;
    __u8 idle_seconds; /* beyond the first, for which a silent flow surely does not time out */
    __u32 limits;      /* WEIR_LIMIT_ flags */
};

/* Why a packet of a followed flow was passed. */
enum weir_pass {
    WEIR_PASS_STATE, /* Suricata is not ready for it to be skipped, and the plugin knows why */
    WEIR_PASS_OTHER,
    WEIR_PASS_LOSS,
    WEIR_PASS_HIT,
    WEIR_PASSES, /* a power of two, for the verifier */
};

#define WEIR_HIT_RULES 4

/* The rules that a packet hit, or the last few. None if its scan ran over the budget. */
struct weir_hit_rules {
    __u32 count;
    __u32 numbers[WEIR_HIT_RULES];
};

struct weir_passes {
    __u32 count[WEIR_PASSES];
    __u32 waits_for; /* why the flow was held, which goes for the packets until it is armed */
    struct weir_hit_rules rules; /* of the latest hit */
};

/* The passed packets of a flow that reach Suricata in their order. A flow has one channel, unless
 * it is split: each direction may then come through a ring and a thread of its own. */
struct weir_channel {
    /* Written by the plugin. */
    __u32 tail;
    __u32 done; /* with a copy-mode: the ordinal of the latest that Suricata has sent or dropped */

    /* Written by the kernel. */
    __u32 head;
    __u32 ordinal;
    __u32 missed; /* packets that were passed since the lock was held; counted atomically */
    __u32 seen_missed;
    __u32 just_missed; /* of those, how many since the last other one */
    __u32 run_bytes;   /* skipped since the last passed packet */
    __u32 probe_ordinal;
    __u8 probe_side;
    __u8 source; /* of a split flow: the interface, plus 1 */
    bool resync; /* the last passed packet may never reach the plugin */
    bool pooled; /* its snapshots are in the flow's block; set only while none is queued */
    __u64 unnoted;
    __u64 skip_until;
};

#define WEIR_CREDIT_MAX 250000
/* Small, since a sender can start any number of flows. */
#define WEIR_FIRST_CREDIT 8000

/* Of a direction's scans; see budget.bpf.h. */
struct weir_account {
    __s64 gain;   /* what packets without a hit have earned, less what they cost */
    __u32 wasted; /* what those with a hit cost; wraps */
    __u32 credit;
};

struct weir_flow {
    /* Written by the plugin. */
    struct weir_key key;
    __u32 serial;    /* changes when the slot is given to another flow; 0 while it is closed */
    __u32 config_id; /* 0 while the config changes, or to pass everything */
    __u32 generation;
    struct weir_direction_config config[2];
    __u32 armed[2]; /* a direction is skipped only while this equals epoch */
    bool split;
    __u16 block; /* of the pool, plus 1; 0 without one */

    /* Written by the kernel. */
    __u32 lock; /* odd while held; readers use it as a sequence count */
    __u32 epoch;
    __u32 seen_config_id;
    __u32 seen_unparsed;
    __u32 fragmented;
    __u8 tcp_flags[2];
    bool scattered; /* a channel's packets came from two interfaces, so it has no order */
    struct weir_account accounts[2]; /* written without the lock */
    __u64 seen_at;
    __u64 link[2][3];
    struct weir_flow_state state;
    struct weir_channel channels[2];
    /* What follows is not read for a usual skipped packet. */
    struct weir_passes passes;
    __u64 earlier_links[2][WEIR_EARLIER_LINKS][3]; /* that Suricata has seen too */
    __u32 icmp_errors;
    __u32 paths[2];            /* a hash of each side's latest outer headers; 0 for none */
    __u32 detours;             /* passed packets whose outer headers may give them another ring */
    struct weir_limits limits; /* written by the plugin; down here since few flows have any */
    struct weir_snapshot snapshots[WEIR_SNAPSHOTS]; /* two channels get half each */
};

/* An ICMP error travels against the packet that it quotes. */
WEIR_INLINE __u32 weir_channel_of(const struct weir_flow *flow, const struct weir_frame *frame)
{
    return (frame->side ^ frame->quoted) & flow->split;
}

WEIR_INLINE __u32 weir_channel_places(const struct weir_flow *flow,
                                      const struct weir_channel *channel)
{
    return (channel->pooled ? WEIR_POOLED_SNAPSHOTS : WEIR_SNAPSHOTS) >> flow->split;
}

WEIR_INLINE __u32 weir_channel_queued(const struct weir_channel *channel)
{
    return channel->head - WEIR_READ(channel->tail);
}

WEIR_INLINE bool weir_channel_is_full(const struct weir_flow *flow,
                                      const struct weir_channel *channel)
{
    return weir_channel_queued(channel) >= weir_channel_places(flow, channel);
}

/* Where a channel keeps the snapshot of that number, in the flow or in its block. */
WEIR_INLINE __u32 weir_channel_place(const struct weir_flow *flow,
                                     const struct weir_channel *channel, __u32 number)
{
    __u32 places = weir_channel_places(flow, channel);

    return (channel == flow->channels ? 0 : places) + (number & (places - 1));
}

/* The index from a key to its slot is an array, since a lookup in a hash map costs as much as
 * all else that is done for an encrypted packet. No tag occurs twice in a bucket. */
#define WEIR_BUCKET_SIZE 8
/* Most flows have no slot, and their buckets are in no cache. So a bitmap that is small enough to
 * stay there tells which buckets are in use. Buckets beyond this number share its bits. */
#define WEIR_BUCKET_BITS 32768

struct weir_bucket {
    __u32 tags[WEIR_BUCKET_SIZE]; /* 0 is free */
    __u32 slots[WEIR_BUCKET_SIZE];
};

/* The low half picks the bucket, and the high half is the tag. */
WEIR_INLINE __u64 weir_key_hash(const struct weir_key *key, __u64 seed)
{
    __u64 hash = seed;

    for (unsigned int at = 0; at < sizeof(*key); at += 8)
        hash = weir_mix(hash, WEIR_LOAD(__u64, (const __u8 *)key + at));
    return hash | 1ULL << 32;
}

/* In an audit nothing is skipped. The kernel tells the plugin what it would have done through a
 * table of marks, in which a packet may evict an older one's. Both change the counts atomically. */
#define WEIR_MARKS (1U << 20)

/* For the packets of one flow that have the same fingerprint. */
struct weir_mark {
    __u32 tag;
    __u32 skipped; /* would have been, and the plugin has not had them yet */
    __u32 passed;  /* and no alert has been put down to them */
    __u32 unused;
};

/* The low half picks the mark, and the high half is its tag. */
WEIR_INLINE __u64 weir_mark_hash(const struct weir_frame *frame, __u32 serial, __u64 seed)
{
    return weir_mix(weir_mix(seed, serial), (__u64)frame->len << 32 | frame->id) | 1ULL << 32;
}

struct weir_iface {
    __u64 clock_offset; /* from the kernel's time to the packets'; 0 until the plugin knows it */
    __u32 ifindex;      /* or the number of an NFQUEUE, plus 1 */
    __u32 max_len;      /* the longest frame known to reach Suricata whole */
    __u32 classic_len;  /* instructions of the user's bpf-filter */
    __u32 hidden_vlan;  /* a VLAN whose tag XDP did not see, plus 1; XDP then skips nothing */

    /* Where Suricata has a copy-mode. */
    __u32 copy_to;    /* the ifindex of its copy-iface, or else 0 */
    __u64 copy_until; /* the kernel forwards up to this time, which the plugin keeps moving on */
    __u32 copy_max_len;
    bool copy_failed;  /* a skipped packet never reached the tc program; written by the kernel */
    bool copy_blocked; /* no packet does now, so none is skipped; likewise */
};

struct weir_control {
    __u64 clock; /* the packet's time when reading a capture, else 0 */
    __u64 seed;
    __u32 bucket_mask;
    __u32 generation; /* of the arena; flows of another one are passed */
    __u32 vlan_mask;
    __u32 spanning; /* a flow may span interfaces */
    __u32 split;    /* that, or some have a copy-mode: flows get two channels */
    __u32 delivers; /* Suricata is an IPS, simulates one, or has a copy-mode */
    __u32 packet_mode;
    __u32 audit;
    __u32 paused;
    __u32 dataset_writes; /* WEIR_WRITES_SOURCE and WEIR_WRITES_TARGET */
    __u32 port_plans;     /* a struct weir_port_plans in the arena; 0 passes everything */
    __u32 unparsed;       /* packets of unknown flows, which hold all; both sides add atomically */
    __u32 uncounted;      /* likewise, those of them that the plugin may count for a slot */
    struct weir_decoders decoders;
    struct weir_iface ifaces[WEIR_IFACES];
    __u64 used_buckets[WEIR_BUCKET_BITS / 64];
    /* When XDP last saw each outer tag, by weir_coarse_time(), or 0. */
    __u32 xdp_vlans[WEIR_IFACES][WEIR_VLANS];
};

/* In steps of about a second. */
WEIR_INLINE __u32 weir_coarse_time(__u64 nanoseconds)
{
    return nanoseconds >> 30;
}

/* For packets that reach Suricata without the program's having read them. */
WEIR_INLINE void weir_note_unread(struct weir_control *control)
{
    __sync_fetch_and_add(&control->uncounted, 1);
    __sync_fetch_and_add(&control->unparsed, 1);
}

/* The layout of struct sock_filter. */
struct weir_classic_insn {
    __u16 code;
    __u8 jt;
    __u8 jf;
    __u32 k;
};

struct weir_classic {
    struct weir_classic_insn insns[WEIR_CLASSIC_MAX];
};

struct weir_counters {
    __u64 skipped[WEIR_REASONS];
    __u64 skipped_bytes;
    __u64 scanned;
    __u64 hits;
    __u64 passed; /* packets of followed flows */
};

struct weir_iface_counters {
    __u64 seen, skipped;
};

#define WEIR_PROPOSALS_MAX 512 /* in one stretch */
#define WEIR_FOUND_MAX 256
/* Bytes that one step of a loop covers: a usual payload, and a multiple of every stride. */
#define WEIR_STRETCH 1536

/* For a program that finds its CPU's work area in use, as under PREEMPT_RT. */
#define WEIR_SPARE_AREAS 4

/* Scratch space: the spares, then one for each CPU. User space reads only the counters. */
struct weir_work {
    struct weir_counters counters;
    __u32 busy;
    __u32 frame_at; /* where the frame starts in what the program was given */
    struct weir_frame frame;
    __u32 loaded;       /* how many bytes of the frame came with its headers */
    __u8 payload_start; /* in the frame */
    bool loads_whole;
    bool dense_text; /* the latest text had many proposals */
    __u64 sum;

    /* While the frame is the inner packet of a tunnel. */
    struct {
        bool entered, undecided, inner_skips, settled;
        __u32 verdict, config_id;
        struct weir_hit_rules hit_rules;
        struct weir_frame frame;
    } outer;
    struct weir_tunnel tunnel;
    __u32 iface;                 /* on which the packet arrived */
    __u32 last_slot;             /* in which a flow was found */
    struct weir_account account; /* of packet mode, which has no flows */
    bool hit;
    bool settled;    /* the packet is one of an armed direction, and does not hold its flow */
    bool may_copy;   /* with a copy-mode: the tc program could forward it */
    bool every_rule; /* set by the plugin for `weir explain`: a scan goes on after a hit */
    struct weir_hit_rules hit_rules;
    struct weir_iface_counters by_iface[WEIR_IFACES];

    struct {
        __u32 from; /* the record_end that this started with */
        __u32 at;   /* of the next header, in the payload */
        bool read, found, plain;
    } records;

    struct {
        __u32 plan, len, at, verdict, done;
        __u32 kind, floating_end, walked, walk_at;
        __u32 proposal_count, proposal_next;
        __u32 found_count, found_next;
        __u32 worth, credit;
        __s32 left;  /* of the budget */
        __u64 state; /* of the shift-or */
        __u64 proposals[WEIR_PROPOSALS_MAX];
        __u32 output, op; /* what is being confirmed */
        __s32 pattern_end, start, low, high, resume, leapt, jump_low, jump_high;
        struct {
            __u32 outputs, end;
        } found[WEIR_FOUND_MAX];
    } scan;

    /* Aligns the payload of a usual TCP segment. */
    __u8 padding[62] __attribute__((aligned(64)));
    /* The frame: its first WEIR_HEAD bytes, and its payload once that is loaded. */
    __u8 head[WEIR_HEAD_ROOM + WEIR_PAYLOAD_MAX + 1 + 2 * WEIR_STRETCH];
};
