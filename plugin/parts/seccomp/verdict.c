// SPDX-License-Identifier: GPL-2.0-only
#include "parts/seccomp/verdict.h"
#include "parts/seccomp/target.h"

#include <linux/seccomp.h>
#include <seccomp.h>

#define X86_64_URETPROBE 335
#define X86_64_UPROBE 336

const char *const weir_seccomp_kind_names[] = {"cached", "filtered", "denied"};

/* The instruction at which the kernel's seccomp_is_const_allow() stops. */
static size_t emulate(const struct weir_seccomp_filter *filter, struct weir_seccomp_call call)
{
    uint32_t value = 0;

    for (size_t at = 0;; at++) {
        struct sock_filter insn = filter->code[at];
        bool loads = insn.code == (BPF_LD | BPF_ABS);

        if (loads && insn.k == offsetof(struct seccomp_data, nr))
            value = call.nr;
        else if (loads && insn.k == offsetof(struct seccomp_data, arch))
            value = call.arch->audit;
        else if (insn.code == (BPF_ALU | BPF_AND))
            value &= insn.k;
        else if (insn.code == (BPF_JMP | BPF_JA))
            at += insn.k;
        else if (BPF_CLASS(insn.code) == BPF_JMP && BPF_SRC(insn.code) == BPF_K)
            at += weir_seccomp_jumps(insn.code, value, insn.k) ? insn.jt : insn.jf;
        else
            return at;
    }
}

/* Why an emulation that stops there leaves the call out of the bitmap, or NULL if it does not. */
static const char *obstacle(struct sock_filter insn)
{
    if (insn.code == BPF_RET)
        return insn.k == SECCOMP_RET_ALLOW ? NULL : "returns something other than a plain allow";
    if (insn.code != (BPF_LD | BPF_ABS))
        return "is not one that the kernel emulates";
    return insn.k >= offsetof(struct seccomp_data, args) ? "reads an argument"
                                                         : "reads the instruction pointer";
}

/* The kernel makes these calls itself, for a probe, and sets their bits whatever a filter says. */
static bool exempt(struct weir_seccomp_call call, uint32_t kernel)
{
    return call.arch->token == SCMP_ARCH_X86_64 &&
           ((call.nr == X86_64_URETPROBE && kernel >= WEIR_SECCOMP_KERNEL(6, 12, 14)) ||
            (call.nr == X86_64_UPROBE && kernel >= WEIR_SECCOMP_KERNEL(6, 18, 0)));
}

static void find_obstacle(struct weir_seccomp_verdict *verdict, const weir_seccomp_stack *stack,
                          struct weir_seccomp_call call)
{
    if (call.nr >= WEIR_SECCOMP_BITMAP_LIMIT)
        verdict->reason = "its number is outside the bitmap";
    for (size_t i = 0; i < stack->count && !verdict->filter; i++) {
        size_t at = emulate(&stack->items[i], call);
        const char *reason = obstacle(stack->items[i].code[at]);

        if (reason) {
            verdict->reason = reason;
            verdict->filter = &stack->items[i];
            verdict->instruction = at;
        }
    }
}

int weir_seccomp_judge(struct weir_seccomp_verdict *verdict, const weir_seccomp_stack *stack,
                       struct weir_seccomp_call call, uint32_t kernel, struct weir_error *error)
{
    *verdict = (struct weir_seccomp_verdict){
        .kind = WEIR_SECCOMP_CACHED,
        .outcome = {.strictest = SECCOMP_RET_ALLOW, .mildest = SECCOMP_RET_ALLOW},
    };
    if (exempt(call, kernel)) {
        verdict->reason = "the kernel exempts it from all filters";
        return 0;
    }
    find_obstacle(verdict, stack, call);
    if (!verdict->reason)
        return 0;
    if (!weir_seccomp_outcome(&verdict->outcome, stack, call))
        return weir_fail(error, ENOMEM, "out of memory");
    if (verdict->outcome.passes)
        verdict->kind = WEIR_SECCOMP_FILTERED;
    else
        *verdict =
            (struct weir_seccomp_verdict){.kind = WEIR_SECCOMP_DENIED, .outcome = verdict->outcome};
    return 0;
}
