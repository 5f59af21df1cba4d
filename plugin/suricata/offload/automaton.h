/* SPDX-License-Identifier: GPL-2.0-only */
/* Builds an Aho-Corasick automaton as a double array: 16 bytes a state instead of a row of 256. */
#pragma once

#include "suricata/offload/arena.h"

struct weir_word {
    uint8_t folded[WEIR_WORD_MAX];
    uint8_t len;
    uint32_t output; /* a struct weir_output in the arena, whose next is still 0 */
};

/* Reorders the words and chains their outputs. Stores the root's offset. */
int weir_automaton_build(struct weir_space *space, struct weir_word *words, size_t count,
                         uint32_t *root);
