/* SPDX-License-Identifier: GPL-2.0-only */
/* Reads the messages of an NFQUEUE, and tells the plugin which packets were parked. */
#pragma once

#include "bpf/offload/follow.bpf.h"
#include "bpf/offload/queue.h"

#include <bpf/bpf_endian.h>
#include <linux/netfilter/nfnetlink_queue.h>
#include <linux/netlink.h>

/* More than the kernel puts before the payload. */
#define QUEUE_ATTRIBUTES_MAX 20

/* The loader sizes it. */
SHARED_ARRAY(weir_queues, struct weir_queue, 1);

/* A ring buffer for each queue, since a socket filter has no other way to wake a thread. */
struct {
    __uint(type, BPF_MAP_TYPE_ARRAY_OF_MAPS);
    __uint(key_size, sizeof(__u32));
    __uint(max_entries, WEIR_IFACES);
    __array(
        values, struct {
            __uint(type, BPF_MAP_TYPE_RINGBUF);
            __uint(max_entries, 65536);
        });
} weir_wakeups SEC(".maps");

struct queue_message {
    struct weir_queued entry;
    __u32 queue_number;
    __u32 packet_at, packet_len; /* 0 if the payload was not found */
};

/* False for any other message than a packet's. Global, so that its paths end here for the verifier.
 */
__noinline int weir_read_message(struct __sk_buff *skb, struct queue_message *message)
{
    struct {
        struct nlmsghdr netlink;
        struct nfgenmsg netfilter;
        struct nlattr first;
        __be32 id;
    } start;
    __u32 at = sizeof(start.netlink) + sizeof(start.netfilter);

    if (!message || bpf_skb_load_bytes(skb, 0, &start, sizeof(start)) ||
        start.netlink.nlmsg_type != (NFNL_SUBSYS_QUEUE << 8 | NFQNL_MSG_PACKET) ||
        start.first.nla_type != NFQA_PACKET_HDR)
        return false;
    message->queue_number = bpf_ntohs(start.netfilter.res_id);
    message->entry.id = bpf_ntohl(start.id);
    at += NLA_ALIGN(start.first.nla_len);

    for (int i = 0; i < QUEUE_ATTRIBUTES_MAX; i++) {
        struct {
            struct nlattr header;
            __be32 value;
        } attribute;

        if (bpf_skb_load_bytes(skb, at, &attribute, sizeof(attribute)) ||
            attribute.header.nla_len < NLA_HDRLEN)
            break;
        if (attribute.header.nla_type == NFQA_MARK)
            message->entry.mark = bpf_ntohl(attribute.value);
        if (attribute.header.nla_type == NFQA_PAYLOAD) {
            message->packet_at = at + NLA_HDRLEN;
            message->packet_len = attribute.header.nla_len - NLA_HDRLEN;
            break;
        }
        at += NLA_ALIGN(attribute.header.nla_len);
    }
    return true;
}

static __always_inline bool queue_has_room(const struct weir_queue *queue, __u32 id)
{
    return id - WEIR_READ(queue->done) <= WEIR_QUEUE_RING;
}

static __always_inline bool is_repeated(const struct weir_queue *queue, __u32 mark)
{
    return queue->repeats && !((mark ^ queue->repeat_mark) & queue->repeat_mask);
}

static __always_inline void publish(struct weir_queue *queue, __u32 index,
                                    const struct weir_queued *entry)
{
    queue->ring[bounded(entry->id, WEIR_QUEUE_RING - 1)] = *entry;
    release(&queue->newest, entry->id);
    if (entry->kind != WEIR_QUEUED_PARKED)
        return;
    release(&queue->parked, queue->parked + 1);
    if (!__sync_val_compare_and_swap(&queue->asleep, 1, 0))
        return;

    void *wakeup = bpf_map_lookup_elem(&weir_wakeups, &index);

    if (wakeup)
        bpf_ringbuf_output(wakeup, &index, sizeof(index), BPF_RB_FORCE_WAKEUP);
}
