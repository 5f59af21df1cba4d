/* SPDX-License-Identifier: GPL-2.0-only */
/* Finds in one pass over an ASCII line which expressions have their literals in it, so that the
 * others need not run. An owner is the bit that the caller chose for an expression. */
#pragma once

#include "worker/filter/literals.h"

#define WEIR_PREFILTER_BITS 12

struct weir_prefilter_literal {
    struct weir_literal literal;
    uint64_t owners;
};

/* Four bytes of a literal. */
struct weir_prefilter_piece {
    uint32_t bytes;
    uint32_t literal, offset;
    uint32_t next; /* in the same slot; pieces count from 1 */
};

struct weir_prefilter {
    uint64_t always; /* the owners that have no literal */
    size_t stride;
    WEIR_VECTOR(struct weir_prefilter_literal) literals;
    struct weir_prefilter_piece *pieces;
    uint32_t slots[1 << WEIR_PREFILTER_BITS];
};

/* These are false if memory ran out. Add every pattern, then finish. */
bool weir_prefilter_add(struct weir_prefilter *prefilter, const char *pattern, uint64_t owner);
bool weir_prefilter_finish(struct weir_prefilter *prefilter);
void weir_prefilter_release(struct weir_prefilter *prefilter);

/* The owners whose patterns may match, joined by bitwise or. */
uint64_t weir_prefilter_scan(const struct weir_prefilter *prefilter, const char *text,
                             size_t length);
