/* SPDX-License-Identifier: GPL-2.0-only */
/* The first filters' inner loops. They are assembly because the compiler's BPF back end makes the
 * usual outcome of each probe a taken branch, which triples its cost. */
#pragma once

#include "bpf/offload/kernel.bpf.h"

#define PROBES 16

/* clang-format off */
#define EACH_GROUP(X, scale) X(scale, 0) X(scale, 4) X(scale, 8) X(scale, 12)
#define EACH_PROBE(X) \
    X(0) X(1) X(2) X(3) X(4) X(5) X(6) X(7) X(8) X(9) X(10) X(11) X(12) X(13) X(14) X(15)

#define PROPOSE_IF(n, condition) \
    "if " condition " goto .Lhit%=_" #n "\n" \
    ".Lnext%=_" #n ":\n"

/* proposals[proposal_count++ % WEIR_PROPOSALS_MAX] = bits + first + n * stride */
#define PROPOSE(n, bits) \
    ".Lhit%=_" #n ":\n" \
    "r1 = *(u32 *)(%[work] + %[count])\n" \
    "w2 = w1\n" \
    "w2 += 1\n" \
    "*(u32 *)(%[work] + %[count]) = r2\n" \
    "w1 &= %[last]\n" \
    "w1 <<= 3\n" \
    "r1 += %[work]\n" \
    bits \
    "r2 += %[first]\n" \
    "r2 += " #n " * %[stride]\n" \
    "*(u64 *)(r1 + %[list]) = r2\n" \
    "goto .Lnext%=_" #n "\n"

#define OPERANDS(work_, table_, bytes_, first_, stride_) \
    [work] "r"(work_), [table] "r"(table_), [bytes] "r"(bytes_), [first] "r"((__u64)(first_)), \
    [stride] "i"(stride_), [last] "i"(WEIR_PROPOSALS_MAX - 1), \
    [count] "i"(__builtin_offsetof(struct weir_work, scan.proposal_count)), \
    [list] "i"(__builtin_offsetof(struct weir_work, scan.proposals))

/* table[pair & mask] & zones[n] */
#define HEAD_PROBE(n) \
    "r1 = *(u16 *)(%[bytes] + " #n ")\n" \
    "r1 &= %[mask]\n" \
    "r1 += %[table]\n" \
    "r1 = *(u8 *)(r1 + 0)\n" \
    "r2 = *(u8 *)(%[zones] + " #n ")\n" \
    PROPOSE_IF(n, "r1 & r2")

#define HEAD_PROPOSE(n) PROPOSE(n, "r2 = 0\n")

/* Tries PROBES positions, of which first_ is the first. */
#define PROBE_HEAD(work_, table_, mask_, zones_, bytes_, first_) \
    asm volatile(EACH_PROBE(HEAD_PROBE) "goto .Ldone%=\n" EACH_PROBE(HEAD_PROPOSE) ".Ldone%=:\n" \
        : \
        : OPERANDS(work_, table_, bytes_, first_, 1), [mask] "r"(mask_), [zones] "r"(zones_) \
        : "r1", "r2", "memory")

/* How a masked pair becomes the offset of its entry; see weir_is_offset_mask(). */
#define SCALED(to) to " <<= 2\n"
#define AS_IT_IS(to)

/* to = table[pair & mask] */
#define LOOK_UP(to, scale, n, k) \
    to " = *(u16 *)(%[bytes] + " #n " * %[stride] + " #k " * %[stride])\n" \
    to " &= %[mask]\n" \
    scale(to) \
    to " += %[table]\n" \
    to " = *(u32 *)(" to " + 0)\n"

#define SHIFT_IN(scale, n, k) LOOK_UP("r2", scale, n, k) "r1 <<= 8\n" "r1 |= r2\n"

/* Four times state = state << 8 | table[pair & mask], in an order that lets the CPU overlap the
 * groups. The state's upper five bytes have then been through all steps. */
#define FOUR_PROBES(scale, n) \
    LOOK_UP("r1", scale, n, 0) SHIFT_IN(scale, n, 1) SHIFT_IN(scale, n, 2) SHIFT_IN(scale, n, 3) \
    "%[state] <<= 32\n" \
    "%[state] |= r1\n"

#define FLOATING_GROUP(scale, n) FOUR_PROBES(scale, n) PROPOSE_IF(n, "%[state] < %[done]")

#define FLOATING_PROPOSE(scale, n) \
    PROPOSE(n, "r2 = %[state]\n" "r2 ^= -1\n" "r2 &= %[done]\n" "%[state] |= %[done]\n")

#define PROBE_FLOATING(scale, work_, table_, mask_, state_, bytes_, first_, stride_) \
    asm volatile(EACH_GROUP(FLOATING_GROUP, scale) "goto .Ldone%=\n" \
                 EACH_GROUP(FLOATING_PROPOSE, scale) ".Ldone%=:\n" \
        : [state] "+&r"(state_) \
        : OPERANDS(work_, table_, bytes_, first_, stride_), [mask] "r"(mask_), \
          [done] "i"(-(1 << WEIR_POSITION_BITS)) \
        : "r1", "r2", "memory")

/* Without a branch: *next = bits + first + n * stride, and next += bits != 0. Since bits is
 * below 2^63, its negative has the top bit unless it is 0. */
#define DENSE_GROUP(scale, n) \
    FOUR_PROBES(scale, n) \
    "r2 = %[state]\n" \
    "%[state] |= %[done]\n" \
    "r2 ^= %[state]\n" \
    "r1 = r2\n" \
    "r1 += %[first]\n" \
    "r1 += " #n " * %[stride]\n" \
    "*(u64 *)(%[next] + 0) = r1\n" \
    "r2 = -r2\n" \
    "r2 >>= 63\n" \
    "r2 <<= 3\n" \
    "%[next] += r2\n"

#define PROBE_DENSE(next_, table_, mask_, state_, bytes_, first_, stride_) \
    asm volatile(EACH_GROUP(DENSE_GROUP, SCALED) \
        : [state] "+&r"(state_), [next] "+&r"(next_) \
        : [table] "r"(table_), [bytes] "r"(bytes_), [first] "r"((__u64)(first_)), \
          [stride] "i"(stride_), [mask] "r"(mask_), [done] "i"(-(1 << WEIR_POSITION_BITS)) \
        : "r1", "r2", "memory")
/* clang-format on */
