// SPDX-License-Identifier: GPL-2.0-only
#include "suricata/offload/shift_or.h"

/* What one proposal costs, in probes, for each place at which its walk may start. */
#define PROPOSAL_COST 20
/* What a probe of random payload adds by missing the first cache, and the number of entries at
 * which half of them do. */
#define MISS_COST 2.0
#define HALF_MISSED 8192.0
/* Of a probe's eight instructions, an offset mask spares one. */
#define OFFSET_PROBE_COST 0.87
/* Letters come in words, so a pair that a rule names is more common than its bytes suggest. */
#define TEXT_PAIR_FACTOR 3
#define FEW_PATTERNS 64
#define WORD_BITS_MIN 8192U

/* The second filter's size. Random payload asks it so seldom that a large one leaves the caches. */
static const uint32_t word_bits_per_view[] = {
    [WEIR_PAYLOAD_TEXT] = 128, [WEIR_PAYLOAD_RANDOM] = 32};

/* Random payload touches the whole table, which should fit the CPU's first cache. Text touches
 * little of it, and needs more bits to tell its bytes apart. The first is the usual one. */
static const uint32_t random_masks[] = {0x3ffc, 0x1ffc, 0x7ffc, 0xfffc, WEIR_PAIR_MASK_MAX};

/* Views are sorted by shape and cut into chunks, which are then merged into the buckets. */
#define SHAPES (4 * WEIR_STEPS + 2)
#define CUTS 24
#define CHUNKS_MAX (SHAPES + CUTS)

/* A pattern as the probes see it when the first of them lands phase bytes after its start. */
struct view {
    const struct weir_pattern *pattern;
    float shares[WEIR_STEPS]; /* of the probes that pass each step */
    float share;              /* that pass all */
    int pairs[WEIR_STEPS];    /* equal where two views ask the same of a step */
    int8_t phase;
    uint8_t shape;
    uint8_t chunk;
};

struct chunk {
    double shares[WEIR_STEPS]; /* summed over its views */
    int bucket;                /* at first its own number */
};

struct layout {
    struct view *views;
    size_t view_count;
    struct chunk chunks[CHUNKS_MAX];
    int chunk_count, stride;
    uint32_t mask;
    double cost; /* in probes for each byte */
};

/* Stands for "every probe passes" in a sum of shares. */
#define ANY 1e3F

static float pair_share(const struct weir_pattern *pattern, int at, enum weir_payload_kind kind,
                        uint32_t mask)
{
    float share = 1;
    int known = 0;

    for (int i = 0; i < 2; i++) {
        int byte = weir_pattern_byte(pattern, at + i);
        uint8_t bits = mask >> 8 * i;
        bool either_case = pattern->nocase && (bits & WEIR_CASE_BIT) && weir_is_letter(byte);

        if (byte < 0)
            continue;
        known++;
        if (kind == WEIR_PAYLOAD_TEXT)
            share *= weir_text_share(byte, pattern->nocase);
        else
            share *= (either_case ? 2.0F : 1.0F) / (float)(1 << __builtin_popcount(bits));
    }
    if (known == 2 && kind == WEIR_PAYLOAD_TEXT)
        share *= TEXT_PAIR_FACTOR;
    return known ? share : ANY;
}

static struct view view_of(const struct layout *layout, const struct weir_pattern *pattern,
                           int phase, enum weir_payload_kind kind)
{
    struct view view = {.pattern = pattern, .phase = (int8_t)phase, .share = 1};

    view.shape = weir_pattern_byte(pattern, phase) < 0;
    for (int step = 0; step < WEIR_STEPS; step++) {
        int at = phase + step * layout->stride;

        view.shares[step] = pair_share(pattern, at, kind, layout->mask);
        view.pairs[step] =
            weir_pattern_byte(pattern, at) * 512 + weir_pattern_byte(pattern, at + 1);
        view.share *= WEIR_MIN(view.shares[step], 1);
        view.shape += 2 * ((at < pattern->tail) + (at + 1 < pattern->tail));
    }
    return view;
}

static int compare_views(const void *left, const void *right)
{
    const struct view *a = left, *b = right;

    if (a->shape != b->shape)
        return a->shape - b->shape;
    if (a->share != b->share)
        return a->share < b->share ? 1 : -1;
    return memcmp(a->pattern->bytes, b->pattern->bytes, 2);
}

/* The share of probes that would pass if these chunks were one bucket. */
static double passing(const struct chunk *one, const struct chunk *other)
{
    double share = 1;

    for (int step = 0; step < WEIR_STEPS; step++) {
        double sum = one->shares[step] + (other ? other->shares[step] : 0);

        share *= sum / (1 + sum);
    }
    return share;
}

static void cut_chunks(struct layout *layout)
{
    size_t room = layout->view_count / CUTS + 1, first = 0;

    qsort(layout->views, layout->view_count, sizeof(*layout->views), compare_views);
    for (size_t i = 0; i < layout->view_count; i++) {
        struct view *view = &layout->views[i];

        if (!i || i - first == room || view->shape != layout->views[first].shape) {
            layout->chunks[layout->chunk_count].bucket = layout->chunk_count;
            layout->chunk_count++;
            first = i;
        }
        view->chunk = layout->chunk_count - 1;
        for (int step = 0; step < WEIR_STEPS; step++) {
            if (i == first || view->pairs[step] != view[-1].pairs[step])
                layout->chunks[view->chunk].shares[step] += view->shares[step];
        }
    }
}

/* Merges the two buckets that lose least by it. */
static void merge_once(struct layout *layout)
{
    struct chunk *chunks = layout->chunks;
    double least = 2, alone[CHUNKS_MAX];
    int into = 0, from = 0;

    for (int i = 0; i < layout->chunk_count; i++) {
        alone[i] = passing(&chunks[i], NULL);
        for (int j = 0; chunks[i].bucket == i && j < i; j++) {
            if (chunks[j].bucket != j)
                continue;

            double loss = passing(&chunks[i], &chunks[j]) - alone[i] - alone[j];

            if (loss < least) {
                least = loss;
                into = j;
                from = i;
            }
        }
    }
    for (int step = 0; step < WEIR_STEPS; step++)
        chunks[into].shares[step] += chunks[from].shares[step];
    for (int i = 0; i < layout->chunk_count; i++) {
        if (chunks[i].bucket == from)
            chunks[i].bucket = into;
    }
}

static uint32_t entry_of(uint32_t pair, uint32_t mask)
{
    return (pair & mask) / (weir_is_offset_mask(mask) ? sizeof(uint32_t) : 1);
}

static double probe_cost(uint32_t mask, enum weir_payload_kind kind)
{
    double entries = kind == WEIR_PAYLOAD_RANDOM ? entry_of(mask, mask) + 1 : 0;

    return (weir_is_offset_mask(mask) ? OFFSET_PROBE_COST : 1) +
           MISS_COST * entries / (entries + HALF_MISSED);
}

static bool lay_out(struct layout *layout, const struct weir_pattern *const *patterns, size_t count,
                    enum weir_payload_kind kind)
{
    double proposals = 0;

    layout->views = calloc(count * layout->stride, sizeof(*layout->views));
    if (!layout->views)
        return false;
    for (size_t i = 0; i < count; i++) {
        for (int phase = -1; phase < layout->stride - 1; phase++)
            layout->views[layout->view_count++] = view_of(layout, patterns[i], phase, kind);
    }
    cut_chunks(layout);
    for (int buckets = layout->chunk_count; buckets > WEIR_BUCKETS; buckets--)
        merge_once(layout);

    /* A bucket's first chunk has the sums. Number the buckets from 0. */
    for (int i = 0, next = 0; i < layout->chunk_count; i++) {
        struct chunk *chunk = &layout->chunks[i];

        if (chunk->bucket == i)
            proposals += passing(chunk, NULL);
        chunk->bucket = chunk->bucket == i ? next++ : layout->chunks[chunk->bucket].bucket;
    }
    layout->cost = probe_cost(layout->mask, kind) / layout->stride + PROPOSAL_COST * proposals;
    return true;
}

/* A step at which a view lacks a byte passes whole rows or columns of the table. */
struct wildcards {
    uint32_t by_first[256], by_second[256], all;
};

static void add_step(uint32_t *table, uint32_t mask, struct wildcards *wild,
                     const struct weir_pattern *pattern, int at, uint32_t bit)
{
    for (int cases = 0; cases < (pattern->nocase ? 4 : 1); cases++) {
        int first = weir_pattern_byte(pattern, at), second = weir_pattern_byte(pattern, at + 1);

        if ((cases & 1) && first >= 0 && weir_is_letter(first))
            first ^= WEIR_CASE_BIT;
        if ((cases & 2) && second >= 0 && weir_is_letter(second))
            second ^= WEIR_CASE_BIT;
        if (first >= 0 && second >= 0)
            table[entry_of(first | second << 8, mask)] |= bit;
        else if (first >= 0)
            wild->by_first[first & mask] |= bit;
        else if (second >= 0)
            wild->by_second[second & mask >> 8] |= bit;
        else
            wild->all |= bit;
    }
}

static void fill_table(const struct layout *layout, uint32_t *table)
{
    struct wildcards wild = {0};

    for (size_t i = 0; i < layout->view_count; i++) {
        const struct view *view = &layout->views[i];

        for (int step = 0; step < WEIR_STEPS; step++)
            add_step(table, layout->mask, &wild, view->pattern, view->phase + step * layout->stride,
                     1U << (WEIR_BUCKETS * step + layout->chunks[view->chunk].bucket));
    }
    for (uint32_t pair = 0; pair <= layout->mask; pair += layout->mask & -layout->mask) {
        uint32_t *entry = &table[entry_of(pair, layout->mask)];

        *entry = ~(*entry | wild.by_first[pair & 0xff] | wild.by_second[pair >> 8] | wild.all);
    }
}

/* The eight bytes at a view's first probe. Stores which of them it has. */
static uint64_t word_of(const struct view *view, uint64_t *known)
{
    uint8_t bytes[8], masks[8];

    for (int i = 0; i < 8; i++) {
        int byte = weir_pattern_byte(view->pattern, view->phase + i);

        bytes[i] = byte;
        masks[i] = byte < 0 ? 0 : 0xff;
    }
    *known = WEIR_LOAD(uint64_t, masks);
    return WEIR_LOAD(uint64_t, bytes);
}

static void fill_words(const struct layout *layout, struct weir_shift_or *filter, uint8_t *words)
{
    uint64_t common[WEIR_BUCKETS], known;

    memset(common, 0xff, sizeof(common));
    for (size_t i = 0; i < layout->view_count; i++) {
        word_of(&layout->views[i], &known);
        common[layout->chunks[layout->views[i].chunk].bucket] &= known;
    }
    for (size_t i = 0; i < layout->view_count; i++) {
        uint64_t word = word_of(&layout->views[i], &known);
        uint32_t bit = weir_word_bit(word, common[layout->chunks[layout->views[i].chunk].bucket]) &
                       filter->word_mask;

        words[bit / 8] |= 1 << bit % 8;
    }
    for (int bit = 0; bit < WEIR_STEPS * WEIR_BUCKETS; bit++) {
        filter->bits[weir_bit_slot(1U << bit)] = (struct weir_proposal_bit){
            .known = common[bit % WEIR_BUCKETS], .back = bit / WEIR_BUCKETS * layout->stride};
    }
}

static int emit(struct weir_space *space, const struct layout *layout, enum weir_payload_kind kind,
                struct weir_shift_or *filter)
{
    uint32_t bits = WORD_BITS_MIN;

    while (bits < WEIR_WORD_BITS_MAX && bits < word_bits_per_view[kind] * layout->view_count)
        bits *= 2;
    filter->stride = layout->stride;
    filter->mask = layout->mask;
    filter->word_mask = bits - 1;
    filter->table =
        weir_space_take(space, (entry_of(layout->mask, layout->mask) + 1) * sizeof(uint32_t));
    filter->words = weir_space_take(space, bits / 8);
    if (!filter->table || !filter->words)
        return -ENOSPC;
    fill_table(layout, weir_space_at(space, filter->table));
    fill_words(layout, filter, weir_space_at(space, filter->words));
    return 0;
}

static uint32_t first_mask(size_t count, enum weir_payload_kind kind)
{
    if (kind == WEIR_PAYLOAD_TEXT)
        return count > FEW_PATTERNS ? WEIR_PAIR_MASK_MAX : WEIR_PAIR_MASK_MAX / 2;
    return random_masks[0];
}

/* Lays it out with this stride and mask, and keeps that if it is cheaper. Returns 1 if it was. */
static int improve(struct layout *best, int stride, uint32_t mask,
                   const struct weir_pattern *const *patterns, size_t count,
                   enum weir_payload_kind kind)
{
    struct layout layout = {.stride = stride, .mask = mask};

    if (!lay_out(&layout, patterns, count, kind))
        return -ENOMEM;
    if (best->views && layout.cost >= best->cost) {
        free(layout.views);
        return 0;
    }
    free(best->views);
    *best = layout;
    return 1;
}

int weir_shift_or_build(struct weir_space *space, const struct weir_pattern *const *patterns,
                        size_t count, enum weir_payload_kind kind, struct weir_shift_or *filter)
{
    struct layout best = {0};
    int result = improve(&best, 2, first_mask(count, kind), patterns, count, kind);

    while (result > 0 && best.stride < WEIR_STRIDE_MAX)
        result = improve(&best, 2 * best.stride, best.mask, patterns, count, kind);
    for (size_t i = 1; result >= 0 && kind == WEIR_PAYLOAD_RANDOM && i < WEIR_COUNT(random_masks);
         i++)
        result = improve(&best, best.stride, random_masks[i], patterns, count, kind);
    if (result >= 0)
        result = emit(space, &best, kind, filter);
    free(best.views);
    return result;
}
