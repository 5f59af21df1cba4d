/* SPDX-License-Identifier: GPL-2.0-only */
/* The rules that can match a skipped packet, and which of them apply to a flow. */
#pragma once

#include "suricata/offload/pattern.h"

struct weir_rule_entry {
    struct weir_scope scope;
    /* The rule is costly, so it is left out while these keep it from acting. A hit on any rule
     * that writes one of their variables stops skipping. */
    uint32_t gates;
    bool selective;
    uint32_t sid;
    const void *origin;
    struct weir_pattern pattern;
    uint32_t first_op, op_count;
};

struct weir_span_set {
    size_t count;
    uint32_t number;
    struct weir_span spans[]; /* sorted and disjoint */
};

struct weir_write {
    uint32_t entry, var;
};

/* Entry numbers. */
typedef WEIR_VECTOR(uint32_t) weir_entry_list;

enum weir_flow_kind {
    WEIR_KIND_ENCRYPTED,
    WEIR_KIND_UDP,
    WEIR_KIND_TCP,
    WEIR_KINDS,
};

struct weir_ruleset {
    WEIR_VECTOR(struct weir_rule_entry) entries;
    weir_entry_list of_kind[WEIR_KINDS]; /* so that a hand-over need not look at each entry */
    WEIR_VECTOR(struct weir_op) ops;
    WEIR_VECTOR(struct weir_span_set *) sets;
    void *set_tree;
    WEIR_VECTOR(struct weir_write) writes;
    WEIR_VECTOR(bool) gate_vars; /* by variable: some gated rule reads it */
};

/* Entry numbers, shifted left by one. The low bit marks a gated rule that is left out. */
typedef WEIR_VECTOR(uint32_t) weir_selection;
#define WEIR_CLOSED 1U

/* Returns the number of the set that holds these spans, which it reorders. */
int weir_ruleset_intern(struct weir_ruleset *ruleset, struct weir_span *spans, size_t count);

int weir_ruleset_add(struct weir_ruleset *ruleset, const struct weir_rule *rule);

/* Call once, after the last rule. */
void weir_ruleset_finish(struct weir_ruleset *ruleset);

int weir_ruleset_select(const struct weir_ruleset *ruleset, const struct weir_direction *direction,
                        weir_selection *selection);

void weir_ruleset_clear(struct weir_ruleset *ruleset);
