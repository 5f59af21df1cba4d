// SPDX-License-Identifier: GPL-2.0-only
#include "suricata/engine/handover.h"

#include "suricata/engine/arrival.h"
#include "suricata/engine/audit.h"
#include "suricata/engine/catch_up.h"
#include "suricata/engine/causes.h"
#include "suricata/engine/flow_hashes.h"
#include "suricata/engine/flow_profile.h"
#include "suricata/engine/gre.h"
#include "suricata/engine/model.h"
#include "suricata/engine/nfqueue.h"
#include "suricata/engine/plugin.h"
#include "suricata/engine/session.h"
#include "suricata/engine/split.h"
#include "suricata/engine/tls.h"
#include "suricata/engine/trial.h"

/* Most flows end sooner, and would not repay their hand-over. */
#define MIN_PACKETS 16
/* A TLS flow has that many after one short response. */
#define MIN_TLS_PACKETS 32
#define RETRY_PACKETS 256
#define GATE_PACKETS 8

FlowStorageId weir_handover_storage;
/* Shared by the flows that were shunned before they were followed, and never written. */
static struct followed never_followed;

static struct followed *followed_of(Flow *flow)
{
    return FlowGetStorageById(flow, weir_handover_storage);
}

static void close_slot(struct followed *followed)
{
    weir_slot_close(&followed->slot);
    weir_flow_hashes_remove(followed->hash);
}

void weir_handover_free(void *data)
{
    struct followed *followed = data;

    if (followed == &never_followed)
        return;
    if (followed->slot.flow)
        close_slot(followed);
    free(followed->choices[0].gates.items);
    free(followed->choices[1].gates.items);
    free(followed);
}

/* Returns, locked, the followed flow that the packet may belong to. */
static Flow *lock_flow(const Packet *packet)
{
    if (!weir_flow_hashes_may_have(packet->flow_hash))
        return NULL;

    FlowBucket *bucket = &flow_hash[packet->flow_hash % flow_config.hash_size];
    Flow *flow;

    FBLOCK_LOCK(bucket);
    for (flow = bucket->head; flow; flow = flow->next) {
        if (flow->flow_hash != packet->flow_hash)
            continue;
        /* An ICMP error belongs to the flow that it quotes. */
        if (packet->proto == flow->proto && packet->sp + packet->dp != flow->sp + flow->dp)
            continue;
        FLOWLOCK_WRLOCK(flow);
        if (followed_of(flow) && followed_of(flow)->slot.flow)
            break;
        FLOWLOCK_UNLOCK(flow);
    }
    FBLOCK_UNLOCK(bucket);
    return flow;
}

bool weir_before_packet(Packet *packet)
{
    Flow *flow = lock_flow(packet);

    if (!flow)
        return false;

    bool bypassed = FlowIsBypassed(flow);

    weir_catch_up_to_packet(flow, followed_of(flow), packet);
    FLOWLOCK_UNLOCK(flow);
    return bypassed;
}

static bool open_slot(Flow *flow, struct followed *followed, const Packet *packet,
                      const DetectEngineThreadCtx *detector)
{
    struct weir_frame frame;

    if (!weir_parse_packet(packet, &frame) || frame.quoted || frame.key.proto != flow->proto ||
        (!weir_plugin.offline &&
         weir_plugin.interfaces.items[frame.iface].attach == WEIR_ATTACH_NONE))
        return false;

    if (has_turned(flow, followed))
        followed->hints = (struct weir_flow_hints){0};
    followed->reversed = flow->flags & FLOW_DIR_REVERSED;
    followed->client_side = frame.side ^ !PKT_IS_TOSERVER(packet);
    followed->modelled = weir_has_session(flow);

    struct weir_streams streams = streams_of(flow, followed);
    struct weir_guess guess = weir_model_guess(&streams);
    int result = weir_slot_open(&weir_plugin.kernel, &followed->slot, &frame.key,
                                weir_is_split(packet, detector), &guess);

    if (result == -ENOSPC)
        WEIR_COUNT_EVENT(no_room);
    if (result < 0)
        return false;
    /* Late is safe. A packet that only the plugin counts could take a later copy's snapshot. */
    followed->opened_at =
        weir_arrival_now(packet, &weir_plugin.kernel.control->ifaces[frame.iface]);
    weir_rings_open(&followed->rings, followed->slot.flow, packet);
    followed->hash = flow->flow_hash;
    followed->rebuilt = followed->rebuilt_ahead = 0;
    followed->probed = false;
    weir_trial_start(&followed->trial);
    weir_flow_hashes_add(followed->hash);
    return true;
}

/* Packets that were in the ring when the slot opened have outdated its guess. */
static void guess_again(const Flow *flow, struct followed *followed)
{
    struct weir_streams streams = streams_of(flow, followed);
    struct weir_guess guess = weir_model_guess(&streams);

    weir_slot_guess_again(&followed->slot, &guess);
}

/* Stops skipping, and frees the slot once every skipped packet has been accounted for. */
static void take_back(struct followed *followed)
{
    struct weir_flow_state state;

    weir_slot_suspend(&followed->slot);
    weir_slot_present(&followed->slot, &state);
    if (!weir_slot_has_pending(&followed->slot, &state))
        close_slot(followed);
}

static bool keeps_slot(const Flow *flow, struct followed *followed)
{
    bool scans = followed->choices[0].plan || followed->choices[1].plan;

    if (weir_slot_miscounts(&followed->slot)) {
        followed->trial.rest = RETRY_PACKETS;
        return false;
    }
    return weir_trial_goes_on(&followed->trial, &followed->slot, scans, weir_carries_tunnel(flow));
}

static int set_config(struct followed *followed, const struct weir_flow_profile *profile,
                      const struct weir_rules *rules, struct weir_detect_context *context)
{
    struct weir_direction_config config[2];
    const struct weir_flow *current = followed->slot.flow;

    for (int sender = 0; sender < 2; sender++) {
        struct weir_direction direction = weir_direction_of(profile, sender, context);
        struct weir_choice *choice = &followed->choices[sender];
        int result =
            weir_groups_choose(&weir_plugin.kernel.groups, &rules->set, &direction, choice);

        if (result < 0) {
            weir_slot_suspend(&followed->slot);
            return result;
        }
        config[followed->client_side ^ sender] = profile->config[sender];
        config[followed->client_side ^ sender].plan = choice->plan;
    }
    for (int sender = 0; sender < 2; sender++)
        config[followed->client_side ^ sender].limits = weir_limit_flags(context, sender);
    /* A new config costs a trip through the ring. If the arena started over between the two
     * choices, the first one's generation is stale and is never armed. */
    if (!followed->slot.config_id || current->generation != followed->choices[0].generation ||
        memcmp(current->config, config, sizeof(config)) != 0)
        weir_slot_set_config(&followed->slot, followed->choices[0].generation, config);
    followed->profile = *profile;
    return 0;
}

static bool config_is_current(const struct followed *followed,
                              const struct weir_flow_profile *profile,
                              struct weir_detect_context *context)
{
    if (!followed->slot.config_id || memcmp(profile, &followed->profile, sizeof(*profile)) != 0 ||
        followed->choices[0].generation != WEIR_READ(weir_plugin.kernel.control->generation))
        return false;

    /* Whatever can change a gate's answer stops skipping, so gates need checking only before
     * skipping resumes. But one channel may resume before the other's ring is read. */
    bool all = followed->probed || followed->slot.flow->split;
    /* An open gate's rule may hold the flow at every packet, and then no probe comes. */
    bool open = weir_slot_got(&followed->slot) % GATE_PACKETS == 0;

    for (int sender = 0; (all || open) && sender < 2; sender++) {
        struct weir_direction direction = weir_direction_of(profile, sender, context);

        if (!weir_choice_is_valid(&followed->choices[sender], &direction, all))
            return false;
    }
    return true;
}

static void set_limits(struct followed *followed, const struct weir_detect_context *context)
{
    struct weir_flow *slot = followed->slot.flow;
    struct weir_limits limits = weir_limits_of(context, &followed->probe, followed->client_side);
    int other = !followed->probed_side;

    /* Suricata may be behind in the other channel, so only its own probe shows what is left. */
    if (slot->split && slot->armed[other] == followed->probe.epoch) {
        limits.usage.packets[other] = slot->limits.usage.packets[other];
        limits.usage.bytes[other] = slot->limits.usage.bytes[other];
    }
    slot->limits = limits;
}

static void arm(struct followed *followed, const struct weir_detect_context *context)
{
    if (followed->slot.flow->config[0].limits)
        set_limits(followed, context);
    weir_slot_arm(&followed->slot, followed->probed_side, &followed->probe);
    weir_trial_note_armed(&followed->trial, &followed->slot);
    if (!followed->was_armed)
        WEIR_COUNT_EVENT(handed_over);
    followed->was_armed = true;
}

static void update_kernel(Flow *flow, struct followed *followed, struct weir_flow_profile *profile,
                          struct weir_detect_context *context)
{
    const struct weir_rules *rules = weir_rules_of(context->detector);
    Packet *packet = context->packet;

    /* The first packet that a new engine inspects resets the flow's variables. */
    if (!rules ||
        (!(profile->traits[0] & WEIR_IS_UNINSPECTED) && flow->de_ctx_version != rules->version)) {
        weir_slot_suspend(&followed->slot);
        return;
    }
    weir_admit_gre(packet, context->detector);
    weir_learn_hints(&followed->hints, packet, profile);
    context->lists = &rules->lists;
    if (!config_is_current(followed, profile, context)) {
        int result = set_config(followed, profile, rules, context);

        if (result == -ENOSPC)
            WEIR_COUNT_EVENT(no_room);
        if (result < 0 && result != -EAGAIN)
            followed->trial.rest = RETRY_PACKETS;
    }
    /* A probe from before a new config arms nothing. */
    if (followed->probed && followed->probe.config_id == followed->slot.config_id &&
        followed->slot.config_id &&
        (FlowIsBypassed(flow) || weir_flow_at_rest(packet, rules, profile, &followed->hints)))
        arm(followed, context);
}

static struct followed *start_following(Flow *flow)
{
    struct followed *followed = calloc(1, sizeof(*followed));

    if (followed)
        FlowSetStorageById(flow, weir_handover_storage, followed);
    return followed;
}

/* Leaves the flow with Suricata for good. A packet that the kernel cannot tie to it does not hold
 * it, so a flowbit or tag that such a packet sets would come too late for those behind it. */
static void shun(Flow *flow)
{
    struct followed *followed = followed_of(flow);

    if (!followed)
        FlowSetStorageById(flow, weir_handover_storage, &never_followed);
    else if (followed != &never_followed)
        followed->shunned = true;
}

static bool is_young(const Flow *flow, const Packet *packet)
{
    bool encrypted = flow->alproto == ALPROTO_TLS && (flow->flags & FLOW_NOPAYLOAD_INSPECTION);

    return flow->todstpktcnt + flow->tosrcpktcnt < (encrypted ? MIN_TLS_PACKETS : MIN_PACKETS) &&
           !FlowIsBypassed(flow) && !(encrypted && weir_tls_promises_more(packet));
}

/* Suricata's flows span its queues and rings, but the kernel follows each direction on one. */
static bool has_strayed(const Packet *packet, struct followed *followed)
{
    if (!followed || followed == &never_followed)
        return false;
    return weir_rings_changed(&followed->rings, packet) ||
           (weir_plugin.queued && followed->slot.flow &&
            followed->slot.flow->key.iface != weir_nfqueue_index(packet));
}

static void note_cause(const Packet *packet, DetectEngineThreadCtx *detector)
{
    struct followed *followed = followed_of(packet->flow);
    struct weir_handover_view view = {.shunned = followed == &never_followed};

    view.young = (!followed || view.shunned) && is_young(packet->flow, packet);
    if (followed && !view.shunned)
        view = (struct weir_handover_view){.causes = &followed->causes,
                                           .slot = followed->slot.flow,
                                           .resting = followed->trial.rest > 0,
                                           .shunned = followed->shunned,
                                           .was_armed = followed->was_armed,
                                           .would_skip = followed->audited.unseen};
    weir_causes_judge(packet, detector, &view);
}

static void note_inspected(struct followed *followed, const Packet *packet)
{
    if (followed->inspected == packet)
        followed->inspected = NULL;
    /* The flow may have been armed while this waited in another ring, and a flowbit or tag that it
     * set must count from now. */
    if (followed->slot.flow && weir_may_stray(packet, packet->flow)) {
        weir_slot_disarm(&followed->slot);
        followed->probed = false;
    }
}

void weir_after_packet(Packet *packet, DetectEngineThreadCtx *detector)
{
    Flow *flow = packet->flow;

    if (weir_is_wrapped(packet) || has_strayed(packet, followed_of(flow)))
        shun(flow);
    note_cause(packet, detector);
    if (followed_of(flow) ? followed_of(flow) == &never_followed : is_young(flow, packet))
        return;

    struct weir_detect_context context = {.detector = detector, .packet = packet};
    struct followed *followed = followed_of(flow);
    struct weir_flow_profile profile;

    if (followed)
        note_inspected(followed, packet);
    if (followed && weir_audit_check_alerts(&followed->audited, packet))
        return;

    /* In a pause a bypassed flow keeps its slot, since nothing could give it another. */
    bool wanted = !(followed && (followed->trial.rest || followed->shunned)) &&
                  (!weir_is_paused() || FlowIsBypassed(flow)) &&
                  !WEIR_READ(weir_plugin.stale_vlan) &&
                  weir_flow_profile_of(flow, weir_rules_of(detector), &profile);

    if (!followed && !(wanted && (followed = start_following(flow))))
        return;
    followed->trial.rest -= followed->trial.rest > 0;
    if (followed->slot.flow && followed->modelled && weir_slot_is_unused(&followed->slot))
        guess_again(flow, followed);
    if (!followed->slot.flow && wanted && !open_slot(flow, followed, packet, detector))
        followed->trial.rest = RETRY_PACKETS;
    if (!followed->slot.flow)
        return;

    /* A session that began since needs a new slot, whose counts are from that session alone. So
     * does a flow that has turned, since its records then lack the TTLs that the slot knows. */
    wanted &= (followed->modelled || !weir_has_session(flow)) && !has_turned(flow, followed);
    /* No logger sees the next packet of a bypassed flow, so it gets no second chance. */
    if (wanted && (FlowIsBypassed(flow) || keeps_slot(flow, followed)))
        update_kernel(flow, followed, &profile, &context);
    else
        take_back(followed);
    followed->probed = false;
    if (followed->slot.flow)
        weir_postpone_end(flow, followed);
}

void weir_after_bypassed_packet(Packet *packet, DetectEngineThreadCtx *detector)
{
    Flow *flow = lock_flow(packet);

    if (!flow)
        return;
    if (FlowIsBypassed(flow)) {
        packet->flow = flow;
        weir_after_packet(packet, detector);
        packet->flow = NULL;
    }
    FLOWLOCK_UNLOCK(flow);
}

void weir_end_flow(Flow *flow)
{
    struct followed *followed = followed_of(flow);

    if (!followed || !followed->slot.flow)
        return;
    weir_catch_up_to_end(flow, followed);
    close_slot(followed);
}
