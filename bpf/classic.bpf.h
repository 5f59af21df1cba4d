/* SPDX-License-Identifier: GPL-2.0-only */
/* Runs the user's bpf-filter. A socket has one filter, so ours must stand in for it, and no
 * program can be loaded once Suricata has dropped root. */
#pragma once

#include "kernel.bpf.h"

#define CLASSIC_MISC_TXA 0x80
#define CLASSIC_RET_A 0x10

struct classic_context {
    struct __sk_buff *skb;
    struct weir_work *work;
    const struct weir_classic *filter;
};

static __always_inline bool classic_fetch(struct __sk_buff *skb, __u32 code, __u32 at, __u32 *value)
{
    __u32 word = 0;
    long failed;

    if (BPF_SIZE(code) == BPF_W)
        failed = bpf_skb_load_bytes(skb, at, &word, 4);
    else if (BPF_SIZE(code) == BPF_H)
        failed = bpf_skb_load_bytes(skb, at, (__u8 *)&word + 2, 2);
    else
        failed = bpf_skb_load_bytes(skb, at, (__u8 *)&word + 3, 1);
    *value = __builtin_bswap32(word);
    return !failed;
}

static __always_inline bool classic_load(struct classic_context *ctx, __u32 code, __u32 k,
                                         __u32 *value)
{
    switch (BPF_MODE(code)) {
    case BPF_IMM:
        *value = k;
        return true;
    case BPF_MEM:
        *value = ctx->work->classic.memory[bounded(k, 15)];
        return true;
    case BPF_LEN:
        *value = ctx->skb->len;
        return true;
    case BPF_IND:
        return classic_fetch(ctx->skb, code, k + ctx->work->classic.x, value);
    case BPF_MSH:
        if (!classic_fetch(ctx->skb, code, k, value))
            return false;
        *value = (*value & 0x0f) * 4;
        return true;
    default:
        return classic_fetch(ctx->skb, code, k, value);
    }
}

static __always_inline __u32 classic_compute(__u32 code, __u32 a, __u32 operand)
{
    switch (BPF_OP(code)) {
    case BPF_ADD:
        return a + operand;
    case BPF_SUB:
        return a - operand;
    case BPF_MUL:
        return a * operand;
    case BPF_DIV:
        return a / operand;
    case BPF_MOD:
        return a % operand;
    case BPF_OR:
        return a | operand;
    case BPF_AND:
        return a & operand;
    case BPF_XOR:
        return a ^ operand;
    case BPF_LSH:
        return a << (operand & 31);
    case BPF_RSH:
        return a >> (operand & 31);
    default:
        return -a;
    }
}

static __always_inline __u32 classic_branch(const struct weir_classic_insn *insn, __u32 a,
                                            __u32 operand)
{
    switch (BPF_OP(insn->code)) {
    case BPF_JEQ:
        return a == operand ? insn->jt : insn->jf;
    case BPF_JGT:
        return a > operand ? insn->jt : insn->jf;
    case BPF_JGE:
        return a >= operand ? insn->jt : insn->jf;
    case BPF_JSET:
        return a & operand ? insn->jt : insn->jf;
    default:
        return insn->k;
    }
}

/* A load past the packet and a division by zero reject the packet, as in the kernel. */
static long classic_step(__u32 round, struct classic_context *ctx)
{
    __typeof__(ctx->work->classic) *vm = &ctx->work->classic;
    const struct weir_classic_insn *insn =
        &ctx->filter->insns[bounded(vm->pc++, WEIR_CLASSIC_MAX - 1)];
    __u32 code = insn->code, operand = BPF_SRC(code) == BPF_X ? vm->x : insn->k;

    switch (BPF_CLASS(code)) {
    case BPF_LD:
        return classic_load(ctx, code, insn->k, &vm->a) ? AGAIN : STOP;
    case BPF_LDX:
        return classic_load(ctx, code, insn->k, &vm->x) ? AGAIN : STOP;
    case BPF_ST:
    case BPF_STX:
        vm->memory[bounded(insn->k, 15)] = BPF_CLASS(code) == BPF_ST ? vm->a : vm->x;
        return AGAIN;
    case BPF_ALU:
        if (!operand && (BPF_OP(code) == BPF_DIV || BPF_OP(code) == BPF_MOD))
            return STOP;
        vm->a = classic_compute(code, vm->a, operand);
        return AGAIN;
    case BPF_JMP:
        vm->pc += classic_branch(insn, vm->a, operand);
        return AGAIN;
    case BPF_RET:
        vm->verdict = code & CLASSIC_RET_A ? vm->a : insn->k;
        return STOP;
    default:
        if (code & CLASSIC_MISC_TXA)
            vm->a = vm->x;
        else
            vm->x = vm->a;
        return AGAIN;
    }
}

/* Returns how many bytes the filter keeps. Classic programs only jump forward. */
static __always_inline __u32 classic_run(struct __sk_buff *skb, struct weir_work *work,
                                         const struct weir_classic *filter, __u32 count)
{
    struct classic_context ctx = {.skb = skb, .work = work, .filter = filter};

    work->classic.pc = work->classic.a = work->classic.x = work->classic.verdict = 0;
    bpf_loop(count, classic_step, &ctx, 0);
    return work->classic.verdict;
}
