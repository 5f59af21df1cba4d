// SPDX-License-Identifier: GPL-2.0-only
#include "suricata/offload/port_plans.h"

#include "bpf/offload/frame.h"

#define PORTS 65536
/* A rule for more ports than this is taken to be for all. */
#define NARROW 4096
/* In each table, the ports with the most rules get groups of their own. The others share one. */
#define OWN_GROUPS 10
#define GUARD_WEIGHT (1 << 20)

enum end {
    SOURCE,
    TARGET,
};

/* Ports with the same hash have the same rules. */
struct port {
    uint64_t hash;
    uint32_t rules;
    uint32_t group; /* 0: it has no rules of its own */
};

struct table {
    const struct weir_ruleset *ruleset;
    uint32_t trait;
    enum end end;
    struct port ports[PORTS];
};

static const struct weir_span_set *narrow_set(const struct weir_ruleset *ruleset, uint32_t number)
{
    const struct weir_span_set *set = number ? ruleset->sets.items[number - 1] : NULL;
    unsigned __int128 size = 0;

    for (size_t i = 0; set && i < set->count; i++)
        size += set->spans[i].high - set->spans[i].low + 1;
    return size <= NARROW ? set : NULL;
}

/* False if the rule is not filed in this table. Its ports are NULL if it is for all. */
static bool is_filed(const struct table *table, size_t number, const struct weir_span_set **ports)
{
    const struct weir_scope *scope = &table->ruleset->entries.items[number].scope;
    const struct weir_span_set *source = narrow_set(table->ruleset, scope->sets[WEIR_SOURCE_PORT]);
    const struct weir_span_set *target = narrow_set(table->ruleset, scope->sets[WEIR_TARGET_PORT]);
    enum end end = source && !target ? SOURCE : TARGET;

    *ports = end == SOURCE ? source : target;
    return end == table->end && !(scope->excludes & table->trait);
}

#define EACH_PORT(port, set)                                                                       \
    for (size_t span_ = 0; span_ < (set)->count; span_++)                                          \
        for (uint32_t port = (set)->spans[span_].low; port <= (set)->spans[span_].high; port++)

/* Returns the number of the last group. */
static uint32_t form_groups(struct table *table)
{
    const struct weir_span_set *ports;

    for (size_t number = 0; number < table->ruleset->entries.count; number++) {
        if (!is_filed(table, number, &ports) || !ports)
            continue;

        /* A guard has no origin. In the shared group it would pass the packets of other ports. */
        uint32_t weight = table->ruleset->entries.items[number].origin ? 1 : GUARD_WEIGHT;

        EACH_PORT (port, ports) {
            struct port *entry = &table->ports[port];

            *entry = (struct port){weir_mix(entry->hash, number + 1), entry->rules + weight, 1};
        }
    }
    for (uint32_t group = 2;; group++) {
        struct port busiest = {0};

        for (int port = 0; port < PORTS; port++) {
            if (table->ports[port].group == 1 && table->ports[port].rules > busiest.rules)
                busiest = table->ports[port];
        }
        if (!busiest.rules || group > OWN_GROUPS + 1)
            return group - 1;
        for (int port = 0; port < PORTS; port++) {
            if (table->ports[port].group == 1 && table->ports[port].hash == busiest.hash)
                table->ports[port].group = group;
        }
    }
}

static bool touches(const struct table *table, const struct weir_span_set *ports, uint32_t group)
{
    EACH_PORT (port, ports) {
        if (table->ports[port].group == group)
            return true;
    }
    return false;
}

static int select_group(const struct table *table, uint32_t group, weir_selection *selection)
{
    const struct weir_span_set *ports;

    selection->count = 0;
    for (size_t number = 0; number < table->ruleset->entries.count; number++) {
        if (is_filed(table, number, &ports) && (!ports || touches(table, ports, group)) &&
            !WEIR_PUSH(*selection, number << 1))
            return -ENOMEM;
    }
    return 0;
}

static int compile_table(struct weir_space *space, struct table *table, uint32_t *programs,
                         uint32_t plans[PORTS])
{
    uint32_t last = form_groups(table), offsets[OWN_GROUPS + 2] = {0};
    weir_selection selection = {0};
    int result = 0, count = 0;

    for (uint32_t group = 0; !result && group <= last; group++) {
        bool used = false;

        for (int port = 0; port < PORTS; port++)
            used |= table->ports[port].group == group;
        if (used && !(result = select_group(table, group, &selection)))
            result =
                weir_plan_compile(space, table->ruleset, &selection, programs, &offsets[group]);
        count += offsets[group] != 0;
    }
    for (int port = 0; port < PORTS; port++)
        plans[port] = offsets[table->ports[port].group];
    free(selection.items);
    return result < 0 ? result : count;
}

int weir_port_plans_compile(struct weir_space *space, const struct weir_ruleset *ruleset,
                            uint32_t *programs, uint32_t *plans)
{
    WEIR_FREE struct table *table = malloc(sizeof(*table));
    int count = 0;

    *plans = weir_space_take(space, sizeof(struct weir_port_plans));
    if (!table || !*plans)
        return table ? -ENOSPC : -ENOMEM;

    struct weir_port_plans *all = weir_space_at(space, *plans);

    for (int number = 0; number < 4; number++) {
        memset(table, 0, sizeof(*table));
        table->ruleset = ruleset;
        table->trait = number / 2 ? WEIR_IS_UDP : WEIR_IS_TCP;
        table->end = number % 2 ? TARGET : SOURCE;

        int result = compile_table(space, table, programs, all->plans[number / 2][table->end]);

        if (result < 0)
            return result;
        count += result;
    }
    return count;
}
