// SPDX-License-Identifier: GPL-2.0-only
#include "suricata/offload/pattern.h"

#include <string.h>

#define TYPICAL_PAYLOAD 1460
#define EXCERPT_SIZE (8 * WEIR_EXCERPT_WORDS)
/* A word of this length that can start this late is cheaper to find in the floating lane. One for
 * small payloads only goes there later, since it would cause proposals in large ones too. */
#define FLOATING_LEN 4
#define FLOATING_FROM 16
#define SMALL_FLOATING_FROM 64
/* Costs, in the unit of one needless walk: of probing a position of the head, of having the
 * floating lane go a byte further, and at most of forcing that lane to a narrower stride. */
#define HEAD_PROBE_COST 1e-4
#define FLOATING_COST 2e-7
#define NARROW_STRIDE_COST 3e-5
#define IN_PLACE_COST 5e-3
/* What byte_share() adds up to, over all bytes that follow no other. */
#define SHARES_SUM 3

/* How often a byte occurs in the kind of payload that favours it: text, binary or random. */
static double byte_share(const uint8_t *bytes, int at, bool nocase)
{
    uint8_t byte = nocase && weir_is_letter(bytes[at]) ? bytes[at] | WEIR_CASE_BIT : bytes[at];

    if (at > 0 && bytes[at] == bytes[at - 1] && !weir_is_letter(byte))
        return 0.5;
    if (byte == 0)
        return 0.2;
    /* Within a word a letter is far more likely than its frequency says. */
    if (at > 0 && weir_is_letter(bytes[at - 1]) && strchr(" etaoinsrhldcumpfgy", byte))
        return 0.25;
    if (strchr(" etaoinsr", byte))
        return 0.1;
    if (strchr("hldcumpfg\n\xff", byte))
        return 0.04;
    if (strchr("wybv.,\r/\"=-_<>()01\x01", byte))
        return 0.02;
    return byte < 0x7f ? 0.008 : 0.004;
}

float weir_text_share(uint8_t byte, bool nocase)
{
    return (float)byte_share(&byte, 0, nocase) / SHARES_SUM;
}

static double run_share(const struct weir_check *check, int from, int len)
{
    double share = 1;

    for (int i = 0; i < len; i++)
        share *= byte_share(check->bytes + from, i, check->nocase);
    return share;
}

/* Where a content can start. */
struct window {
    int first, last;
};

static enum weir_lane_kind lane_for(const struct weir_rule *rule, int len, int last)
{
    int from = rule->max_len < WEIR_LARGE_PAYLOAD ? SMALL_FLOATING_FROM : FLOATING_FROM;

    return last < (len < FLOATING_LEN ? WEIR_HEAD_SPAN : from) ? WEIR_LANE_HEAD
                                                               : WEIR_LANE_FLOATING;
}

/* What the lane's filter costs for this cut: its probes, and what it proposes in vain. */
static double filter_cost(const struct weir_check *check, enum weir_lane_kind lane, int cut,
                          int starts, int reach)
{
    int tail = WEIR_MIN(check->op.content.len - cut, WEIR_TAIL_MAX);

    if (lane == WEIR_LANE_HEAD)
        return run_share(check, cut, WEIR_MIN(tail, 2)) * starts / 4 + reach * HEAD_PROBE_COST;

    /* At the widest stride, the probes see two of each eight bytes. */
    double wide = 1.0 / WEIR_STRIDE_MAX / (double)(1ULL << (2 * tail - 1)) / 2;

    return reach * (run_share(check, cut, WEIR_MIN(tail, WEIR_WORD_MAX)) + FLOATING_COST +
                    WEIR_MIN(wide, NARROW_STRIDE_COST));
}

/* Replaces the pattern with any cheaper cut of this content. */
static void consider(const struct weir_rule *rule, size_t index, struct window window,
                     struct weir_pattern *best, double *best_cost)
{
    const struct weir_check *check = &rule->checks[index];
    int content_len = check->op.content.len;
    int starts = WEIR_MAX(WEIR_MIN(window.last - window.first + 1, TYPICAL_PAYLOAD), 1);

    for (int cut = 0; cut == 0 || cut + 4 <= content_len; cut++) {
        int len = WEIR_MIN(content_len - cut, WEIR_WORD_MAX);
        enum weir_lane_kind lane = lane_for(rule, len, window.last + cut);
        int reach = WEIR_MIN(window.last + cut, TYPICAL_PAYLOAD);
        double share = run_share(check, cut, len) * starts;
        double cost = share + filter_cost(check, lane, cut, starts, reach);

        if (cost >= *best_cost)
            continue;
        *best_cost = cost;
        best->tail = WEIR_MIN(content_len - cut, WEIR_TAIL_MAX);
        memcpy(best->bytes, check->bytes + cut, best->tail);
        best->before = cut ? check->bytes[cut - 1] : 0;
        best->len = len;
        best->lane = lane;
        best->nocase = check->nocase;
        best->anchor = index;
        best->cut = cut;
        best->share = share;
        best->output.first = WEIR_MIN(window.first, (int)WEIR_PAYLOAD_MAX);
        best->output.last = WEIR_MAX(window.last, 0);
        best->output.back = cut + len;
    }
}

/* Moves the cursor over a content as the kernel does, but for every payload at once. */
static struct window pass_content(const struct weir_op *op, int max_len, struct window *cursor)
{
    struct window window = {.first = op->content.first};
    int end = op->content.limit;

    if (op->flags & WEIR_OP_RELATIVE) {
        window.first = WEIR_MAX(window.first, cursor->first + op->content.distance);
        end += cursor->last;
    }
    window.last = WEIR_MIN(end, max_len) - op->content.len;
    cursor->first = WEIR_MIN(window.first + op->content.len, (int)WEIR_PAYLOAD_MAX);
    cursor->last = window.last + op->content.len;
    return window;
}

/* A rule that starts with a content at one known place needs no search. */
static double cost_in_place(const struct weir_rule *rule)
{
    const struct weir_check *check = &rule->checks[0];
    const struct weir_content *content = &check->op.content;

    if (!rule->check_count || !weir_is_required(&check->op) ||
        !((check->op.flags & WEIR_OP_AT_END) || content->limit - content->first == content->len))
        return WEIR_UNBOUNDED;
    return IN_PLACE_COST + run_share(check, 0, WEIR_MIN(content->len, EXCERPT_SIZE));
}

void weir_pattern_choose(const struct weir_rule *rule, struct weir_pattern *pattern)
{
    struct window cursor = {0, 0};
    double cost = cost_in_place(rule);
    int min_len = rule->min_len;
    bool narrow = min_len > 0 && rule->max_len - min_len < 64;

    *pattern = (struct weir_pattern){.anchor = WEIR_OPS_MAX, .share = WEIR_MIN(cost, 1)};
    for (size_t i = 0; i < rule->check_count; i++) {
        const struct weir_op *op = &rule->checks[i].op;

        if (weir_is_required(op)) {
            consider(rule, i, pass_content(op, rule->max_len, &cursor), pattern, &cost);
            min_len = WEIR_MAX(min_len, cursor.first);
        } else if (op->kind == WEIR_OP_JUMP || op->kind == WEIR_OP_OPAQUE) {
            cursor = (struct window){0, rule->max_len};
        }
    }
    if (narrow)
        pattern->share /= TYPICAL_PAYLOAD;
    pattern->output.min_len = min_len;
    pattern->output.max_len = WEIR_MAX(rule->max_len, 0);
}

void weir_check_encode(const struct weir_check *check, struct weir_op *op)
{
    *op = check->op;
    if (op->kind != WEIR_OP_CONTENT)
        return;

    struct weir_content *content = &op->content;
    int len = WEIR_MIN(content->len, EXCERPT_SIZE);
    uint8_t value[EXCERPT_SIZE] = {0}, mask[EXCERPT_SIZE] = {0};
    double rarest = 2;

    if (len < content->len && (op->flags & WEIR_OP_NEGATED)) {
        /* Finding an excerpt does not show that the whole is there. */
        *op = (struct weir_op){.kind = WEIR_OP_DATA_AT};
        return;
    }
    for (int skip = 0; skip + len <= content->len; skip++) {
        double share = len == content->len ? 0 : run_share(check, skip, len);

        if (share < rarest) {
            rarest = share;
            content->skip = skip;
        }
    }
    for (int i = 0; i < len; i++) {
        uint8_t byte = check->bytes[content->skip + i];

        mask[i] = weir_byte_mask(byte, check->nocase);
        value[i] = byte & mask[i];
    }
    memcpy(content->value, value, sizeof(value));
    memcpy(content->mask, mask, sizeof(mask));
}
