/* SPDX-License-Identifier: GPL-2.0-only */
/* In a container each version of a program has a profile of its own. A new one takes over the facts
 * of the others before it runs, since what it did before user space heard of it would be learned.
 */
#pragma once

#include "bpf/host/fact.bpf.h"

static __always_inline bool is_other_version(const struct weir_host_profile *one,
                                             const struct weir_host_profile *other)
{
    const __u64 *own = (const void *)&one->key, *theirs = (const void *)&other->key;
    __u64 difference = 0;

    if (one == other || !other->used || !other->key.image || other->dropped)
        return false;
    for (__u32 word = 1; word < sizeof(one->key) / 8; word++) /* all but the image */
        difference |= own[word] ^ theirs[word];
    return !difference;
}

/* The furthest state counts, and the latest new fact. */
static __always_inline void inherit_stage(struct weir_host_stage *stage,
                                          const struct weir_host_stage *from)
{
    if (from->state && (!stage->state || from->quiet_ms < stage->quiet_ms))
        stage->quiet_ms = from->quiet_ms;
    if (from->state > stage->state)
        stage->state = from->state;
}

/* Takes the fact at scratch->source_at, and moves on. False if there is none. */
static __always_inline bool read_source_fact(struct scratch *scratch,
                                             const struct weir_host_facts *from)
{
    if (scratch->source_at >= WEIR_HOST_FACT_POOL)
        return false;
    bpf_probe_read_kernel(&scratch->fact, sizeof(scratch->fact),
                          &from->pool[bounded(scratch->source_at, WEIR_HOST_FACT_POOL - 1)]);
    scratch->source_at += weir_host_fact_size(&scratch->fact);
    return scratch->fact.kind;
}

/* Each step takes one fact, or goes on to the next profile. */
static long inherit_step(__u64 step, struct walk *walk)
{
    struct scratch *scratch = walk->scratch;
    struct weir_host_profile *heir = profile_at(scratch->heir);
    const struct weir_host_profile *source = profile_at(scratch->source);

    if (!heir || !source)
        return 1;
    if (!scratch->source_at && !is_other_version(heir, source)) {
        scratch->source++;
    } else if (!read_source_fact(scratch, &source->facts)) {
        inherit_stage(&heir->facts.stages[0], &source->facts.stages[0]);
        inherit_stage(&heir->facts.stages[1], &source->facts.stages[1]);
        if (source->facts.accept_until > heir->facts.accept_until)
            heir->facts.accept_until = source->facts.accept_until;
        scratch->source++;
        scratch->source_at = 0;
    } else if (!weir_has_fact(scratch->user, scratch->heir)) {
        weir_learn(scratch->user, scratch->heir, weir_host_fact_key(scratch->hash, &scratch->fact));
    }
    return 0;
}

/* For a profile that has just become a task's owner. Its facts are seen from now on. */
__noinline int weir_begin_facts(__u32 user, __u32 slot)
{
    struct weir_host_profile *profile = profile_at(slot);
    struct scratch *scratch = scratch_for(user);
    struct walk walk = {scratch};

    if (!profile || !scratch || profile->facts.stages[0].state != WEIR_HOST_FACTS_UNSEEN)
        return 0;
    if (profile->key.image) {
        scratch->user = user;
        scratch->heir = slot;
        scratch->source = scratch->source_at = 0;
        bpf_loop(WEIR_HOST_PROFILES * WEIR_HOST_FACT_KEYS, inherit_step, &walk, 0);
    }
    if (!weir_control.paused)
        __sync_val_compare_and_swap(&profile->facts.stages[0].state, WEIR_HOST_FACTS_UNSEEN,
                                    WEIR_HOST_FACTS_TRAINING);
    return 0;
}
