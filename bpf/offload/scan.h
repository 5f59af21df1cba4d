/* SPDX-License-Identifier: GPL-2.0-only */
/* The compiled form of a rule group, as it lies in the arena. Every reference is a byte
 * offset into the arena, and 0 means none. docs/internals/offload-design.md explains the stages. */
#pragma once

#include "bpf/base.h"

#define WEIR_ARENA_SIZE (32U << 20)
#define WEIR_TABLE_SIZE 65536U
/* Drops the case and the top bit of a pair's second byte, which leaves 16 KB in use. */
#define WEIR_SHORT_FILTER_MASK 0x5fffU
#define WEIR_QUAD_FILTER_MAX (1U << 18)
#define WEIR_PAYLOAD_MAX 65535U
#define WEIR_HIT_COUNTERS 65536U

struct weir_arena {
    /* The slack keeps a table lookup in bounds from any masked offset. */
    __u8 bytes[WEIR_ARENA_SIZE + WEIR_QUAD_FILTER_MAX];
    /* Apart from the programs: a scan that outlives a reload must not write into them. */
    __u64 hits[WEIR_HIT_COUNTERS];
};

/* A rule's fast pattern is a cut of at most this many bytes from one of its contents. */
#define WEIR_PATTERN_MAX 7

/* Automata and the quad filter see every byte with this bit set, which folds case. */
#define WEIR_FOLD 0x20

/* Each lane is a filter that proposes positions, and an automaton that is walked there. */
enum weir_lane_kind {
    WEIR_LANE_HEAD,  /* anchored near the start: byte pairs, by position */
    WEIR_LANE_SHORT, /* short and floating: byte pairs */
    WEIR_LANE_LONG,  /* long and floating: hashed quads at every second or fourth position */
    WEIR_LANES,
};

#define WEIR_HEAD_SPAN 256
/* In the pair table, bit 7 belongs to the short lane and the others to zones of the head. */
#define WEIR_PAIR_SHORT 0x80

/* Rules for small packets only do not lengthen the scan of large ones. */
#define WEIR_LARGE_PAYLOAD 512

struct weir_lane {
    __u32 filter;
    __u32 root;
    __u32 stride;
    __u32 end[2]; /* positions to probe in a small and in a large payload */
};

struct weir_plan {
    struct weir_lane lane[WEIR_LANES + 1]; /* a power of two, for the verifier */
    __u32 pairs;                           /* a byte for each pair of bytes */
    __u32 words;                           /* a bit for each hash of a long pattern */
    __u32 quad_mask;
    __u32 always; /* outputs without a pattern, tried on every packet */
    __u32 holds;  /* some output holds the flow */
    __u8 zone[WEIR_HEAD_SPAN];
};

/* Packet mode scans with the plan of each of a packet's two ports. */
struct weir_port_plans {
    __u32 plans[2][2][65536]; /* by TCP or UDP, source or target, and port */
};

#define WEIR_QUAD_FACTOR 0x1e35a7bdU
#define WEIR_QUAD_SHIFT 14

/* An entry of the quad filter is all ones but for the bits of the first byte of each quad that
 * hashes to it. That byte is folded, so it is never 0. */
WEIR_INLINE __u32 weir_quad_slot(__u32 folded)
{
    return (folded * WEIR_QUAD_FACTOR) >> WEIR_QUAD_SHIFT;
}

/* Hashes to a bit of a table as many of eight bytes as each pattern of a long lane has. */
WEIR_INLINE __u32 weir_word_bit(__u64 bytes, __u32 stride)
{
    __u64 word = (bytes | WEIR_FOLD * 0x0101010101010101ULL) << ((40 - 8 * stride) & 63);

    return word * 0x9e3779b97f4a7c15ULL >> 45;
}

/* An Aho-Corasick state in a double array: on byte c, go to base + c * sizeof(node) if that
 * node's parent is this one, else follow fail. */
struct weir_trie_node {
    __u32 base;
    __u32 parent;
    __u32 fail;
    __u32 outputs; /* the low bits hold the state's depth */
};
#define WEIR_DEPTH_MASK 7U

struct weir_output {
    __u32 rule;
    __u32 next;
    __u16 first; /* where the content can start */
    __u16 last;
    __u16 min_len; /* of the payload */
    __u16 max_len;
    __u32 back; /* from the end of the pattern to the start of its content */
    __u32 holds;
};

enum weir_op_kind {
    WEIR_OP_CONTENT,
    WEIR_OP_TEST,
    WEIR_OP_JUMP,
    WEIR_OP_DATA_AT, /* always relative */
    WEIR_OP_OPAQUE,  /* may match, and may move the cursor anywhere */
};

#define WEIR_OP_RELATIVE 0x01
#define WEIR_OP_NEGATED 0x02
#define WEIR_OP_AT_END 0x04   /* content: endswith; jump: from_end */
#define WEIR_OP_AT_START 0x08 /* jump: from_beginning */
#define WEIR_OP_LITTLE 0x10
#define WEIR_OP_ALIGN 0x20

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
};

struct weir_op {
    __u32 kind;
    __u32 flags;
    union {
        struct weir_content content;
        struct weir_number number;
    };
};

#define WEIR_OPS_MAX 16

struct weir_program {
    __u32 counter;
    __u16 count;
    __u16 anchor; /* the op that holds the fast pattern, or WEIR_OPS_MAX */
    struct weir_op ops[];
};
