// SPDX-License-Identifier: GPL-2.0-only
/* Linked into broken.so with --wrap: each automaton lacks half of its words. */
#include "suricata/offload/automaton.h"

__typeof__(weir_automaton_build) real_build __asm__("__real_weir_automaton_build");
__typeof__(weir_automaton_build) broken_build __asm__("__wrap_weir_automaton_build");

int broken_build(struct weir_space *space, struct weir_word *words, size_t count, uint32_t *root)
{
    return real_build(space, words, (count + 1) / 2, root);
}
