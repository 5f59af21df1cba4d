// SPDX-License-Identifier: GPL-2.0-only
/*
 * The scan reads four bytes at every stride-th position. A literal is entered with as many of its
 * overlapping pieces, so one of them is read wherever the literal lies.
 */
#include "worker/filter/sieve.h"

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
    return bytes * 0x9e3779b1U >> (32 - WEIR_SIEVE_BITS);
}

static bool add_literal(struct weir_sieve *sieve, const struct weir_literal *literal,
                        uint64_t owner)
{
    for (size_t i = 0; i < sieve->literals.count; i++) {
        struct weir_sieve_literal *known = &sieve->literals.items[i];

        if (known->literal.length == literal->length &&
            memcmp(known->literal.text, literal->text, literal->length) == 0) {
            known->owners |= owner;
            return true;
        }
    }
    return WEIR_PUSH(sieve->literals, (struct weir_sieve_literal){*literal, owner});
}

bool weir_sieve_add(struct weir_sieve *sieve, const char *pattern, uint64_t owner)
{
    struct weir_literals literals;

    weir_literals_find(pattern, &literals);
    if (literals.count == 0)
        sieve->always |= owner;
    for (size_t i = 0; i < literals.count; i++) {
        if (!add_literal(sieve, &literals.items[i], owner))
            return false;
    }
    return true;
}

bool weir_sieve_finish(struct weir_sieve *sieve)
{
    uint32_t count = 0;

    sieve->stride = MAX_STRIDE;
    for (size_t i = 0; i < sieve->literals.count; i++)
        sieve->stride =
            WEIR_MIN(sieve->stride, sieve->literals.items[i].literal.length - PIECE + 1U);
    sieve->pieces = calloc(1 + sieve->literals.count * sieve->stride, sizeof(*sieve->pieces));
    if (!sieve->pieces)
        return false;
    for (size_t i = 0; i < sieve->literals.count; i++) {
        for (size_t offset = 0; offset < sieve->stride; offset++) {
            uint32_t bytes = piece_at(sieve->literals.items[i].literal.text + offset);
            uint32_t *slot = &sieve->slots[slot_of(bytes)];

            sieve->pieces[++count] = (struct weir_sieve_piece){bytes, i, offset, *slot};
            *slot = count;
        }
    }
    return true;
}

void weir_sieve_release(struct weir_sieve *sieve)
{
    free(sieve->literals.items);
    free(sieve->pieces);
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

uint64_t weir_sieve_scan(const struct weir_sieve *sieve, const char *text, size_t length)
{
    uint64_t found = sieve->always;

    for (size_t at = 0; at + PIECE <= length; at += sieve->stride) {
        uint32_t bytes = piece_at(text + at);

        for (uint32_t i = sieve->slots[slot_of(bytes)]; i; i = sieve->pieces[i].next) {
            const struct weir_sieve_piece *piece = &sieve->pieces[i];
            const struct weir_sieve_literal *entry = &sieve->literals.items[piece->literal];

            if (piece->bytes == bytes && piece->offset <= at &&
                at - piece->offset + entry->literal.length <= length &&
                lies_at(&entry->literal, text + at - piece->offset))
                found |= entry->owners;
        }
    }
    return found;
}
