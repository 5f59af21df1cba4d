/* SPDX-License-Identifier: GPL-2.0-only */
/* Tells in one pass over an ASCII text which expressions have their literals in it. */
#pragma once

#include "worker/filter/literals.h"

#define WEIR_SIEVE_BITS 12

struct weir_sieve_literal {
    struct weir_literal literal;
    uint64_t owners;
};

/* Four bytes of a literal. */
struct weir_sieve_piece {
    uint32_t bytes;
    uint32_t literal, offset;
    uint32_t next; /* in the same slot; pieces count from 1 */
};

struct weir_sieve {
    uint64_t always; /* the owners that have no literal */
    size_t stride;
    WEIR_VECTOR(struct weir_sieve_literal) literals;
    struct weir_sieve_piece *pieces;
    uint32_t slots[1 << WEIR_SIEVE_BITS];
};

/* These are false if memory ran out. Add every pattern, then finish. */
bool weir_sieve_add(struct weir_sieve *sieve, const char *pattern, uint64_t owner);
bool weir_sieve_finish(struct weir_sieve *sieve);
void weir_sieve_release(struct weir_sieve *sieve);

/* The owners whose patterns may match, joined by bitwise or. */
uint64_t weir_sieve_scan(const struct weir_sieve *sieve, const char *text, size_t length);
