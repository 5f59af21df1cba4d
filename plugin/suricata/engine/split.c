// SPDX-License-Identifier: GPL-2.0-only
#include "suricata/engine/split.h"

#include "suricata/engine/arrival.h"
#include "suricata/engine/plugin.h"

#define LOCKS 4096
/* A packet that has not come by then was dropped, and is not in another ring. */
#define STRAY_NS 1000000000ULL

/* By the flow's hash, since its first packets have no flow yet. */
static struct {
    pthread_mutex_t mutex __attribute__((aligned(64)));
} locks[LOCKS]; /* zeros are an unlocked mutex on Linux */
static __thread pthread_mutex_t *held;

void weir_split_lock(const Packet *packet)
{
    held = packet->flags & PKT_WANTS_FLOW ? &locks[packet->flow_hash % LOCKS].mutex : NULL;
    if (held)
        pthread_mutex_lock(held);
}

void weir_split_unlock(void)
{
    if (held)
        pthread_mutex_unlock(held);
}

/* A tunnelled packet gets its ring by the outer header, whose source port may differ between the
 * directions of the flow inside. */
bool weir_may_be_split(const Packet *packet)
{
    const struct weir_control *control = weir_plugin.kernel.control;

    return control->split || weir_plugin.steered ||
           (!weir_plugin.offline && control->decoders.enabled &&
            (packet->recursion_level || !control->decoders.depth));
}

/* True if something else than the flow's own hash picks the packet's ring. */
static bool has_any_ring(const Packet *packet)
{
    return weir_plugin.steered || packet->recursion_level || packet->flow->recursion_level;
}

bool weir_is_split(const Packet *packet, const DetectEngineThreadCtx *detector)
{
    const FlowThreadId *firsts = packet->flow->thread_id;

    if (weir_plugin.kernel.control->split)
        return true;
    if (!weir_may_be_split(packet) || !has_any_ring(packet))
        return false;
    /* With autofp, one worker gets a flow's packets from all rings. */
    return !detector || firsts[0] != detector->tv->id || firsts[1] != detector->tv->id ||
           !strcmp(RunmodeGetActive(), "autofp");
}

/* Each ring's thread has a pool of packets of its own. NULL if that was empty. */
static const void *ring_of(const Packet *packet)
{
    return (packet->root ?: packet)->pool;
}

static struct weir_route route_of(const Packet *packet)
{
    return (struct weir_route){ring_of(packet), pthread_self()};
}

void weir_rings_open(struct weir_rings *rings, const struct weir_flow *slot, const Packet *packet)
{
    *rings = (struct weir_rings){.of = {rings->of[0], rings->of[1]}};
    if (slot->split)
        return;
    rings->of[0] = rings->of[1] = ring_of(packet);
    if (!weir_may_stray(packet, packet->flow))
        rings->usual[0] = route_of(packet);
}

bool weir_rings_changed(struct weir_rings *rings, const Packet *packet)
{
    if (packet->proto != packet->flow->proto || !has_any_ring(packet) || !ring_of(packet))
        return false;

    const void **ring = &rings->of[!PKT_IS_TOSERVER(packet)];

    *ring = *ring ?: ring_of(packet);
    return *ring != ring_of(packet);
}

bool weir_may_stray(const Packet *packet, const Flow *flow)
{
    return packet->proto != flow->proto || weir_is_rebuilt(packet);
}

bool weir_rings_is_stray(struct weir_rings *rings, int channel, const Packet *packet,
                         const Flow *flow)
{
    struct weir_route route = route_of(packet), *usual = &rings->usual[channel];

    if (weir_may_stray(packet, flow))
        return usual->ring && ((route.ring && route.ring != usual->ring) ||
                               !pthread_equal(route.worker, usual->worker));
    if (route.ring)
        *usual = route;
    return false;
}

void weir_rings_note(struct weir_rings *rings, const struct weir_flow *slot, const Packet *packet,
                     const struct weir_frame *frame)
{
    uint32_t errors = WEIR_READ(slot->icmp_errors);

    if (errors == rings->icmp_errors)
        return; /* any more came before the slot was opened, or found it locked */
    rings->icmp_errors += frame->quoted;
    if (errors != rings->awaited)
        rings->errors_due = weir_nanoseconds(packet->ts) + STRAY_NS;
    else if (weir_nanoseconds(packet->ts) >= rings->errors_due)
        rings->icmp_errors = errors;
    rings->awaited = errors;
}

void weir_rings_note_gap(struct weir_rings *rings, const struct weir_flow *slot,
                         const Packet *packet, int32_t gap)
{
    uint32_t detours = WEIR_READ(slot->detours);

    if (gap > (int64_t)rings->uncounted) {
        if (weir_plugin.steered || detours != rings->detours)
            rings->wary_until = weir_nanoseconds(packet->ts) + STRAY_NS;
        rings->detours = detours;
    }
    rings->uncounted = 0;
}

bool weir_rings_lag(const struct weir_rings *rings, const struct weir_flow *slot,
                    const Packet *packet)
{
    return !weir_plugin.offline && (rings->icmp_errors != WEIR_READ(slot->icmp_errors) ||
                                    weir_nanoseconds(packet->ts) < rings->wary_until);
}
