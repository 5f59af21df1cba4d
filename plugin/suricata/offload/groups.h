/* SPDX-License-Identifier: GPL-2.0-only */
/* Rule groups: all flows to which the same rules apply share one plan, which is compiled when
 * the first of them is handed over. Safe to call from any thread. */
#pragma once

#include "bpf/offload/offload.h"
#include "suricata/offload/plan.h"

#include <pthread.h>

struct weir_groups {
    pthread_mutex_t lock;
    struct weir_control *control;
    struct weir_space space;
    const struct weir_ruleset *ruleset;
    uint32_t *programs;
    void *tree;
    size_t count;
    double started_at;
    double compile_seconds;

    bool defers; /* set once a thread runs weir_groups_serve() */
    pthread_cond_t asked;
    weir_selection wanted; /* the group for that thread to compile, or empty */
    int failure;           /* of its last one, until a caller has been told */
};

/* Whether a flow lets a gated rule act. */
struct weir_gate {
    const void *origin;
    uint32_t kinds;
    bool open;
};

/* A direction's plan. It is valid until the generation changes, or the flow gives another
 * answer for some gated rule. */
struct weir_choice {
    uint32_t generation;
    uint32_t plan;
    WEIR_VECTOR(struct weir_gate) gates;
};

struct weir_rule_hits {
    uint32_t sid;
    uint64_t hits;
};

void weir_groups_init(struct weir_groups *groups, struct weir_control *control,
                      struct weir_arena *arena);

/* Stops all skipping under the rules so far, and compiles from these from now on. */
void weir_groups_use(struct weir_groups *groups, const struct weir_ruleset *ruleset);

/* For packet mode: compiles the rules in use for every port. */
int weir_groups_compile_ports(struct weir_groups *groups);

/* Call before a ruleset is freed. */
void weir_groups_forget(struct weir_groups *groups, const struct weir_ruleset *ruleset);

/* Compiles groups for weir_groups_choose(), and never returns. For an IPS, where packets would wait
 * those milliseconds. */
void weir_groups_serve(struct weir_groups *groups);

/* Fails with ESTALE if the ruleset is not the one in use, with ENOSPC if the arena is full, and
 * with EAGAIN where it would have to wait for weir_groups_serve(). */
int weir_groups_choose(struct weir_groups *groups, const struct weir_ruleset *ruleset,
                       const struct weir_direction *direction, struct weir_choice *choice);

/* Asks all its gates again, or only the open ones. */
bool weir_choice_is_valid(const struct weir_choice *choice, const struct weir_direction *direction,
                          bool all);

/* Fills top with the rules that had the most hits since the rules were loaded. */
size_t weir_groups_costliest(struct weir_groups *groups, struct weir_rule_hits *top, size_t room);
