/* SPDX-License-Identifier: GPL-2.0-only */
/* Runs the user's bpf-filter. A socket has one filter, so ours must stand in for it, and no
 * program can be loaded once Suricata has dropped root. weir_classic_check() lists what it runs. */
#pragma once

#include "bpf/offload/kernel.bpf.h"

#include <linux/filter.h>

/* On the stack, since the filter must also run when the CPU's work area is in use. */
struct classic_vm {
    __u32 pc, a, x, verdict;
    __u32 memory[BPF_MEMWORDS];
};

struct classic_context {
    struct __sk_buff *skb;
    const struct weir_classic *filter;
    struct classic_vm vm;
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

static __always_inline __u32 classic_metadata(const volatile struct __sk_buff *skb, __u32 field)
{
    switch (field) {
    case SKF_AD_PROTOCOL:
        return __builtin_bswap16(skb->protocol);
    case SKF_AD_PKTTYPE:
        return skb->pkt_type;
    case SKF_AD_IFINDEX:
        return skb->ifindex;
    case SKF_AD_VLAN_TAG:
        return skb->vlan_tci;
    default:
        return skb->vlan_present;
    }
}

static __always_inline bool classic_load(struct __sk_buff *skb, const struct classic_vm *vm,
                                         __u32 code, __u32 k, __u32 *value)
{
    switch (BPF_MODE(code)) {
    case BPF_IMM:
        *value = k;
        return true;
    case BPF_MEM:
        *value = vm->memory[bounded(k, BPF_MEMWORDS - 1)];
        return true;
    case BPF_LEN:
        *value = skb->len;
        return true;
    case BPF_IND:
        return classic_fetch(skb, code, k + vm->x, value);
    case BPF_MSH:
        if (!classic_fetch(skb, code, k, value))
            return false;
        *value = (*value & 0x0f) * 4;
        return true;
    default:
        if (k < (__u32)SKF_AD_OFF)
            return classic_fetch(skb, code, k, value);
        *value = classic_metadata(skb, k - (__u32)SKF_AD_OFF);
        return true;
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

/* Returns whether to go on. A load past the packet and a division by zero reject the packet, as in
 * the kernel. It is global so that the verifier checks it once, for any state. */
__noinline int weir_classic_step(struct __sk_buff *skb, struct classic_vm *vm,
                                 const struct weir_classic *filter)
{
    if (!vm || !filter)
        return false;

    const struct weir_classic_insn *insn = &filter->insns[bounded(vm->pc++, WEIR_CLASSIC_MAX - 1)];
    __u32 code = insn->code, operand = BPF_SRC(code) == BPF_X ? vm->x : insn->k;

    switch (BPF_CLASS(code)) {
    case BPF_LD:
        return classic_load(skb, vm, code, insn->k, &vm->a);
    case BPF_LDX:
        return classic_load(skb, vm, code, insn->k, &vm->x);
    case BPF_ST:
    case BPF_STX:
        vm->memory[bounded(insn->k, BPF_MEMWORDS - 1)] = BPF_CLASS(code) == BPF_ST ? vm->a : vm->x;
        return true;
    case BPF_ALU:
        if (!operand && (BPF_OP(code) == BPF_DIV || BPF_OP(code) == BPF_MOD))
            return false;
        vm->a = classic_compute(code, vm->a, operand);
        return true;
    case BPF_JMP:
        vm->pc += classic_branch(insn, vm->a, operand);
        return true;
    case BPF_RET:
        vm->verdict = BPF_RVAL(code) == BPF_A ? vm->a : insn->k;
        return false;
    default:
        if (BPF_MISCOP(code) == BPF_TXA)
            vm->a = vm->x;
        else
            vm->x = vm->a;
        return true;
    }
}

static long classic_round(__u32 round, struct classic_context *ctx)
{
    return (long)bounded(weir_classic_step(ctx->skb, &ctx->vm, ctx->filter) ? AGAIN : STOP, 1);
}

/* Returns how many bytes the filter keeps. Classic programs only jump forward. */
static __noinline __u32 classic_run(struct __sk_buff *skb, const struct weir_classic *filter,
                                    __u32 count)
{
    struct classic_context ctx = {.skb = skb, .filter = filter};

    bpf_loop(count, classic_round, &ctx, 0);
    return ctx.vm.verdict;
}
