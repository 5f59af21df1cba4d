// SPDX-License-Identifier: GPL-2.0-only
/*
 * The scan reads four bytes at every stride-th position. A literal is entered with as many of its
 * overlapping pieces, so one of them is read wherever the literal lies.
 */
#include "worker/filter/prefilter.h"

#include "worker/filter/bytes.h"

#define PIECE 4
#define MAX_STRIDE 8
#define FOLD 0x20 /* joins upper and lower case, and some other pairs, which does no harm */

static uint32_t piece_at(const char *text)
{
    uint32_t bytes;

    memcpy(&bytes, text, PIECE);
    return bytes | FOLD * 0x01010101U;
}

static uint32_t slot_of(uint32_t bytes)
{
    return bytes * 0x9e3779b1U >> (32 - WEIR_PREFILTER_BITS);
}

static bool add_literal(struct weir_prefilter *prefilter, const struct weir_literal *literal,
                        uint64_t owner)
{
    for (size_t i = 0; i < prefilter->literals.count; i++) {
        struct weir_prefilter_literal *known = &prefilter->literals.items[i];

        if (known->literal.length == literal->length &&
            memcmp(known->literal.text, literal->text, literal->length) == 0) {
            known->owners |= owner;
            return true;
        }
    }
    return WEIR_PUSH(prefilter->literals, (struct weir_prefilter_literal){*literal, owner});
}

bool weir_prefilter_add(struct weir_prefilter *prefilter, const char *pattern, uint64_t owner)
{
    struct weir_literals literals;

    weir_literals_find(pattern, &literals);
    if (literals.count == 0)
        prefilter->always |= owner;
    for (size_t i = 0; i < literals.count; i++) {
        if (!add_literal(prefilter, &literals.items[i], owner))
            return false;
    }
    return true;
}

bool weir_prefilter_finish(struct weir_prefilter *prefilter)
{
    uint32_t count = 0;

    prefilter->stride = MAX_STRIDE;
    for (size_t i = 0; i < prefilter->literals.count; i++)
        prefilter->stride =
            WEIR_MIN(prefilter->stride, prefilter->literals.items[i].literal.length - PIECE + 1U);
    prefilter->pieces =
        calloc(1 + prefilter->literals.count * prefilter->stride, sizeof(*prefilter->pieces));
    if (!prefilter->pieces)
        return false;
    for (size_t i = 0; i < prefilter->literals.count; i++) {
        for (size_t offset = 0; offset < prefilter->stride; offset++) {
            uint32_t bytes = piece_at(prefilter->literals.items[i].literal.text + offset);
            uint32_t *slot = &prefilter->slots[slot_of(bytes)];

            prefilter->pieces[++count] = (struct weir_prefilter_piece){bytes, i, offset, *slot};
            *slot = count;
        }
    }
    return true;
}

void weir_prefilter_release(struct weir_prefilter *prefilter)
{
    free(prefilter->literals.items);
    free(prefilter->pieces);
}

static bool lies_at(const struct weir_literal *literal, const char *text)
{
    size_t last = literal->length - PIECE;

    for (size_t i = 0; i < last; i += PIECE) {
        if (piece_at(text + i) != piece_at(literal->text + i))
            return false;
    }
    return piece_at(text + last) == piece_at(literal->text + last);
}

uint64_t weir_prefilter_scan(const struct weir_prefilter *prefilter, const char *text,
                             size_t length)
{
    uint64_t found = prefilter->always;

    for (size_t at = 0; at + PIECE <= length; at += prefilter->stride) {
        uint32_t bytes = piece_at(text + at);

        for (uint32_t i = prefilter->slots[slot_of(bytes)]; i; i = prefilter->pieces[i].next) {
            const struct weir_prefilter_piece *piece = &prefilter->pieces[i];
            const struct weir_prefilter_literal *entry = &prefilter->literals.items[piece->literal];

            if (piece->bytes == bytes && piece->offset <= at &&
                at - piece->offset + entry->literal.length <= length &&
                lies_at(&entry->literal, text + at - piece->offset))
                found |= entry->owners;
        }
    }
    return found;
}
