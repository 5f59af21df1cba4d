// SPDX-License-Identifier: GPL-2.0-only
#include "suricata/offload/plan.h"

#include "suricata/offload/automaton.h"
#include "suricata/offload/shift_or.h"

/* Random payload touches all of the head's table, so a small one stays in the CPU's caches. It
 * tells fewer of a pair's second bytes apart. */
#define HEAD_TABLE_MIN 1024U
#define HEAD_ENTRIES_PER_WORD 32

struct compiler {
    struct weir_space *space;
    struct weir_plan *plan;
    WEIR_VECTOR(struct weir_word) words[WEIR_LANES];
    WEIR_VECTOR(const struct weir_pattern *) patterns[WEIR_LANES];
    struct weir_output *last_small; /* of the outputs without a pattern */
};

/* Most anchored contents are in the first bytes, so zones widen towards the end. */
static uint8_t zone_bit(int position)
{
    static const int ends[] = {1, 4, 8, 16, 32, 64, 128, WEIR_HEAD_SPAN};
    int zone = 0;

    while (position >= ends[zone])
        zone++;
    return 1 << zone;
}

static bool byte_matches(const struct weir_pattern *pattern, int at, int byte)
{
    return at >= pattern->len || byte == pattern->bytes[at] ||
           (pattern->nocase && weir_is_letter(byte) &&
            (byte ^ WEIR_CASE_BIT) == pattern->bytes[at]);
}

static void add_to_head(uint8_t *table, uint32_t mask, const struct weir_pattern *pattern)
{
    int last = pattern->output.last + pattern->cut;
    int earliest = WEIR_MIN(pattern->output.first + pattern->cut, last);
    uint8_t zones = 2 * zone_bit(last) - zone_bit(earliest);

    for (int flip = 0; flip <= WEIR_CASE_BIT; flip += WEIR_CASE_BIT) {
        int first = pattern->bytes[0] ^ flip;
        /* Any byte may follow a word of one. */
        int step = pattern->len > 1 ? WEIR_CASE_BIT : 1;

        for (int second = pattern->bytes[1] % step; second < 256; second += step) {
            if (byte_matches(pattern, 0, first) && byte_matches(pattern, 1, second))
                table[(first | second << 8) & mask] |= zones;
        }
    }
}

static int build_head(struct compiler *compiler)
{
    struct weir_plan *plan = compiler->plan;
    size_t count = compiler->patterns[WEIR_LANE_HEAD].count;
    uint32_t size = HEAD_TABLE_MIN;

    if (!count)
        return 0;
    while (size < WEIR_TABLE_SIZE && size < HEAD_ENTRIES_PER_WORD * count)
        size *= 2;
    plan->pairs = weir_space_take(compiler->space, size);
    if (!plan->pairs)
        return -ENOSPC;
    plan->pair_mask = size - 1;
    for (size_t i = 0; i < count; i++)
        add_to_head(weir_space_at(compiler->space, plan->pairs), plan->pair_mask,
                    compiler->patterns[WEIR_LANE_HEAD].items[i]);
    for (int position = 0; position < WEIR_HEAD_SPAN; position++)
        plan->zone[position] = zone_bit(position);
    return 0;
}

static int build_floating(struct compiler *compiler)
{
    size_t count = compiler->patterns[WEIR_LANE_FLOATING].count;
    int result = 0;

    for (int kind = 0; !result && count && kind < WEIR_PAYLOAD_KINDS; kind++)
        result = weir_shift_or_build(compiler->space, compiler->patterns[WEIR_LANE_FLOATING].items,
                                     count, kind, &compiler->plan->filters[kind]);
    return result;
}

static int add_pattern(struct compiler *compiler, const struct weir_pattern *pattern,
                       uint32_t output)
{
    struct weir_lane *lane = &compiler->plan->lane[pattern->lane];
    struct weir_word word = {.len = pattern->len, .output = output};
    uint32_t last = pattern->output.last + pattern->cut;

    for (int i = 0; i < pattern->len; i++)
        word.folded[i] = weir_fold(pattern->bytes[i]);
    if (pattern->output.min_len < WEIR_LARGE_PAYLOAD)
        lane->end[0] = WEIR_MAX(lane->end[0], last + 1);
    if (pattern->output.max_len >= WEIR_LARGE_PAYLOAD)
        lane->end[1] = WEIR_MAX(lane->end[1], last + 1);
    if (!WEIR_PUSH(compiler->words[pattern->lane], word))
        return -ENOMEM;
    return WEIR_PUSH(compiler->patterns[pattern->lane], pattern) ? 0 : -ENOMEM;
}

static uint32_t place_program(struct weir_space *space, const struct weir_ruleset *ruleset,
                              uint32_t number)
{
    const struct weir_rule_entry *entry = &ruleset->entries.items[number];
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

/* Many rules without a pattern, such as QUIC's guards, start with a test of the first byte. */
static bool may_start_with(const struct weir_program *program, uint8_t byte)
{
    const struct weir_op *op = &program->ops[0];

    return !program->count || op->kind != WEIR_OP_TEST || op->number.offset ||
           op->number.width != 1 || weir_test_holds(op, byte);
}

static void add_patternless(struct compiler *compiler, struct weir_output *output, uint32_t offset)
{
    const struct weir_program *program = weir_space_at(compiler->space, output->rule);
    struct weir_plan *plan = compiler->plan;
    bool large = output->max_len >= WEIR_LARGE_PAYLOAD;

    if (!large && !plan->always[0])
        compiler->last_small = output;
    output->next = plan->always[large];
    plan->always[large] = offset;
    plan->patternless++;
    for (int byte = 0; byte < 256; byte++) {
        if (may_start_with(program, byte))
            plan->always_up_to[byte] = WEIR_MAX(plan->always_up_to[byte], output->max_len);
    }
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
    add_patternless(compiler, output, offset);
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

static bool has_open_rule(const weir_selection *selection)
{
    for (size_t i = 0; i < selection->count; i++) {
        if (!(selection->items[i] & WEIR_CLOSED))
            return true;
    }
    return false;
}

int weir_plan_compile(struct weir_space *space, const struct weir_ruleset *ruleset,
                      const weir_selection *selection, uint32_t *programs, uint32_t *plan)
{
    *plan = 0;
    if (!has_open_rule(selection))
        return 0;
    *plan = weir_space_take(space, sizeof(struct weir_plan));
    if (!*plan)
        return -ENOSPC;

    struct compiler compiler = {.space = space, .plan = weir_space_at(space, *plan)};
    int result = add_rules(&compiler, ruleset, selection, programs);

    /* The rules that can match a large payload may match a small one too. */
    *(compiler.last_small ? &compiler.last_small->next : &compiler.plan->always[0]) =
        compiler.plan->always[1];
    if (!result)
        result = build_head(&compiler);
    if (!result)
        result = build_floating(&compiler);
    for (int lane = 0; lane < WEIR_LANES; lane++) {
        if (!result && compiler.words[lane].count)
            result =
                weir_automaton_build(space, compiler.words[lane].items, compiler.words[lane].count,
                                     &compiler.plan->lane[lane].root);
        free(compiler.words[lane].items);
        free((void *)compiler.patterns[lane].items);
    }
    return result;
}
