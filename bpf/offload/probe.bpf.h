/* SPDX-License-Identifier: GPL-2.0-only */
/* The first filters' inner loop. It is assembly because the compiler's BPF back end makes the
 * usual outcome of each probe a taken branch, which triples its cost. */
#pragma once

#include "bpf/offload/kernel.bpf.h"

#define PROBES 16

/* clang-format off */
#define EACH_PROBE(X) \
    X(0) X(1) X(2) X(3) X(4) X(5) X(6) X(7) X(8) X(9) X(10) X(11) X(12) X(13) X(14) X(15)

#define PROBE_END(n, condition) \
    "if " condition " goto .Lhit%=_" #n "\n" \
    ".Lnext%=_" #n ":\n"

/* table[pair] & zone[n], with the zones in extra. */
#define HEAD_PROBE(n) \
    "r1 = *(u16 *)(%[bytes] + " #n ")\n" \
    "r1 += %[table]\n" \
    "r1 = *(u8 *)(r1 + 0)\n" \
    "r2 = *(u8 *)(%[extra] + " #n ")\n" \
    PROBE_END(n, "r1 & r2")

/* table[pair & WEIR_SHORT_FILTER_MASK] */
#define SHORT_PROBE(n) \
    "r1 = *(u16 *)(%[bytes] + " #n " * %[stride])\n" \
    "w1 &= %[short_mask]\n" \
    "r1 += %[table]\n" \
    "r1 = *(u8 *)(r1 + 0)\n" \
    PROBE_END(n, "r1 != 0")

/* !(table[weir_quad_slot(quad) & mask] & quad), with the mask in extra. */
#define LONG_PROBE(n) \
    "r2 = *(u32 *)(%[bytes] + " #n " * %[stride])\n" \
    "w2 |= %[fold]\n" \
    "w1 = w2\n" \
    "w1 *= %[factor]\n" \
    "w1 >>= %[shift]\n" \
    "r1 &= %[extra]\n" \
    "r1 += %[table]\n" \
    "r1 = *(u8 *)(r1 + 0)\n" \
    "w1 &= w2\n" \
    PROBE_END(n, "w1 == 0")

/* proposals[proposal_count++ % WEIR_PROPOSALS_MAX] = first + 4 * n * stride */
#define PROPOSE(n) \
    ".Lhit%=_" #n ":\n" \
    "r1 = *(u32 *)(%[work] + %[count])\n" \
    "w2 = w1\n" \
    "w2 += 1\n" \
    "*(u32 *)(%[work] + %[count]) = r2\n" \
    "w1 &= %[last]\n" \
    "w1 <<= 1\n" \
    "r1 += %[work]\n" \
    "r2 = %[first]\n" \
    "r2 += 4 * " #n " * %[stride]\n" \
    "*(u16 *)(r1 + %[list]) = r2\n" \
    "goto .Lnext%=_" #n "\n"

/* Tries PROBES positions. first_ is the proposal to make for the first of them. */
#define PROBE_BLOCK(PROBE, stride_, work_, table_, extra_, bytes_, first_) \
    asm volatile(EACH_PROBE(PROBE) "goto .Ldone%=\n" EACH_PROBE(PROPOSE) ".Ldone%=:\n" \
        : \
        : [work] "r"(work_), [table] "r"(table_), [extra] "r"(extra_), [bytes] "r"(bytes_), \
          [first] "r"((__u64)(first_)), [stride] "i"(stride_), \
          [count] "i"(__builtin_offsetof(struct weir_work, scan.proposal_count)), \
          [list] "i"(__builtin_offsetof(struct weir_work, scan.proposals)), \
          [last] "i"(WEIR_PROPOSALS_MAX - 1), [short_mask] "i"(WEIR_SHORT_FILTER_MASK), \
          [fold] "i"(WEIR_FOLD * 0x01010101), [factor] "i"(WEIR_QUAD_FACTOR), \
          [shift] "i"(WEIR_QUAD_SHIFT) \
        : "r1", "r2", "memory")
/* clang-format on */
