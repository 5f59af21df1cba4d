// SPDX-License-Identifier: GPL-2.0-only
/* Linked into broken.so with --wrap: each automaton lacks half of its words, and on request each
 * signature has a flag that no Suricata has yet. */
#include "suricata/offload/automaton.h"

#define UNKNOWN_FLAG (1U << 31)

__typeof__(weir_automaton_build) real_build __asm__("__real_weir_automaton_build");
__typeof__(weir_automaton_build) broken_build __asm__("__wrap_weir_automaton_build");

int broken_build(struct weir_space *space, struct weir_word *words, size_t count, uint32_t *root)
{
    return real_build(space, words, (count + 1) / 2, root);
}

/* A signature starts with its flags. */
int real_stage_of(uint32_t *flags) __asm__("__real_weir_stage_of");
int broken_stage_of(uint32_t *flags) __asm__("__wrap_weir_stage_of");

int broken_stage_of(uint32_t *flags)
{
    if (getenv("WEIR_TEST_UNKNOWN_FLAG"))
        *flags |= UNKNOWN_FLAG;
    return real_stage_of(flags);
}
