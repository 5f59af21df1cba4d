// SPDX-License-Identifier: GPL-2.0-only
#include "suricata/engine/split.h"

#include "suricata/engine/plugin.h"

#define LOCKS 4096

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

    return control->split || (!weir_plugin.offline && control->decoders.enabled &&
                              (packet->recursion_level || !control->decoders.depth));
}

bool weir_is_split(const Packet *packet)
{
    const Flow *flow = packet->flow;

    if (weir_plugin.kernel.control->split)
        return true;
    if (!weir_may_be_split(packet) || !(packet->recursion_level || flow->recursion_level))
        return false;
    /* With autofp, one worker gets a flow's packets from all rings. */
    return !flow->thread_id[0] || flow->thread_id[0] != flow->thread_id[1] ||
           !strcmp(RunmodeGetActive(), "autofp");
}
