// SPDX-License-Identifier: GPL-2.0-only
#include "suricata/offload/automaton.h"

#define ALPHABET 256
/* Gaps further back than this are given up, which keeps the build linear. */
#define FIT_TRIES 512

/* A cell of the double array. Cell 0 is the root, and a free cell has depth 0. */
struct cell {
    uint32_t base, parent, fail, outputs;
    uint32_t first, end; /* the sorted words that start with this state's bytes */
    uint8_t depth;
};

struct builder {
    struct weir_space *space;
    const struct weir_word *words;
    WEIR_VECTOR(struct cell) cells;
    WEIR_VECTOR(uint32_t) queue;
    uint32_t first_free;
};

/* A word is padded with zeros, and sorts before those that extend it. */
static int compare_words(const void *left, const void *right)
{
    const struct weir_word *a = left, *b = right;
    int order = memcmp(a->folded, b->folded, sizeof(a->folded));

    if (!order)
        order = a->len - b->len;
    return order ? order : (a->output > b->output) - (a->output < b->output);
}

static uint32_t child_of(const struct builder *builder, uint32_t state, uint8_t byte)
{
    uint32_t index = builder->cells.items[state].base + byte;
    const struct cell *cell = &builder->cells.items[index];

    return cell->depth && cell->parent == state ? index : 0;
}

static uint32_t fail_of(const struct builder *builder, uint32_t parent, uint8_t byte)
{
    while (parent) {
        parent = builder->cells.items[parent].fail;

        uint32_t child = child_of(builder, parent, byte);

        if (child)
            return child;
    }
    return 0;
}

static bool fits(const struct builder *builder, uint32_t base, const uint8_t *bytes, size_t count)
{
    for (size_t i = 0; i < count; i++) {
        if (builder->cells.items[base + bytes[i]].depth)
            return false;
    }
    return true;
}

/* Returns a base at which the cells of all these bytes are free. */
static int find_base(struct builder *builder, const uint8_t *bytes, size_t count)
{
    while (builder->cells.items[builder->first_free].depth)
        builder->first_free++;

    uint32_t base = builder->first_free - bytes[0];

    for (int tries = 0;; base++, tries++) {
        if (!WEIR_RESERVE(builder->cells, (size_t)base + ALPHABET + 1))
            return -ENOMEM;
        if (fits(builder, base, bytes, count))
            break;
        builder->first_free += tries > FIT_TRIES;
    }
    builder->cells.count = WEIR_MAX(builder->cells.count, (size_t)base + ALPHABET);
    return (int)base;
}

/* Puts the words that end here before the outputs of the fail state. */
static void chain_outputs(const struct builder *builder, struct cell *cell)
{
    cell->outputs = builder->cells.items[cell->fail].outputs;
    for (; cell->first < cell->end && builder->words[cell->first].len == cell->depth;
         cell->first++) {
        uint32_t offset = builder->words[cell->first].output;
        struct weir_output *output = weir_space_at(builder->space, offset);

        output->next = cell->outputs;
        cell->outputs = offset;
    }
}

static int add_children(struct builder *builder, uint32_t state)
{
    const struct cell parent = builder->cells.items[state];
    uint8_t bytes[ALPHABET];
    uint32_t starts[ALPHABET + 1];
    size_t count = 0;

    for (uint32_t i = parent.first; i < parent.end; i++) {
        uint8_t byte = builder->words[i].folded[parent.depth];

        if (!count || bytes[count - 1] != byte) {
            starts[count] = i;
            bytes[count++] = byte;
        }
    }
    starts[count] = parent.end;

    int base = count ? find_base(builder, bytes, count) : 0;

    if (base < 0)
        return base;
    builder->cells.items[state].base = base;
    for (size_t i = 0; i < count; i++) {
        struct cell *cell = &builder->cells.items[base + bytes[i]];

        *cell = (struct cell){.parent = state,
                              .fail = fail_of(builder, state, bytes[i]),
                              .first = starts[i],
                              .end = starts[i + 1],
                              .depth = parent.depth + 1};
        chain_outputs(builder, cell);
        if (!WEIR_PUSH(builder->queue, base + bytes[i]))
            return -ENOMEM;
    }
    return 0;
}

static int emit(const struct builder *builder, uint32_t *root)
{
    const uint32_t size = sizeof(struct weir_trie_node);
    uint32_t offset = weir_space_take(builder->space, builder->cells.count * size);
    struct weir_trie_node *nodes = weir_space_at(builder->space, offset);

    if (!offset)
        return -ENOSPC;
    for (size_t i = 0; i < builder->queue.count; i++) {
        uint32_t state = builder->queue.items[i];
        const struct cell *cell = &builder->cells.items[state];

        nodes[state] = (struct weir_trie_node){
            .base = offset + cell->base * size,
            .parent = state ? offset + cell->parent * size : 0,
            .fail = offset + cell->fail * size,
            .outputs = cell->outputs | cell->depth,
        };
    }
    *root = offset;
    return 0;
}

int weir_automaton_build(struct weir_space *space, struct weir_word *words, size_t count,
                         uint32_t *root)
{
    struct builder builder = {.space = space, .words = words, .first_free = ALPHABET};
    int result = -ENOMEM;

    qsort(words, count, sizeof(*words), compare_words);
    if (WEIR_RESERVE(builder.cells, (size_t)2 * ALPHABET) && WEIR_PUSH(builder.queue, 0)) {
        builder.cells.items[0].end = count;
        result = 0;
    }
    /* Breadth first, so that every fail state is complete before it is needed. */
    for (size_t i = 0; !result && i < builder.queue.count; i++)
        result = add_children(&builder, builder.queue.items[i]);
    if (!result)
        result = emit(&builder, root);
    free(builder.cells.items);
    free(builder.queue.items);
    return result;
}
