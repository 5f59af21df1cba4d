// SPDX-License-Identifier: GPL-2.0-only
#include "suricata/offload/plan.h"

#include "suricata/offload/automaton.h"

#define QUAD_FILTER_MIN 8192
#define QUAD_ROOM 32 /* entries of the quad filter for each pattern */

/* More patterns of five or six bytes than this crowd the pair filter on text. */
#define MEDIUM_MAX 32
#define MEDIUM_LEN 5

/* What the plan's lanes are set up by. */
struct census {
    size_t rules, patterns[WEIR_LANES];
    int short_stride, long_stride;
};

struct compiler {
    struct census census;
    struct weir_space *space;
    struct weir_plan *plan;
    WEIR_VECTOR(struct weir_word) words[WEIR_LANES];
};

static bool is_medium(const struct weir_pattern *pattern)
{
    return pattern->lane == WEIR_LANE_SHORT && pattern->len >= MEDIUM_LEN;
}

static enum weir_lane_kind lane_of(const struct census *census, const struct weir_pattern *pattern)
{
    return census->long_stride == 2 && is_medium(pattern) ? WEIR_LANE_LONG : pattern->lane;
}

/* NULL for a rule that is left out. */
static const struct weir_pattern *pattern_of(const struct weir_ruleset *ruleset, uint32_t selected)
{
    return selected & WEIR_CLOSED ? NULL : &ruleset->entries.items[selected >> 1].pattern;
}

static struct census take_census(const struct weir_ruleset *ruleset,
                                 const weir_selection *selection)
{
    struct census census = {.short_stride = weir_short_stride(WEIR_PATTERN_MAX)};
    size_t medium = 0;

    for (size_t i = 0; i < selection->count; i++) {
        const struct weir_pattern *pattern = pattern_of(ruleset, selection->items[i]);

        census.rules += pattern != NULL;
        medium += pattern && is_medium(pattern);
    }
    census.long_stride = medium > MEDIUM_MAX ? 2 : 4;
    for (size_t i = 0; i < selection->count; i++) {
        const struct weir_pattern *pattern = pattern_of(ruleset, selection->items[i]);

        if (!pattern || !pattern->len)
            continue;
        census.patterns[lane_of(&census, pattern)]++;
        if (pattern->lane == WEIR_LANE_SHORT)
            census.short_stride = WEIR_MIN(census.short_stride, weir_short_stride(pattern->len));
    }
    return census;
}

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

static void add_pair(uint8_t *table, uint32_t mask, const struct weir_pattern *pattern, int at,
                     uint8_t bits)
{
    for (int flip = 0; flip <= WEIR_FOLD; flip += WEIR_FOLD) {
        int first = pattern->bytes[at] ^ flip;
        /* Any byte may follow a pattern of one. */
        int step = at + 1 < pattern->len ? WEIR_FOLD : 1;
        int second = at + 1 < pattern->len ? pattern->bytes[at + 1] % WEIR_FOLD : 0;

        for (; byte_matches(pattern, at, first) && second < 256; second += step) {
            if (byte_matches(pattern, at + 1, second))
                table[(first | second << 8) & mask] |= bits;
        }
    }
}

static void add_long(const struct compiler *compiler, const struct weir_word *word)
{
    const struct weir_plan *plan = compiler->plan;
    uint8_t *quads = weir_space_at(compiler->space, plan->lane[WEIR_LANE_LONG].filter);
    uint8_t *words = weir_space_at(compiler->space, plan->words);
    int stride = compiler->census.long_stride;
    uint64_t bytes = 0;

    /* A probe lands on one of these, wherever the pattern lies. */
    for (int at = 0; at < stride; at++) {
        uint32_t quad = WEIR_LOAD(uint32_t, word->folded + at);

        quads[weir_quad_slot(quad) & plan->quad_mask] &= ~quad;
    }
    memcpy(&bytes, word->folded, sizeof(word->folded));
    words[weir_word_bit(bytes, stride) / 8] |= 1 << weir_word_bit(bytes, stride) % 8;
}

static int add_pattern(struct compiler *compiler, const struct weir_pattern *pattern,
                       uint32_t output)
{
    enum weir_lane_kind kind = lane_of(&compiler->census, pattern);
    struct weir_lane *lane = &compiler->plan->lane[kind];
    struct weir_word word = {.len = pattern->len, .output = output};
    uint8_t *filter = weir_space_at(compiler->space, lane->filter);
    uint8_t *pairs = weir_space_at(compiler->space, compiler->plan->pairs);
    int last = pattern->output.last + pattern->cut;
    int first = WEIR_MIN(pattern->output.first + pattern->cut, last);

    for (int i = 0; i < pattern->len; i++)
        word.folded[i] = pattern->bytes[i] | WEIR_FOLD;

    if (kind == WEIR_LANE_LONG)
        add_long(compiler, &word);
    if (kind == WEIR_LANE_HEAD)
        add_pair(pairs, UINT16_MAX, pattern, 0, 2 * zone_bit(last) - zone_bit(first));
    for (int at = 0; kind == WEIR_LANE_SHORT && at < (int)lane->stride; at++) {
        add_pair(filter, WEIR_SHORT_FILTER_MASK, pattern, at, 1);
        add_pair(pairs, UINT16_MAX, pattern, at, WEIR_PAIR_SHORT);
    }
    if (pattern->output.min_len < WEIR_LARGE_PAYLOAD)
        lane->end[0] = WEIR_MAX(lane->end[0], last + lane->stride);
    if (pattern->output.max_len >= WEIR_LARGE_PAYLOAD)
        lane->end[1] = WEIR_MAX(lane->end[1], last + lane->stride);
    return WEIR_PUSH(compiler->words[kind], word) ? 0 : -ENOMEM;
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

static int lay_out(struct weir_space *space, const struct census *census, struct weir_plan *plan)
{
    struct weir_lane *lanes = plan->lane;
    uint32_t quads = QUAD_FILTER_MIN;

    while (quads < WEIR_QUAD_FILTER_MAX && quads < QUAD_ROOM * census->patterns[WEIR_LANE_LONG])
        quads *= 2;
    plan->quad_mask = quads - 1;
    lanes[WEIR_LANE_HEAD].stride = 1;
    lanes[WEIR_LANE_SHORT].stride = census->short_stride;
    lanes[WEIR_LANE_LONG].stride = census->long_stride;
    for (int position = 0; position < WEIR_HEAD_SPAN; position++)
        plan->zone[position] = zone_bit(position);

    if (census->patterns[WEIR_LANE_HEAD] || census->patterns[WEIR_LANE_SHORT])
        lanes[WEIR_LANE_HEAD].filter = plan->pairs = weir_space_take(space, WEIR_TABLE_SIZE);
    if (census->patterns[WEIR_LANE_SHORT])
        lanes[WEIR_LANE_SHORT].filter = weir_space_take(space, WEIR_SHORT_FILTER_MASK + 1);
    if (census->patterns[WEIR_LANE_LONG]) {
        plan->words = weir_space_take(space, WEIR_TABLE_SIZE);
        lanes[WEIR_LANE_LONG].filter = weir_space_take(space, quads);
    }
    if (space->full)
        return -ENOSPC;
    if (census->patterns[WEIR_LANE_LONG])
        memset(weir_space_at(space, lanes[WEIR_LANE_LONG].filter), 0xff, quads);
    return 0;
}

int weir_plan_compile(struct weir_space *space, const struct weir_ruleset *ruleset,
                      const weir_selection *selection, uint32_t *programs, uint32_t *plan)
{
    struct census census = take_census(ruleset, selection);

    *plan = census.rules ? weir_space_take(space, sizeof(struct weir_plan)) : 0;
    if (!*plan)
        return census.rules ? -ENOSPC : 0;

    struct compiler compiler = {
        .census = census, .space = space, .plan = weir_space_at(space, *plan)};
    int result = lay_out(space, &census, compiler.plan);

    if (!result)
        result = add_rules(&compiler, ruleset, selection, programs);
    for (int lane = 0; lane < WEIR_LANES; lane++) {
        if (!result && compiler.words[lane].count)
            result =
                weir_automaton_build(space, compiler.words[lane].items, compiler.words[lane].count,
                                     &compiler.plan->lane[lane].root);
        free(compiler.words[lane].items);
    }
    return result;
}
