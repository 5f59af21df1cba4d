// SPDX-License-Identifier: GPL-2.0-only
#include "suricata/offload/ruleset.h"

#include "suricata/offload/precheck.h"

#include <search.h>
#include <string.h>

/* A rule that could run on more than this share of packets is gated by its variables. The other
 * gates cost the flow more, so they take a larger share. */
#define VARS_GATE_SHARE 2e-3
#define GATE_SHARE 0.05

static int compare_spans(const void *left, const void *right)
{
    const struct weir_span *a = left, *b = right;

    return (a->low > b->low) - (a->low < b->low);
}

static int compare_sets(const void *left, const void *right)
{
    const struct weir_span_set *a = left, *b = right;

    if (a->count != b->count)
        return a->count < b->count ? -1 : 1;
    return memcmp(a->spans, b->spans, a->count * sizeof(a->spans[0]));
}

static struct weir_span_set *new_set(struct weir_span *spans, size_t count)
{
    struct weir_span_set *set = calloc(1, sizeof(*set) + count * sizeof(*spans));

    if (!set || !count)
        return set;
    qsort(spans, count, sizeof(*spans), compare_spans);
    set->spans[set->count++] = spans[0];
    for (size_t i = 1; i < count; i++) {
        struct weir_span *last = &set->spans[set->count - 1];

        if (spans[i].low > last->high)
            set->spans[set->count++] = spans[i];
        else
            last->high = WEIR_MAX(last->high, spans[i].high);
    }
    return set;
}

int weir_ruleset_intern(struct weir_ruleset *ruleset, struct weir_span *spans, size_t count)
{
    struct weir_span_set *set = new_set(spans, count);
    struct weir_span_set **found = NULL;

    if (set && WEIR_RESERVE(ruleset->sets, ruleset->sets.count + 1))
        found = (struct weir_span_set **)tsearch(set, &ruleset->set_tree, compare_sets);
    if (!found || *found != set) {
        free(set);
        return found ? (int)(*found)->number : -ENOMEM;
    }
    ruleset->sets.items[ruleset->sets.count++] = set;
    set->number = ruleset->sets.count;
    return (int)set->number;
}

static bool set_has(const struct weir_span_set *set, unsigned __int128 value)
{
    size_t low = 0, high = set->count;

    while (low < high) {
        size_t middle = (low + high) / 2;

        if (set->spans[middle].high < value)
            low = middle + 1;
        else
            high = middle;
    }
    return low < set->count && set->spans[low].low <= value;
}

static bool note_gate_vars(struct weir_ruleset *ruleset, const struct weir_vars *vars)
{
    for (size_t i = 0; i < vars->count; i++) {
        if (!WEIR_RESERVE(ruleset->gate_vars, (size_t)vars->items[i] + 1))
            return false;
        ruleset->gate_vars.items[vars->items[i]] = true;
    }
    return true;
}

static bool note_vars(struct weir_ruleset *ruleset, const struct weir_rule *rule, uint32_t gates)
{
    if (((gates & WEIR_GATE_VARS) && !note_gate_vars(ruleset, &rule->reads)) ||
        ((gates & WEIR_GATE_NO_EFFECT) && !note_gate_vars(ruleset, &rule->writes)))
        return false;
    for (size_t i = 0; i < rule->writes.count; i++) {
        struct weir_write write = {ruleset->entries.count, rule->writes.items[i]};

        if (!WEIR_PUSH(ruleset->writes, write))
            return false;
    }
    return true;
}

static const uint32_t kind_traits[WEIR_KINDS] = {WEIR_IS_ENCRYPTED, WEIR_IS_UDP, WEIR_IS_TCP};

static bool list_entry(struct weir_ruleset *ruleset, const struct weir_scope *scope)
{
    for (int kind = 0; kind < WEIR_KINDS; kind++) {
        if (!(scope->excludes & kind_traits[kind]) &&
            !WEIR_PUSH(ruleset->of_kind[kind], (uint32_t)ruleset->entries.count - 1))
            return false;
    }
    return true;
}

int weir_ruleset_add(struct weir_ruleset *ruleset, const struct weir_rule *rule)
{
    struct weir_rule_entry entry = {
        .scope = rule->scope,
        .selective = rule->selective,
        .sid = rule->sid,
        .origin = rule->origin,
        .first_op = ruleset->ops.count,
        .op_count = rule->check_count,
    };

    weir_pattern_choose(rule, &entry.pattern);
    entry.pattern.output.holds = rule->holds;
    entry.pattern.output.precheck = weir_precheck_choose(rule, entry.pattern.anchor);
    if (entry.pattern.output.min_len > 0)
        entry.scope.excludes |= WEIR_IS_EMPTY;
    if (entry.pattern.share > VARS_GATE_SHARE)
        entry.gates = rule->gates & (entry.pattern.share > GATE_SHARE ? ~0U : WEIR_GATE_VARS);

    if (!WEIR_RESERVE(ruleset->ops, ruleset->ops.count + rule->check_count) ||
        !note_vars(ruleset, rule, entry.gates) || !WEIR_PUSH(ruleset->entries, entry) ||
        !list_entry(ruleset, &entry.scope))
        return -ENOMEM;
    for (size_t i = 0; i < rule->check_count; i++)
        weir_check_encode(&rule->checks[i], &ruleset->ops.items[ruleset->ops.count++]);
    return 0;
}

void weir_ruleset_finish(struct weir_ruleset *ruleset)
{
    for (size_t i = 0; i < ruleset->writes.count; i++) {
        struct weir_write write = ruleset->writes.items[i];

        if (write.var < ruleset->gate_vars.room && ruleset->gate_vars.items[write.var])
            ruleset->entries.items[write.entry].pattern.output.holds = true;
    }
}

/* Thousands of rules share a few sets, so each answer is kept: 0 unknown, 1 no, 2 yes. */
struct matcher {
    const struct weir_ruleset *ruleset;
    uint8_t (*answers)[WEIR_FIELDS];
};

static bool field_matches(const struct matcher *matcher, const struct weir_scope *scope,
                          enum weir_rule_field field, unsigned __int128 value)
{
    uint32_t number = scope->sets[field];

    if (!number)
        return true;

    uint8_t *answer = &matcher->answers[number][field];

    if (!*answer)
        *answer = 1 + set_has(matcher->ruleset->sets.items[number - 1], value);
    return *answer == 2;
}

static bool applies(const struct matcher *matcher, const struct weir_scope *scope,
                    const struct weir_direction *direction)
{
    bool ipv4 = direction->traits & WEIR_IS_IPV4;

    if (scope->excludes & direction->traits)
        return false;
    for (int end = 0; end < 2; end++) {
        if (scope->max_sent[end] && direction->sent[end] > scope->max_sent[end])
            return false;
    }
    return field_matches(matcher, scope, WEIR_TARGET_PORT, direction->target_port) &&
           field_matches(matcher, scope, WEIR_SOURCE_PORT, direction->source_port) &&
           field_matches(matcher, scope, ipv4 ? WEIR_SOURCE4 : WEIR_SOURCE6, direction->source) &&
           field_matches(matcher, scope, ipv4 ? WEIR_TARGET4 : WEIR_TARGET6, direction->target) &&
           (!scope->app || direction->same_app(scope->app, direction->app));
}

int weir_ruleset_select(const struct weir_ruleset *ruleset, const struct weir_direction *direction,
                        weir_selection *selection)
{
    WEIR_FREE void *answers = calloc(ruleset->sets.count + 1, WEIR_FIELDS);
    struct matcher matcher = {.ruleset = ruleset, .answers = answers};
    int kind = 0;

    while (kind < WEIR_KIND_TCP && !(direction->traits & kind_traits[kind]))
        kind++;

    const weir_entry_list *list = &ruleset->of_kind[kind];

    if (!answers || !WEIR_RESERVE(*selection, list->count))
        return -ENOMEM;
    selection->count = 0;
    for (size_t at = 0; at < list->count; at++) {
        uint32_t i = list->items[at];
        const struct weir_rule_entry *entry = &ruleset->entries.items[i];

        if (!applies(&matcher, &entry->scope, direction))
            continue;

        bool closed = entry->gates && !direction->allows(direction, entry->origin, entry->gates);

        selection->items[selection->count++] = i << 1 | (closed ? WEIR_CLOSED : 0);
    }
    return 0;
}

void weir_ruleset_clear(struct weir_ruleset *ruleset)
{
    tdestroy(ruleset->set_tree, free);
    free(ruleset->entries.items);
    for (int kind = 0; kind < WEIR_KINDS; kind++)
        free(ruleset->of_kind[kind].items);
    free(ruleset->ops.items);
    free((void *)ruleset->sets.items);
    free(ruleset->writes.items);
    free(ruleset->gate_vars.items);
    *ruleset = (struct weir_ruleset){0};
}
