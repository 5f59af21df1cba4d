// SPDX-License-Identifier: GPL-2.0-only
/* The offload: one decision, reached from XDP, from a capture's socket and from an NFQUEUE's. */
#include "bpf/offload/checksum.bpf.h"
#include "bpf/offload/classic.bpf.h"
#include "bpf/offload/confirm.bpf.h"
#include "bpf/offload/copy.bpf.h"
#include "bpf/offload/follow.bpf.h"
#include "bpf/offload/predict.bpf.h"
#include "bpf/offload/queue.bpf.h"
#include "bpf/offload/search.bpf.h"
#include "bpf/offload/tunnel.bpf.h"
#include "bpf/offload/untied.bpf.h"
#include "bpf/offload/usual_frame.h"

char LICENSE[] SEC("license") = "GPL";

static __always_inline enum verdict scan(struct weir_work *work, struct weir_arena *arena,
                                         __u32 offset, struct weir_account *account)
{
    const struct weir_plan *plan = arena_at(arena, offset);

    work->counters.scanned++;
    work->scan.plan = offset;
    work->scan.len = work->frame.payload_len;
    work->scan.verdict = PLAIN;
    work->hit_rules.count = 0;
    open_budget(work, plan, account->credit);
    if (rarely(!search(work, arena)) || (rarely(work->scan.found_count) && !confirm(work, arena)))
        work->scan.verdict = plan->holds ? HOLD : HIT;
    work->hit = work->scan.verdict != PLAIN;
    work->counters.hits += work->hit;
    settle(work, account);
    return work->scan.verdict;
}

static __always_inline bool is_only_stored(const struct weir_frame *frame,
                                           const struct weir_direction_config *config)
{
    return config->depth && weir_leq(frame->seq + frame->payload_len, config->isn + config->depth);
}

static __always_inline bool unusual(const struct weir_frame *frame,
                                    const struct weir_direction_config *config)
{
    if (frame->odd || (is_kept_data(frame, config) && !is_only_stored(frame, config)))
        return true;
    return frame->key.proto == WEIR_TCP &&
           ((frame->flags & ~WEIR_TCP_PSH) != WEIR_TCP_ACK ||
            (frame->odd_options && config->reason != WEIR_REASON_BYPASSED));
}

/* Judges the packet by itself, without the flow's lock. */
static __always_inline enum verdict inspect(void *packet, bool xdp, struct weir_work *work,
                                            struct weir_flow *flow)
{
    struct weir_arena *arena = LOOKUP(weir_arena, 0);
    const struct weir_frame *frame = &work->frame;
    __u64 side = bounded(frame->side, 1);
    const struct weir_direction_config *config = &flow->config[side];
    bool summed = config->flags & WEIR_CONFIG_CHECKSUM;
    __u32 offset = config->plan;

    if (rarely(!arena || unusual(frame, config)))
        return HOLD;

    /* A packet that will be passed anyway matters only if it can hold the flow. */
    const struct weir_plan *plan = arena_at(arena, offset);
    bool hits_hold = config->flags & WEIR_CONFIG_HITS_HOLD;
    bool scanned = offset && (plan->holds || hits_hold || flow->armed[side] == flow->epoch);
    bool headers = (config->flags & WEIR_CONFIG_RECORDS) &&
                   start_records(work, WEIR_READ(flow->state.half[side].record_end));

    if ((scanned || summed || headers) && !load_payload(packet, xdp, work))
        return HOLD;
    if (headers)
        weir_follow_records(work);
    if (summed && !checksum_ok(work))
        return HOLD;
    if (scanned && scan(work, arena, offset, &flow->accounts[side]) != PLAIN)
        return hits_hold ? HOLD : work->scan.verdict;
    if (rarely(is_kept_data(frame, config)))
        return HIT;
    if (scanned)
        return PLAIN;
    if (offset)
        return HIT;
    flow->accounts[side].gain += worth_of(frame);
    return PLAIN;
}

/* Packet mode's scan, apart so that the other mode's stays in line. */
__noinline int weir_plan_hits(struct weir_work *work, struct weir_arena *arena, __u32 plan)
{
    return !work || !arena || scan(work, arena, plan, &work->account) != PLAIN;
}

/* Scans with the plan of the packet's source port, or of its target port. */
static __always_inline bool port_hits(struct weir_work *work, struct weir_arena *arena, __u32 plans,
                                      bool target)
{
    const struct weir_frame *frame = &work->frame;
    __u32 table = 2 * (frame->key.proto == WEIR_UDP) + target;
    __u32 port = frame->key.port[bounded(frame->side ^ target, 1)];
    const __u32 *plan = arena_at(arena, plans + (table << 16 | port) * sizeof(*plan));

    return *plan && weir_plan_hits(work, arena, *plan);
}

/* Packet mode keeps no state: a packet is skipped unless it hits. */
static __always_inline bool decide_alone(void *packet, bool xdp, struct weir_work *work,
                                         const struct weir_control *control)
{
    struct weir_arena *arena = LOOKUP(weir_arena, 0);
    const struct weir_frame *frame = &work->frame;
    __u32 generation = WEIR_READ(control->generation), plans = WEIR_READ(control->port_plans);

    if (!arena || !plans || frame->odd || !load_payload(packet, xdp, work) ||
        port_hits(work, arena, plans, false) || port_hits(work, arena, plans, true) ||
        generation != WEIR_READ(control->generation)) {
        work->counters.passed++;
        return false;
    }
    work->by_iface[bounded(work->iface, WEIR_IFACES - 1)].skipped++;
    work->counters.skipped[WEIR_REASON_NO_HIT]++;
    work->counters.skipped_bytes += frame->len;
    return true;
}

/* For a frame that is parsed. */
static __always_inline bool decide_in_flow(void *packet, bool xdp, struct weir_work *work,
                                           const struct weir_control *control, __u64 iface,
                                           bool queued)
{
    struct weir_frame *frame = &work->frame;
    __u32 serial = 0;
    struct weir_flow *flow = find_flow(work, control, &serial);

    if (!flow)
        return false;

    const struct weir_iface *own = &control->ifaces[bounded(iface, WEIR_IFACES - 1)];
    /* In a pause a flow is still followed, since Suricata must learn what was skipped before. */
    __u32 config_id = control->paused || (xdp && own->hidden_vlan) ? 0 : WEIR_READ(flow->config_id);
    enum verdict verdict = HOLD;

    work->records.read = work->hit = false;
    if (usually(config_id && frame->len <= own->max_len))
        verdict = inspect(packet, xdp, work, flow);
    if (rarely(!lock(work, flow))) {
        __sync_fetch_and_add(&channel_of(flow, frame)->missed, 1);
        return false;
    }

    __u64 now = packet_time(control);
    bool skip =
        flow->serial == serial &&
        (usually(verdict == PLAIN && skip_as_predicted(work, flow, control, config_id, now)) ||
         follow(work, flow, control, config_id, verdict, now, queued ? QUEUED : CAPTURED));

    release(&flow->lock, flow->lock + 1);
    if (usually(!control->audit))
        return skip;
    weir_leave_mark(weir_mark_hash(frame, serial, control->seed), skip);
    return false;
}

/* True to skip the packet. The caller has set the frame's length and tag. */
static __always_inline bool decide(void *packet, bool xdp, struct weir_work *work,
                                   const struct weir_control *control, __u64 iface, bool queued)
{
    struct weir_frame *frame = &work->frame;

    work->iface = iface;
    work->by_iface[bounded(iface, WEIR_IFACES - 1)].seen++;
    frame->vlan_mask = control->vlan_mask;
    frame->key.iface = control->spanning ? 0 : iface;
    if (!load_frame(packet, xdp, work))
        return false;

    bool parsed = usually(!queued && weir_parse_usual_frame(work->head, frame)) ||
                  weir_frame_parse(work->head, frame);

    forget();
    /* A queue has no packet mode and no tunnels. On Linux 6.1 its program has no stack for them. */
    if (rarely(control->packet_mode))
        return parsed && !queued && !control->paused && decide_alone(packet, xdp, work, control);
    if (!queued && rarely(weir_may_be_tunnel(frame, parsed, &control->decoders)))
        parsed = unwrap(packet, xdp, work, control, parsed);

    bool skip = parsed && decide_in_flow(packet, xdp, work, control, iface, queued);

    if (rarely(control->dataset_writes))
        weir_note_hosts(work, control->dataset_writes, parsed);
    if (!queued && rarely(work->outer.entered))
        leave_tunnel(work, control);
    return skip;
}

/* A global function, so that the verifier does not follow each result on its own. */
__noinline int weir_iface_of(const struct weir_control *control, __u32 ifindex)
{
    for (int i = 0; control && i < WEIR_IFACES; i++) {
        if (control->ifaces[i].ifindex == ifindex)
            return i;
    }
    return -1;
}

static __always_inline int find_iface(const struct weir_control *control, __u32 ifindex)
{
    if (usually(control->ifaces[0].ifindex == ifindex) || control->clock)
        return 0;
    return weir_iface_of(control, ifindex);
}

static __always_inline bool claim(struct weir_work *work)
{
    return work && !__sync_val_compare_and_swap(&work->busy, 0, 1);
}

/* Claims a spare work area and returns its number. If there is none, the packet is passed unread,
 * and every flow is held since it may have been theirs. */
__noinline int weir_claim_spare(struct weir_control *control)
{
    for (int number = 0; number < WEIR_SPARE_AREAS; number++) {
        if (claim(LOOKUP(weir_work, number)))
            return number;
    }
    if (control)
        weir_note_unread(control);
    return -1;
}

/* A program can be preempted, or interrupted by another on the same CPU. */
static __always_inline struct weir_work *claim_work(struct weir_control *control)
{
    __u32 number = WEIR_SPARE_AREAS + bpf_get_smp_processor_id();

    struct weir_work *work = LOOKUP(weir_work, number);

    return usually(claim(work)) ? work : LOOKUP(weir_work, weir_claim_spare(control));
}

/* A tag that Suricata gets and XDP has not seen lately was kept apart from its frame. */
static __always_inline void note_vlan(const struct xdp_md *ctx, struct weir_control *control,
                                      __u64 iface)
{
    const __u8 *head = (const __u8 *)(long)ctx->data; /* NOLINT(performance-no-int-to-ptr) */

    if ((long)(head + 16) > (long)ctx->data_end || !weir_is_vlan(weir_be16(head + 12)))
        return;

    __u32 *seen = &control->xdp_vlans[bounded(iface, WEIR_IFACES - 1)]
                                     [bounded(weir_be16(head + 14), WEIR_VLANS - 1)];
    __u32 now = weir_coarse_time(bpf_ktime_get_coarse_ns());

    /* Seldom written, since every CPU reads it. */
    if (WEIR_READ(*seen) != now)
        WEIR_WRITE(*seen, now);
}

SEC("xdp.frags")
int weir_xdp(struct xdp_md *ctx)
{
    struct weir_control *control = LOOKUP(weir_control, 0);
    int iface = control ? find_iface(control, ctx->ingress_ifindex) : -1;

    if (!control || iface < 0)
        return XDP_PASS;
    note_vlan(ctx, control, iface);

    struct weir_work *work = claim_work(control);

    if (!work)
        return XDP_PASS;
    work->frame.wire_len = bpf_xdp_get_buff_len(ctx);
    work->frame.stripped_tag = control->clock ? 0 : WEIR_TAG_STRIPPED_LATER;

    bool skip = decide(ctx, true, work, control, iface, false);

    if (!skip && rarely(control->delivers))
        weir_hold_if_untied(work, control);
    release(&work->busy, 0);
    return skip ? XDP_DROP : XDP_PASS;
}

/* Returns how many bytes of the packet reach Suricata. */
SEC("socket")
int weir_filter(struct __sk_buff *skb)
{
    struct weir_control *control = LOOKUP(weir_control, 0);
    int iface = control ? find_iface(control, skb->ifindex) : -1;
    __u32 keep = -1U;

    if (!control || iface < 0)
        return (int)keep;

    const struct weir_iface *own = &control->ifaces[bounded(iface, WEIR_IFACES - 1)];
    enum copy_start copy = rarely(own->copy_to) ? weir_start_copy(skb, control, iface) : COPY_PASS;
    __u32 classic_len = own->classic_len;

    if (copy == COPY_DISCARD)
        return 0;
    if (rarely(classic_len)) {
        const struct weir_classic *filter = LOOKUP(weir_classic, iface);

        keep = filter ? classic_run(skb, filter, classic_len) : 0;
        if (keep < skb->len)
            return (int)keep;
    }

    struct weir_work *work = claim_work(control);

    if (!work)
        return (int)keep;
    work->frame.wire_len = skb->len;
    work->frame.stripped_tag = skb->vlan_present ? skb->vlan_tci | WEIR_TAG_STRIPPED : 0;
    work->may_copy = copy == COPY_MAY;
    if (decide(skb, false, work, control, iface, false)) {
        keep = 0;
        if (rarely(work->may_copy))
            weir_order_copy(own->copy_to);
    } else if (rarely(control->delivers)) {
        weir_hold_if_untied(work, control);
    }
    release(&work->busy, 0);
    return (int)keep;
}

/* Takes weir_filter()'s place on an NFQUEUE's socket. Returns 0 to park the packet. */
SEC("socket")
int weir_queue_filter(struct __sk_buff *skb)
{
    struct weir_control *control = LOOKUP(weir_control, 0);
    struct queue_message message = {0};

    if (!control || !weir_read_message(skb, &message))
        return -1;

    int iface = find_iface(control, message.queue_number + 1);
    struct weir_queue *queue = LOOKUP(weir_queues, iface);
    struct weir_work *work = NULL;

    if (!queue)
        return -1;
    if (!queue_has_room(queue, message.entry.id)) {
        weir_note_unread(control);
        return -1;
    }
    if (is_repeated(queue, message.entry.mark))
        message.entry.kind = WEIR_QUEUED_REPEATED;
    else if (!message.packet_len)
        weir_note_unread(control);
    else
        work = claim_work(control);
    if (work) {
        __u64 passed = work->counters.passed;

        work->frame_at = message.packet_at;
        work->frame.wire_len = message.packet_len;
        work->frame.raw_ip = true;
        if (decide(skb, false, work, control, iface, true))
            message.entry.kind = WEIR_QUEUED_PARKED;
        else if (work->counters.passed != passed)
            message.entry.kind = WEIR_QUEUED_FOLLOWED;
        else
            weir_hold_if_untied(work, control);
        message.entry.flow = weir_key_hash(&work->frame.key, control->seed);
        release(&work->busy, 0);
    }
    publish(queue, iface, &message.entry);
    return message.entry.kind == WEIR_QUEUED_PARKED ? 0 : -1;
}

struct {
    __uint(type, BPF_MAP_TYPE_PROG_ARRAY);
    __uint(key_size, sizeof(__u32));
    __uint(value_size, sizeof(__u32));
    __uint(max_entries, 1);
} weir_programs SEC(".maps");

/* For a socket that has no room for the filter itself. That counts against net.core.optmem_max,
 * which before Linux 6.9 is 20 KB by default. A program that it calls does not count. */
SEC("socket")
int weir_socket(struct __sk_buff *skb)
{
    bpf_tail_call_static(skb, &weir_programs, 0);
    return -1;
}
