// SPDX-License-Identifier: GPL-2.0-only
#include "suricata/offload/groups.h"

#include "suricata/offload/port_plans.h"

#include <search.h>

/* A full arena is emptied at most this often, since every flow must then be checked anew. */
#define RESTART_SECONDS 60
/* Groups without rules take no room in the arena, so their number needs its own bound. */
#define GROUPS_MAX 8192

struct group {
    weir_selection selection;
    uint32_t plan;
};

static int compare_groups(const void *left, const void *right)
{
    const weir_selection *a = &((const struct group *)left)->selection;
    const weir_selection *b = &((const struct group *)right)->selection;

    if (a->count != b->count)
        return a->count < b->count ? -1 : 1;
    return a->count ? memcmp(a->items, b->items, a->count * sizeof(a->items[0])) : 0;
}

void weir_groups_init(struct weir_groups *groups, struct weir_control *control,
                      struct weir_arena *arena)
{
    *groups = (struct weir_groups){.control = control, .space.arena = arena};
    pthread_mutex_init(&groups->lock, NULL);
    pthread_cond_init(&groups->asked, NULL);
}

static void restart(struct weir_groups *groups, const struct weir_ruleset *ruleset)
{
    /* First, so that a scan that reads the arena while it changes is disregarded. */
    __atomic_store_n(&groups->control->port_plans, 0, __ATOMIC_SEQ_CST);
    __atomic_add_fetch(&groups->control->generation, 1, __ATOMIC_SEQ_CST);

    tdestroy(groups->tree, free);
    free(groups->programs);
    groups->programs = ruleset ? calloc(ruleset->entries.count + 1, sizeof(uint32_t)) : NULL;
    groups->ruleset = groups->programs ? ruleset : NULL;
    groups->tree = NULL;
    groups->count = groups->wanted.count = 0;
    groups->failure = 0;
    groups->space = (struct weir_space){.arena = groups->space.arena};
    groups->started_at = weir_monotonic_seconds();
}

void weir_groups_use(struct weir_groups *groups, const struct weir_ruleset *ruleset)
{
    pthread_mutex_lock(&groups->lock);
    restart(groups, ruleset);
    memset(groups->space.arena->hits, 0, sizeof(groups->space.arena->hits));
    pthread_mutex_unlock(&groups->lock);
}

int weir_groups_compile_ports(struct weir_groups *groups)
{
    uint32_t plans = 0;
    int result = -ENOMEM;

    pthread_mutex_lock(&groups->lock);
    if (groups->ruleset)
        result = weir_port_plans_compile(&groups->space, groups->ruleset, groups->programs, &plans);
    if (result >= 0) {
        groups->count = result;
        __atomic_store_n(&groups->control->port_plans, plans, __ATOMIC_RELEASE);
    }
    pthread_mutex_unlock(&groups->lock);
    return WEIR_MIN(result, 0);
}

void weir_groups_forget(struct weir_groups *groups, const struct weir_ruleset *ruleset)
{
    pthread_mutex_lock(&groups->lock);
    if (groups->ruleset == ruleset)
        restart(groups, NULL);
    pthread_mutex_unlock(&groups->lock);
}

static int add_group(struct weir_groups *groups, const weir_selection *selection, uint32_t *plan)
{
    size_t size = selection->count * sizeof(selection->items[0]);
    int result =
        weir_plan_compile(&groups->space, groups->ruleset, selection, groups->programs, plan);
    struct group *group = result < 0 ? NULL : malloc(sizeof(*group) + size);

    if (!group)
        return result < 0 ? result : -ENOMEM;
    *group = (struct group){{(uint32_t *)(group + 1), selection->count, 0}, *plan};
    if (size)
        memcpy(group->selection.items, selection->items, size);
    if (!tsearch(group, &groups->tree, compare_groups)) {
        free(group);
        return -ENOMEM;
    }
    groups->count++;
    return 0;
}

static int compile(struct weir_groups *groups, const weir_selection *selection, uint32_t *plan)
{
    double began = weir_monotonic_seconds();
    int result = groups->ruleset ? add_group(groups, selection, plan) : -ENOMEM;

    groups->compile_seconds += weir_monotonic_seconds() - began;
    return result;
}

void weir_groups_serve(struct weir_groups *groups)
{
    uint32_t plan;

    pthread_mutex_lock(&groups->lock);
    WEIR_WRITE(groups->defers, true);
    for (;;) {
        while (!groups->wanted.count)
            pthread_cond_wait(&groups->asked, &groups->lock);
        groups->failure = compile(groups, &groups->wanted, &plan);
        groups->wanted.count = 0;
    }
}

static int ask_for(struct weir_groups *groups, const weir_selection *selection)
{
    int failure = groups->failure;

    groups->failure = 0;
    if (failure || groups->wanted.count)
        return failure ? failure : -EAGAIN;
    if (!WEIR_RESERVE(groups->wanted, selection->count))
        return -ENOMEM;
    memcpy(groups->wanted.items, selection->items, selection->count * sizeof(selection->items[0]));
    groups->wanted.count = selection->count;
    pthread_cond_signal(&groups->asked);
    return -EAGAIN;
}

static int find_plan(struct weir_groups *groups, const weir_selection *selection, uint32_t *plan)
{
    const struct group wanted = {.selection = *selection};
    struct group **found = (struct group **)tfind(&wanted, &groups->tree, compare_groups);

    if (found) {
        *plan = (*found)->plan;
        return 0;
    }
    if (groups->space.full || groups->count == GROUPS_MAX) {
        if (weir_monotonic_seconds() - groups->started_at < RESTART_SECONDS)
            return -ENOSPC;
        restart(groups, groups->ruleset);
    }
    return groups->defers && selection->count ? ask_for(groups, selection)
                                              : compile(groups, selection, plan);
}

static int note_gates(const struct weir_ruleset *ruleset, const weir_selection *selection,
                      struct weir_choice *choice)
{
    choice->gates.count = 0;
    for (size_t i = 0; i < selection->count; i++) {
        const struct weir_rule_entry *entry = &ruleset->entries.items[selection->items[i] >> 1];
        struct weir_gate gate = {entry->origin, entry->gates, !(selection->items[i] & WEIR_CLOSED)};

        if (entry->gates && !WEIR_PUSH(choice->gates, gate))
            return -ENOMEM;
    }
    return 0;
}

int weir_groups_choose(struct weir_groups *groups, const struct weir_ruleset *ruleset,
                       const struct weir_direction *direction, struct weir_choice *choice)
{
    weir_selection selection = {0};
    int result = weir_ruleset_select(ruleset, direction, &selection);

    if (!result)
        result = note_gates(ruleset, &selection, choice);
    if (!result && (WEIR_READ(groups->defers) ? pthread_mutex_trylock(&groups->lock)
                                              : pthread_mutex_lock(&groups->lock)))
        result = -EAGAIN;
    if (!result) {
        result =
            groups->ruleset == ruleset ? find_plan(groups, &selection, &choice->plan) : -ESTALE;
        choice->generation = groups->control->generation;
        pthread_mutex_unlock(&groups->lock);
    }
    free(selection.items);
    return result;
}

bool weir_choice_is_valid(const struct weir_choice *choice, const struct weir_direction *direction,
                          bool all)
{
    for (size_t i = 0; i < choice->gates.count; i++) {
        const struct weir_gate *gate = &choice->gates.items[i];

        if ((all || gate->open) &&
            direction->allows(direction, gate->origin, gate->kinds) != gate->open)
            return false;
    }
    return true;
}

size_t weir_groups_costliest(struct weir_groups *groups, struct weir_rule_hits *top, size_t room)
{
    size_t count = 0;

    pthread_mutex_lock(&groups->lock);
    for (size_t i = 0; groups->ruleset && i < groups->ruleset->entries.count; i++) {
        struct weir_rule_hits rule = {groups->ruleset->entries.items[i].sid,
                                      groups->space.arena->hits[i % WEIR_HIT_COUNTERS]};
        size_t at = count;

        if (!rule.hits || !rule.sid || !groups->programs[i])
            continue;
        for (; at > 0 && top[at - 1].hits < rule.hits; at--) {
            if (at < room)
                top[at] = top[at - 1];
        }
        if (at < room)
            top[at] = rule;
        count = WEIR_MIN(count + 1, room);
    }
    pthread_mutex_unlock(&groups->lock);
    return count;
}
