/* SPDX-License-Identifier: GPL-2.0-only */
/* Chooses a rule's fast pattern, and encodes its checks for the kernel. */
#pragma once

#include "suricata/offload/rule.h"

/* The most bytes from a word's start on that a filter can probe. */
#define WEIR_TAIL_MAX (WEIR_STEPS * WEIR_STRIDE_MAX)

/* A word for the automaton, with what the content has around it for the filters. */
struct weir_pattern {
    uint8_t bytes[WEIR_TAIL_MAX];
    uint8_t len;    /* of the word; 0: none, so the rule is tried on every packet */
    uint8_t tail;   /* of the bytes */
    uint8_t before; /* the byte before them, unless cut is 0 */
    uint8_t lane;
    bool nocase;
    uint16_t anchor; /* the check it was cut from */
    uint16_t cut;    /* its offset in that content */
    /* All but rule and next, which are known once the rule is placed. */
    struct weir_output output;
    double share; /* of packets in which the kernel may have to run the rule, roughly */
};

static inline bool weir_is_letter(uint8_t byte)
{
    return (byte | WEIR_CASE_BIT) >= 'a' && (byte | WEIR_CASE_BIT) <= 'z';
}

/* The bits of a content's byte that a match must have. */
static inline uint8_t weir_byte_mask(uint8_t byte, bool nocase)
{
    return nocase && weir_is_letter(byte) ? 0xff ^ WEIR_CASE_BIT : 0xff;
}

static inline bool weir_is_required(const struct weir_op *op)
{
    return op->kind == WEIR_OP_CONTENT && !(op->flags & WEIR_OP_NEGATED);
}

/* The content's byte at this distance from the word's start, which is at least -1; or -1. */
static inline int weir_pattern_byte(const struct weir_pattern *pattern, int at)
{
    if (at < 0)
        return pattern->cut ? pattern->before : -1;
    return at < pattern->tail ? pattern->bytes[at] : -1;
}

/* How often a byte occurs in text and other payload that has structure. */
float weir_text_share(uint8_t byte, bool nocase);

void weir_pattern_choose(const struct weir_rule *rule, struct weir_pattern *pattern);
void weir_check_encode(const struct weir_check *check, struct weir_op *op);
