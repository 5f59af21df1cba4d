// SPDX-License-Identifier: GPL-2.0-only
/* Usage: test_scan SEED ROUNDS
 * The compiled rules, run as real bytecode, against a naive matcher. */
#include "harness.h"

#include <ctype.h>

#define RULES_MAX 300
#define CONTENTS_MAX 3
#define CONTENT_MAX 32
#define PAYLOADS 60

struct sample {
    struct weir_rule rule;
    uint8_t bytes[CONTENTS_MAX][CONTENT_MAX];
};

static struct sample samples[RULES_MAX];
static uint8_t payload[WEIR_PAYLOAD_MAX];

static struct {
    size_t matches, misses, needless;
    size_t from_start, from_end, from_anchor; /* prechecks */
    size_t strides[WEIR_PAYLOAD_KINDS][WEIR_STRIDE_MAX + 1];
} tally;

/* The round's shortest content. Only long ones get wide strides. */
static int shortest;

/* A small alphabet makes patterns overlap, so that fail links matter. */
static uint8_t random_byte(bool narrow)
{
    static const uint8_t alphabet[] = {'a', 'b', 'A', 'B', 0, ' ', 0xff, '@', '`'};

    return narrow ? alphabet[random_below(sizeof(alphabet))] : random_below(256);
}

/* Half of the contents that have a limit fit only one place. */
static int random_slack(void)
{
    return random_below(2) ? 0 : (int)random_below(9);
}

static void make_content(struct sample *sample, size_t index, bool narrow, bool crowded)
{
    static const int lengths[] = {1, 2, 3, 4, 5, 6, 7, 8, 9, 12, 17, CONTENT_MAX};
    static const int places[] = {1, 4, 70, 300, 1600, 9000};
    int len = lengths[random_below(WEIR_COUNT(lengths))];
    bool placed = random_below(2);

    len = WEIR_MAX(len, shortest);
    if (!placed && (narrow || crowded))
        len = WEIR_MAX(len, narrow ? 5 : 3);
    for (int i = 0; i < len; i++)
        sample->bytes[index][i] = random_byte(narrow);

    struct weir_check check = harness_content(sample->bytes[index], len);

    check.nocase = random_below(2);
    if (index > 0 && random_below(2)) {
        check.op.flags = WEIR_OP_RELATIVE | (random_below(4) ? 0 : WEIR_OP_NEGATED);
        check.op.content.distance = (int)random_below(20) - 5;
        check.op.content.limit = WEIR_MAX(check.op.content.distance + len + random_slack(), 0);
    } else if (placed) {
        check.op.content.first = (int)random_below(places[random_below(WEIR_COUNT(places))]);
        check.op.content.limit = check.op.content.first + len + random_slack();
    } else if (!random_below(8)) {
        check.op.flags = WEIR_OP_AT_END;
    }
    sample->rule.checks[index] = check;
}

/* A test near the start gives a rule no pattern. */
static struct weir_check make_test(void)
{
    uint64_t mask = random_below(256) | 0xc1;

    return (struct weir_check){.op = {.kind = WEIR_OP_TEST,
                                      .number = {.offset = !random_below(4),
                                                 .width = 1 + !random_below(4),
                                                 .test = WEIR_TEST_EQUAL,
                                                 .mask = mask,
                                                 .value = random_byte(true) & mask}}};
}

/* A large negative post_offset lets a large number lead into the payload. */
static struct weir_check make_jump(void)
{
    static const int post_offsets[] = {0, 0, -1, 3, -70000, -(1 << 23) + 1, -(1 << 24)};
    uint32_t flags = random_below(256) & (WEIR_OP_RELATIVE | WEIR_OP_LITTLE | WEIR_OP_AT_START);

    return (struct weir_check){
        .op = {.kind = WEIR_OP_JUMP,
               .flags = flags,
               .number = {.offset = (int)random_below(16) - (flags & WEIR_OP_RELATIVE ? 12 : 0),
                          .width = random_below(8) ? 4 : 3,
                          .value = 1 + !random_below(4),
                          .post_offset = post_offsets[random_below(WEIR_COUNT(post_offsets))]}}};
}

static void make_rule(struct sample *sample, size_t contents, bool narrow, bool crowded)
{
    sample->rule = (struct weir_rule){.max_len = WEIR_PAYLOAD_MAX, .check_count = contents};
    if (!random_below(5)) {
        sample->rule.min_len = (int)random_below(700);
        sample->rule.max_len = sample->rule.min_len + (int)random_below(900);
    }
    for (size_t i = 0; i < contents; i++)
        make_content(sample, i, narrow, crowded);
    if (!crowded && !random_below(4))
        sample->rule.checks[0] = make_test();
    if (contents > 1 && !random_below(3))
        sample->rule.checks[1 + random_below(contents - 1)] = make_jump();
    if (contents > 2 && !random_below(6))
        sample->rule.checks[1] = (struct weir_check){.op.kind = WEIR_OP_OPAQUE};
}

static bool occurs_at(const struct weir_check *check, int at)
{
    for (int i = 0; i < check->op.content.len; i++) {
        int have = payload[at + i], want = check->bytes[i];

        if (have != want && !(check->nocase && tolower(have) == tolower(want)))
            return false;
    }
    return true;
}

struct range {
    int first, last;
};

static struct range starts_of(const struct weir_op *op, int cursor, int len)
{
    bool relative = op->flags & WEIR_OP_RELATIVE;
    struct range range = {WEIR_MAX(op->content.first, relative ? cursor + op->content.distance : 0),
                          WEIR_MIN(len, op->content.limit + (relative ? cursor : 0)) -
                              op->content.len};

    if (op->flags & WEIR_OP_AT_END)
        range.first = WEIR_MAX(range.first, len - op->content.len);
    return range;
}

static bool passes_test(const struct weir_number *number, int len)
{
    int end = number->offset + (int)number->width;

    return end <= len && (payload[end - 1] & number->mask) == number->value;
}

/* Where a jump's number lies, or -1 if that is outside the payload. */
static int place_of_number(const struct weir_op *op, int cursor, int len)
{
    int at = op->number.offset + (op->flags & WEIR_OP_RELATIVE ? cursor : 0);

    return at < 0 || at + (int)op->number.width > len ? -1 : at;
}

static int shift_of_byte(const struct weir_op *op, uint32_t byte)
{
    return 8 * (int)(op->flags & WEIR_OP_LITTLE ? byte : op->number.width - 1 - byte);
}

static int64_t target_of(const struct weir_op *op, int at)
{
    int64_t number = 0, from = op->flags & WEIR_OP_AT_START ? 0 : at + op->number.width;

    for (uint32_t i = 0; i < op->number.width; i++)
        number |= (int64_t)payload[at + i] << shift_of_byte(op, i);
    return WEIR_MAX(from + number * (int64_t)op->number.value + op->number.post_offset, 0);
}

static bool matches_from(const struct weir_rule *rule, size_t index, int cursor, int len)
{
    if (index == rule->check_count)
        return true;

    const struct weir_check *check = &rule->checks[index];

    if (check->op.kind == WEIR_OP_TEST)
        return passes_test(&check->op.number, len) && matches_from(rule, index + 1, cursor, len);
    /* An opaque check may move the cursor anywhere. */
    if (check->op.kind == WEIR_OP_OPAQUE)
        return matches_from(rule, index + 1, len / 2, len);
    if (check->op.kind == WEIR_OP_JUMP) {
        int at = place_of_number(&check->op, cursor, len);

        return at >= 0 && target_of(&check->op, at) <= len &&
               matches_from(rule, index + 1, (int)target_of(&check->op, at), len);
    }

    struct range range = starts_of(&check->op, cursor, len);
    bool negated = check->op.flags & WEIR_OP_NEGATED;

    for (int at = range.first; at <= range.last; at++) {
        if (!occurs_at(check, at))
            continue;
        if (negated)
            return false;
        if (matches_from(rule, index + 1, at + check->op.content.len, len))
            return true;
    }
    return negated && matches_from(rule, index + 1, cursor, len);
}

static bool any_matches(size_t count, int len)
{
    for (size_t i = 0; i < count; i++) {
        const struct weir_rule *rule = &samples[i].rule;

        if (len >= rule->min_len && len <= rule->max_len && matches_from(rule, 0, 0, len))
            return true;
    }
    return false;
}

/* Writes a number that leads to the payload's end, or anywhere before. Returns the cursor. */
static int plant_jump(const struct weir_op *op, int cursor, int len)
{
    int at = place_of_number(op, cursor, len);
    int64_t target = random_below(2) ? len : (int)random_below(len);
    int64_t number = WEIR_MAX(target - op->number.post_offset, 0) / (int64_t)op->number.value;

    for (uint32_t i = 0; at >= 0 && i < op->number.width; i++)
        payload[at + i] = number >> shift_of_byte(op, i);
    return at < 0 ? cursor : (int)WEIR_MIN(target_of(op, at), len);
}

/* Writes a rule's contents where they belong, on an edge, or one byte off. */
static void plant(const struct weir_rule *rule, int len)
{
    int cursor = 0;

    for (size_t i = 0; i < rule->check_count; i++) {
        const struct weir_check *check = &rule->checks[i];

        if (check->op.kind == WEIR_OP_TEST) {
            payload[check->op.number.offset + check->op.number.width - 1] = check->op.number.value;
            continue;
        }
        if (check->op.kind != WEIR_OP_CONTENT) {
            cursor = check->op.kind == WEIR_OP_JUMP ? plant_jump(&check->op, cursor, len) : len / 2;
            continue;
        }

        struct range range = starts_of(&check->op, cursor, len);
        int size = check->op.content.len;
        int inside = range.first + (int)random_below(WEIR_MAX(range.last - range.first, 0) + 1);
        int seam = WEIR_STRETCH - (int)random_below(size + 1);
        int places[] = {range.first, range.last, inside,          inside,
                        inside,      seam,       range.first - 1, range.last + 1};
        int at = places[random_below(WEIR_COUNT(places))];

        if (at < 0 || at + size > len || (check->op.flags & WEIR_OP_NEGATED))
            continue;
        memcpy(payload + at, check->bytes, size);
        if (!random_below(4))
            payload[at + random_below(size)] ^= WEIR_CASE_BIT;
        cursor = at + size;
    }
}

static int make_payload(size_t count, bool narrow)
{
    static const int sizes[] = {8, 64, 600, 1500, 1500, 1500, 4000, 9000};
    int len =
        random_below(60) ? 1 + (int)random_below(sizes[random_below(WEIR_COUNT(sizes))]) : 65000;
    int busy = (int)random_below(len);

    for (int i = 0; i < len; i++)
        payload[i] = narrow && abs(i - busy) > 40 ? '.' : random_byte(narrow);
    if (random_below(4))
        plant(&samples[random_below(count)].rule, len);
    return len;
}

static void tally_strides(const struct harness *harness)
{
    const struct weir_plan *plan =
        weir_space_at(&harness->kernel.groups.space, harness->slot.flow->config[0].plan);

    for (int kind = 0; kind < WEIR_PAYLOAD_KINDS; kind++)
        tally.strides[kind][plan->filters[kind].stride]++;
}

static void tally_prechecks(const struct weir_ruleset *ruleset)
{
    for (size_t i = 0; i < ruleset->entries.count; i++) {
        const struct weir_precheck *precheck = &ruleset->entries.items[i].pattern.output.precheck;

        tally.from_start += precheck->mask && !precheck->from_end && !precheck->from_anchor;
        tally.from_end += precheck->from_end;
        tally.from_anchor += precheck->from_anchor;
    }
}

/* Text has two loops, and the packet before picks one. */
static bool is_passed(struct harness *harness, int len, bool dense, uint32_t credit)
{
    harness->slot.flow->accounts[harness->frame.side].credit = credit;
    for (size_t area = 0; area < harness->kernel.work_areas; area++)
        harness->kernel.work[area].dense_text = dense;
    return !harness_skips(harness, payload, len);
}

static void run_round(struct harness *harness, int round)
{
    static const size_t counts[] = {1, 3, 20, RULES_MAX};
    struct weir_ruleset ruleset = {0};
    size_t count = counts[random_below(WEIR_COUNT(counts))],
           contents = round % 2 ? CONTENTS_MAX : 1;
    bool narrow = count < RULES_MAX && random_below(2);

    shortest = random_below(2) ? 1 : (int)random_below(16);
    for (size_t i = 0; i < count; i++) {
        make_rule(&samples[i], 1 + random_below(contents), narrow, count > 3);
        CHECK(weir_ruleset_add(&ruleset, &samples[i].rule) == 0, "out of memory");
    }
    weir_ruleset_finish(&ruleset);
    harness_hand_over(harness, &ruleset);
    tally_strides(harness);
    tally_prechecks(&ruleset);

    for (int i = 0; i < PAYLOADS; i++) {
        int len = make_payload(count, narrow);
        bool expected = any_matches(count, len);
        bool passed = is_passed(harness, len, false, WEIR_CREDIT_MAX);
        bool without_credit = is_passed(harness, len, i % 2, 0);

        CHECK(passed == is_passed(harness, len, true, WEIR_CREDIT_MAX),
              "round %d, payload %d: the loops differ", round, i);
        CHECK(without_credit || !passed, "round %d, payload %d: skipped when cut short", round, i);
        CHECK(passed || !expected, "round %d, payload %d: a match was skipped", round, i);
        /* With one content the kernel is exact, unless it gives up on a crowded payload. */
        CHECK(passed == expected || contents > 1 || count > 20 || len > 9000,
              "round %d, payload %d: a needless hit", round, i);
        tally.matches += expected;
        tally.misses += !expected;
        tally.needless += passed && !expected;
    }
    weir_groups_forget(&harness->kernel.groups, &ruleset);
    weir_ruleset_clear(&ruleset);
}

int main(int argc, char **argv)
{
    CHECK(argc == 3, "usage: test_scan SEED ROUNDS");

    struct harness *harness = harness_new(1);
    int rounds = (int)strtol(argv[2], NULL, 10);

    random_seed(strtoul(argv[1], NULL, 10));
    for (int round = 0; round < rounds; round++)
        run_round(harness, round);
    printf("%zu matches, %zu misses, %zu needless hits\n", tally.matches, tally.misses,
           tally.needless);
    CHECK(tally.matches > tally.misses / 5 && tally.misses > tally.matches / 5, "one-sided");
    CHECK(tally.needless <= tally.misses / 100, "too many needless hits");
    CHECK(WEIR_MIN(tally.from_start, WEIR_MIN(tally.from_end, tally.from_anchor)) >=
              (size_t)rounds / 20,
          "a kind of precheck is rare");
    for (int kind = 0; kind < WEIR_PAYLOAD_KINDS; kind++) {
        for (int stride = 2; stride <= WEIR_STRIDE_MAX; stride *= 2)
            CHECK(tally.strides[kind][stride] >= (size_t)rounds / 50, "stride %d is rare", stride);
    }
    harness_free(harness);
    return 0;
}
