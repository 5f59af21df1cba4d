// SPDX-License-Identifier: GPL-2.0-only
#include "suricata/engine/split.h"

#define LOCKS 4096

/* By the flow's hash, since its first packets have no flow yet. */
static struct {
    pthread_mutex_t mutex __attribute__((aligned(64)));
} locks[LOCKS] = {[0 ... LOCKS - 1] = {PTHREAD_MUTEX_INITIALIZER}};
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
