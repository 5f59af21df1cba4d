// SPDX-License-Identifier: GPL-2.0-only
#include "offload/plan.h"

#include "offload/automaton.h"

struct compiler {
    struct weir_space *space;
    struct weir_plan *plan;
    WEIR_VECTOR(struct weir_word) words[WEIR_LANES];
};

/* Most anchored contents are in the first bytes, so zones widen towards the end. */
static uint8_t zone_bit(int position)
{
    static const int ends[] = {1, 4, 8, 16, 32, 64, WEIR_HEAD_SPAN};
    int zone = 0;

    while (position >= ends[zone])
        zone++;
    return 1 << zone;
}

static bool byte_matches(const struct weir_pattern *pattern, int at, int byte)
{
    int folded = byte | WEIR_FOLD;

    return at >= pattern->len || byte == pattern->bytes[at] ||
           (pattern->nocase && folded >= 'a' && folded <= 'z' &&
            folded == (pattern->bytes[at] | WEIR_FOLD));
}

static void add_pair(uint8_t *table, const struct weir_pattern *pattern, int at, uint8_t bits)
{
    for (int flip = 0; flip <= WEIR_FOLD; flip += WEIR_FOLD) {
        int first = pattern->bytes[at] ^ flip;

        for (int second = 0; byte_matches(pattern, at, first) && second < 256; second++) {
            if (byte_matches(pattern, at + 1, second))
                table[first | second << 8] |= bits;
        }
    }
}

/* One of the four starts at a multiple of four, wherever the pattern lies. */
static void add_quads(uint8_t *table, const struct weir_word *word)
{
    for (int at = 0; at < 4; at++) {
        uint32_t quad = WEIR_LOAD(uint32_t, word->folded + at);

        table[weir_quad_slot(quad)] &= ~quad;
    }
}

static uint8_t *table_for(struct compiler *compiler, enum weir_lane_kind lane)
{
    uint32_t *offset = lane == WEIR_LANE_LONG ? &compiler->plan->quads : &compiler->plan->pairs;

    if (!*offset) {
        *offset = weir_space_take(compiler->space, WEIR_TABLE_SIZE);
        if (*offset && lane == WEIR_LANE_LONG)
            memset(weir_space_at(compiler->space, *offset), 0xff, WEIR_TABLE_SIZE);
    }
    return *offset ? weir_space_at(compiler->space, *offset) : NULL;
}

static int add_pattern(struct compiler *compiler, const struct weir_pattern *pattern,
                       uint32_t output)
{
    struct weir_plan *plan = compiler->plan;
    struct weir_lane *lane = &plan->lane[pattern->lane];
    struct weir_word word = {.len = pattern->len, .output = output};
    uint8_t *table = table_for(compiler, pattern->lane);
    int last = pattern->output.last + pattern->cut;
    uint32_t end = last + 1;

    if (!table)
        return -ENOSPC;
    for (int i = 0; i < pattern->len; i++)
        word.folded[i] = pattern->bytes[i] | WEIR_FOLD;

    if (pattern->lane == WEIR_LANE_LONG) {
        add_quads(table, &word);
        end += 3;
    } else if (pattern->lane == WEIR_LANE_HEAD) {
        int first = WEIR_MIN(pattern->output.first + pattern->cut, last);

        add_pair(table, pattern, 0, 2 * zone_bit(last) - zone_bit(first));
    } else {
        add_pair(table, pattern, 0, WEIR_PAIR_SHORT);
        if (plan->short_stride == 2)
            add_pair(table, pattern, 1, WEIR_PAIR_SHORT);
        end += 1;
    }
    if (pattern->output.min_len < WEIR_LARGE_PAYLOAD)
        lane->end[0] = WEIR_MAX(lane->end[0], end);
    if (pattern->output.max_len >= WEIR_LARGE_PAYLOAD)
        lane->end[1] = WEIR_MAX(lane->end[1], end);
    return WEIR_PUSH(compiler->words[pattern->lane], word) ? 0 : -ENOMEM;
}

static uint32_t place_program(struct weir_space *space, const struct weir_ruleset *ruleset,
                              uint32_t number)
{
    const struct weir_entry *entry = &ruleset->entries.items[number];
    size_t size = entry->op_count * sizeof(struct weir_op);
    uint32_t offset = weir_space_take(space, sizeof(struct weir_program) + size);
    struct weir_program *program = weir_space_at(space, offset);

    if (!offset)
        return 0;
    program->counter = number;
    program->count = entry->op_count;
    program->anchor = entry->pattern.anchor;
    if (size)
        memcpy(program->ops, &ruleset->ops.items[entry->first_op], size);
    return offset;
}

static int add_rule(struct compiler *compiler, const struct weir_pattern *pattern, uint32_t program)
{
    uint32_t offset = weir_space_take(compiler->space, sizeof(struct weir_output));
    struct weir_output *output = weir_space_at(compiler->space, offset);

    if (!offset || !program)
        return -ENOSPC;
    *output = pattern->output;
    output->rule = program;
    compiler->plan->holds |= output->holds;
    if (pattern->len)
        return add_pattern(compiler, pattern, offset);
    output->next = compiler->plan->always;
    compiler->plan->always = offset;
    return 0;
}

static int add_rules(struct compiler *compiler, const struct weir_ruleset *ruleset,
                     const weir_selection *selection, uint32_t *programs)
{
    int result = 0;

    for (size_t i = 0; !result && i < selection->count; i++) {
        uint32_t number = selection->items[i] >> 1;

        if (selection->items[i] & WEIR_CLOSED)
            continue;
        if (!programs[number])
            programs[number] = place_program(compiler->space, ruleset, number);
        result = add_rule(compiler, &ruleset->entries.items[number].pattern, programs[number]);
    }
    return result;
}

int weir_plan_compile(struct weir_space *space, const struct weir_ruleset *ruleset,
                      const weir_selection *selection, uint32_t *programs, uint32_t *plan)
{
    uint32_t short_stride = 2;
    bool empty = true;

    for (size_t i = 0; i < selection->count; i++) {
        const struct weir_pattern *pattern =
            &ruleset->entries.items[selection->items[i] >> 1].pattern;

        if (selection->items[i] & WEIR_CLOSED)
            continue;
        empty = false;
        if (pattern->lane == WEIR_LANE_SHORT && pattern->len < 3)
            short_stride = 1;
    }
    *plan = empty ? 0 : weir_space_take(space, sizeof(struct weir_plan));
    if (!*plan)
        return empty ? 0 : -ENOSPC;

    struct compiler compiler = {.space = space, .plan = weir_space_at(space, *plan)};

    compiler.plan->short_stride = short_stride;
    for (int position = 0; position < WEIR_HEAD_SPAN; position++)
        compiler.plan->zone[position] = zone_bit(position);

    int result = add_rules(&compiler, ruleset, selection, programs);

    for (int lane = 0; lane < WEIR_LANES; lane++) {
        if (!result && compiler.words[lane].count)
            result = weir_automaton_build(space, compiler.words[lane].items,
                                          compiler.words[lane].count,
                                          &compiler.plan->lane[lane].root);
        free(compiler.words[lane].items);
    }
    return result;
}
