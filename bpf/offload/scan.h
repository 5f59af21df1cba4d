/* SPDX-License-Identifier: GPL-2.0-only */
/* The compiled form of a rule group, as it lies in the arena. Every reference is a byte
 * offset into the arena, and 0 means none. docs/internals/offload-design.md explains the stages. */
#pragma once

#include "bpf/offload/limits.h"

#define WEIR_ARENA_SIZE (32U << 20)
#define WEIR_TABLE_SIZE 65536U
#define WEIR_PAIR_MASK_MAX 0x7fffU
#define WEIR_PAYLOAD_MAX 65535U
#define WEIR_HIT_COUNTERS 65536U

struct weir_arena {
    /* The slack keeps a table lookup in bounds from any masked offset. */
    __u8 bytes[WEIR_ARENA_SIZE + 4 * WEIR_TABLE_SIZE];
    /* Apart from the programs: a scan that outlives a reload must not write into them. */
    __u64 hits[WEIR_HIT_COUNTERS];
    struct weir_hosts hosts;
};

/* An automaton's word is a cut of at most this many bytes from one of a rule's contents. */
#define WEIR_WORD_MAX 7

#define WEIR_CASE_BIT 0x20
#define WEIR_EACH_BYTE 0x0101010101010101ULL

/* Folds the case of up to eight bytes. It also merges a few other pairs, such as [ and {. */
WEIR_INLINE __u64 weir_fold(__u64 bytes)
{
    return bytes | (bytes & 0x40 * WEIR_EACH_BYTE) >> 1;
}

/* Each lane is a filter that proposes positions, and an automaton that is walked there. */
enum weir_lane_kind {
    WEIR_LANE_HEAD,     /* anchored near the start: byte pairs, by position */
    WEIR_LANE_FLOATING, /* all others: shift-or over byte pairs */
    WEIR_LANES,
};

#define WEIR_HEAD_SPAN 256

/* Rules for small packets only do not lengthen the scan of large ones. */
#define WEIR_LARGE_PAYLOAD 512

struct weir_lane {
    __u32 root;
    __u32 end[2]; /* where the words' starts end, in a small and in a large payload */
};

/* The floating lane has a filter for each kind. Either finds all, so a wrong guess only slows. */
enum weir_payload_kind {
    WEIR_PAYLOAD_TEXT,   /* and all else that has structure */
    WEIR_PAYLOAD_RANDOM, /* encrypted or compressed */
    WEIR_PAYLOAD_KINDS,
};

/* A probe reads a pair of bytes, and the next one lies a stride further. A position is proposed
 * if the probes from there on pass all steps of some bucket. Words can then start at any of the
 * stride places that end one byte after it. */
#define WEIR_STEPS 4
#define WEIR_BUCKETS 8
#define WEIR_STRIDE_MAX 8

/* A proposal is a position in the stretch. Above it, one from the floating lane has a bit for each
 * bucket that passed there, and at each of the three probes before. */
#define WEIR_POSITION_BITS 24

struct weir_proposal_bit {
    __u64 known; /* which of the eight bytes at the position all patterns of the bucket have */
    __u64 back;  /* from the proposal's position */
};

struct weir_shift_or {
    __u32 table; /* for each pair, a byte for each step, in which a bucket that passes has a 0 */
    __u32 mask;  /* of a pair */
    __u32 stride;
    __u32 words; /* the second filter: a bit for each weir_word_bit() */
    __u32 word_mask;
    struct weir_proposal_bit bits[WEIR_STEPS * WEIR_BUCKETS]; /* by weir_bit_slot() */
};

/* A mask that clears the two lowest bits leaves an entry's offset, which spares each probe a shift.
 * Letters differ in those bits, so text gets a mask that leaves an entry's number. */
WEIR_INLINE bool weir_is_offset_mask(__u32 mask)
{
    return !(mask & 3);
}

/* Numbers the powers of two, by a de Bruijn sequence. BPF cannot count zeros. */
WEIR_INLINE __u32 weir_bit_slot(__u32 bit)
{
    return bit * 0x077cb531U >> 27;
}

#define WEIR_WORD_BITS_MAX (1U << 19)

WEIR_INLINE __u32 weir_word_bit(__u64 bytes, __u64 known)
{
    return (weir_fold(bytes) & known) * 0x9e3779b97f4a7c15ULL >> 45;
}

struct weir_plan {
    struct weir_lane lane[WEIR_LANES];
    __u32 pairs;       /* for each pair of bytes, a bit for each zone of the head */
    __u32 pair_mask;   /* the bits of a pair that count there */
    __u32 always[2];   /* outputs without a pattern, for small and for large payloads */
    __u32 holds;       /* some output holds the flow */
    __u32 patternless; /* how many outputs have no pattern */
    /* By a payload's first byte: the longest that an output without a pattern can match. */
    __u16 always_up_to[256];
    __u8 zone[WEIR_HEAD_SPAN];
    struct weir_shift_or filters[WEIR_PAYLOAD_KINDS];
};

/* Packet mode scans with the plan of each of a packet's two ports. */
struct weir_port_plans {
    __u32 plans[2][2][65536]; /* by TCP or UDP, source or target, and port */
};

/* An Aho-Corasick state in a double array: on byte c, go to base + c * sizeof(node) if that
 * node's parent is this one, else follow fail. */
struct weir_trie_node {
    __u32 base;
    __u32 parent;
    __u32 fail;
    __u32 outputs; /* the low bits hold the state's depth */
};
#define WEIR_DEPTH_MASK 7U

/* Four bytes that every match of a rule has, under a mask. They lie at an offset from the start of
 * the payload, from its end, or from the start of the content that has the fast pattern. */
struct weir_precheck {
    __s32 offset;
    __u32 mask, value;
    bool from_end, from_anchor;
};

struct weir_output {
    __u32 rule;
    __u32 next;
    __u16 first; /* where the content can start */
    __u16 last;
    __u16 min_len; /* of the payload */
    __u16 max_len;
    __u32 back; /* from the end of the pattern to the start of its content */
    __u32 holds;
    struct weir_precheck precheck;
};

enum weir_op_kind {
    WEIR_OP_CONTENT,
    WEIR_OP_TEST,
    WEIR_OP_JUMP,
    WEIR_OP_DATA_AT, /* always relative */
    WEIR_OP_HEADER,  /* a test, at offsets from the TCP or UDP header; negative ones are in IP's */
    WEIR_OP_OPAQUE,  /* may match, and may move the cursor anywhere */
};

#define WEIR_OP_RELATIVE 0x01
#define WEIR_OP_NEGATED 0x02
#define WEIR_OP_AT_END 0x04   /* content: endswith; jump: from_end */
#define WEIR_OP_AT_START 0x08 /* jump: from_beginning */
#define WEIR_OP_LITTLE 0x10
#define WEIR_OP_ALIGN 0x20
#define WEIR_OP_IPV4 0x40 /* header: matches any packet of the other version */
#define WEIR_OP_IPV6 0x80

#define WEIR_L4_HEADER_MAX 60

/* A test is true if any of its bits is. */
#define WEIR_TEST_LESS 0x01
#define WEIR_TEST_EQUAL 0x02
#define WEIR_TEST_GREATER 0x04
#define WEIR_TEST_AND 0x08

#define WEIR_EXCERPT_WORDS 4
#define WEIR_UNBOUNDED (1 << 24)

struct weir_content {
    __s32 len;
    __s32 first;    /* lowest start */
    __s32 distance; /* lowest start, from the cursor */
    __s32 limit;    /* highest end; from the cursor if relative */
    __u32 skip;     /* where the compared excerpt begins in the content */
    __u64 value[WEIR_EXCERPT_WORDS];
    __u64 mask[WEIR_EXCERPT_WORDS];
};

struct weir_number {
    __s32 offset;
    __u32 width;
    __u32 test;
    __u32 shift;
    __u64 mask;
    __u64 value; /* jump: the multiplier */
    __s32 post_offset;
    __s32 last_offset; /* header: the test may hold anywhere up to here */
};

struct weir_op {
    __u32 kind;
    __u32 flags;
    union {
        struct weir_content content;
        struct weir_number number;
    };
};

WEIR_INLINE bool weir_test_holds(const struct weir_op *op, __u64 value)
{
    const struct weir_number *number = &op->number;
    __u32 truths = WEIR_TEST_EQUAL;

    value = (value & number->mask) >> (number->shift & 63);
    if (value != number->value)
        truths = value < number->value ? WEIR_TEST_LESS : WEIR_TEST_GREATER;
    if (value & number->value)
        truths |= WEIR_TEST_AND;
    return (bool)(truths & number->test) != (bool)(op->flags & WEIR_OP_NEGATED);
}

/* Whether a jump's number leads past any payload unless its highest byte is 0. */
WEIR_INLINE bool weir_jumps_far(const struct weir_number *number)
{
    return number->width == 4 && number->value - 1 < 0xffff && number->post_offset > -(1 << 23);
}

#define WEIR_OPS_MAX 16

struct weir_program {
    __u32 counter;
    __u16 count;
    __u16 anchor; /* the op that holds the fast pattern, or WEIR_OPS_MAX */
    struct weir_op ops[];
};
