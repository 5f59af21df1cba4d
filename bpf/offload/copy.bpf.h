/* SPDX-License-Identifier: GPL-2.0-only */
/* Forwards skipped packets where Suricata has a copy-mode. A socket filter cannot send, so it
 * leaves a note for a tc program, which gets the same packet next. */
#pragma once

#include "bpf/offload/kernel.bpf.h"

#include <bpf/bpf_endian.h>
#include <linux/if_ether.h>
#include <linux/if_packet.h>
#include <linux/pkt_cls.h>

/* The packet bears the token too, so a note is good for that one packet, and for one use. A tc
 * program that outlives Suricata gets no more notes. */
struct copy_note {
    __u64 token; /* 0 once the tc program has seen the packet */
    __u64 count;
    __u32 target; /* the ifindex to send it to, or 0 */
    __u32 iface;
    /* Another program may keep the notes of one interface alone from the tc program. */
    struct copy_record {
        bool seen;   /* the last note */
        __u8 missed; /* in a row, up to MISSED_MAX */
    } records[WEIR_IFACES];
};

/* After this many missed notes in a row, the plugin tells why nothing is skipped. */
#define MISSED_MAX 100

struct {
    __uint(type, BPF_MAP_TYPE_PERCPU_ARRAY);
    __uint(key_size, sizeof(__u32));
    __uint(value_size, sizeof(struct copy_note));
    __uint(max_entries, 1);
} weir_notes SEC(".maps");

enum copy_start {
    COPY_PASS,    /* Suricata must have this packet */
    COPY_MAY,     /* the tc program could forward it */
    COPY_DISCARD, /* it has forwarded it, and Suricata would send it back */
};

/* True if Suricata would send the same bytes. It loses a tag of 0, makes any other one 802.1Q,
 * and cannot send what is longer than the MTU. */
static __always_inline bool is_sent_unchanged(const struct __sk_buff *skb,
                                              const struct weir_iface *iface)
{
    return skb->len <= iface->copy_max_len && !skb->gso_size &&
           (!skb->vlan_present || (skb->vlan_tci && skb->vlan_proto == bpf_htons(ETH_P_8021Q)));
}

/* True if the tc program got the interface's last note on this CPU. */
static __always_inline bool take_record(struct copy_record *record, struct weir_iface *iface)
{
    bool seen = record->seen;

    record->seen = false;
    record->missed = seen ? 0 : record->missed + (record->missed < MISSED_MAX);
    /* Seldom written, since every CPU reads it. */
    if (iface->copy_blocked ? seen : record->missed == MISSED_MAX)
        iface->copy_blocked = !seen;
    return seen;
}

__noinline int weir_start_copy(struct __sk_buff *skb, struct weir_control *control, __u32 index)
{
    struct copy_note *note = bpf_map_lookup_elem(&weir_notes, &(__u32){0});

    if (!control || !note)
        return COPY_PASS;

    __u64 number = bounded(index, WEIR_IFACES - 1);
    struct weir_iface *iface = &control->ifaces[number];

    if (skb->pkt_type == PACKET_OUTGOING)
        return skb->ingress_ifindex == iface->copy_to ? COPY_DISCARD : COPY_PASS;

    bool last_was_seen = take_record(&note->records[number], iface);

    if (note->token && note->target)
        control->ifaces[bounded(note->iface, WEIR_IFACES - 1)].copy_failed = true;
    note->token = (control->seed + 2 * ++note->count) | 1;
    note->target = 0;
    note->iface = index;
    skb->cb[0] = note->token;
    skb->cb[1] = note->token >> 32;
    return last_was_seen && !iface->copy_failed && is_sent_unchanged(skb, iface) ? COPY_MAY
                                                                                 : COPY_PASS;
}

/* Has the tc program forward the packet that weir_start_copy() saw last. */
__noinline int weir_order_copy(__u32 target)
{
    struct copy_note *note = bpf_map_lookup_elem(&weir_notes, &(__u32){0});

    if (note)
        note->target = target;
    return 0;
}

/* Sends a clone, so that the host and later filters get the packet as they do without weir. */
SEC("tc")
int weir_copy(struct __sk_buff *skb)
{
    struct copy_note *note = bpf_map_lookup_elem(&weir_notes, &(__u32){0});

    if (!note || !note->token || note->token != (skb->cb[0] | (__u64)skb->cb[1] << 32))
        return TC_ACT_UNSPEC;

    __u32 target = note->target;

    note->token = 0;
    note->records[bounded(note->iface, WEIR_IFACES - 1)].seen = true;
    if (target)
        bpf_clone_redirect(skb, target, 0);
    return TC_ACT_UNSPEC;
}
