// SPDX-License-Identifier: GPL-2.0-only
#include "parts/seccomp/text.h"

#include <linux/seccomp.h>
#include <stdarg.h>
#include <stdio.h>
#include <string.h>

#define HIGHEST_ERRNO 4095

__attribute__((format(printf, 1, 2))) static struct weir_seccomp_text say(const char *format, ...)
{
    struct weir_seccomp_text said;
    va_list args;

    va_start(args, format);
    vsnprintf(said.text, sizeof(said.text), format, args);
    va_end(args);
    return said;
}

struct weir_seccomp_text weir_seccomp_action_text(uint32_t returned)
{
    int code = (int)WEIR_MIN(returned & SECCOMP_RET_DATA, HIGHEST_ERRNO);
    const char *name = strerrorname_np(code);

    switch (returned & SECCOMP_RET_ACTION_FULL) {
    case SECCOMP_RET_ALLOW:
        return say("allow");
    case SECCOMP_RET_LOG:
        return say("log");
    case SECCOMP_RET_TRACE:
        return say("trace");
    case SECCOMP_RET_USER_NOTIF:
        return say("notify");
    case SECCOMP_RET_ERRNO:
        return name ? say("errno %s", name) : say("errno %d", code);
    case SECCOMP_RET_TRAP:
        return say("trap");
    case SECCOMP_RET_KILL_THREAD:
        return say("kill-thread");
    default:
        return say("kill-process");
    }
}

/* All the architectures that weir knows are little-endian. */
static struct weir_seccomp_text field(uint32_t offset)
{
    const uint32_t args = offsetof(struct seccomp_data, args);
    const char *half = offset % 8 ? "high" : "low";

    if (offset >= args)
        return say("args[%u].%s", (offset - args) / 8, half);
    if (offset >= offsetof(struct seccomp_data, instruction_pointer))
        return say("instruction_pointer.%s", half);
    return say(offset ? "arch" : "nr");
}

static struct weir_seccomp_text loaded(struct sock_filter insn)
{
    switch (BPF_MODE(insn.code)) {
    case BPF_ABS:
        return field(insn.k);
    case BPF_MEM:
        return say("M[%u]", insn.k);
    case BPF_LEN:
        return say("len");
    default:
        return say("0x%x", insn.k);
    }
}

static struct weir_seccomp_text operation(struct sock_filter insn, size_t next)
{
    static const char *const jumps[] = {"ja", "jeq", "jgt", "jge", "jset"};
    static const char *const sums[] = {"add", "sub", "mul", "div", "or", "and",
                                       "lsh", "rsh", "neg", "mod", "xor"};
    struct weir_seccomp_text operand = BPF_SRC(insn.code) == BPF_X ? say("x") : say("0x%x", insn.k);
    size_t index = BPF_OP(insn.code) >> 4;

    if (BPF_CLASS(insn.code) == BPF_ALU)
        return BPF_OP(insn.code) == BPF_NEG ? say("neg") : say("%s %s", sums[index], operand.text);
    if (BPF_OP(insn.code) == BPF_JA)
        return say("ja %zu", next + insn.k);
    return say("%s %s ? %zu : %zu", jumps[index], operand.text, next + insn.jt, next + insn.jf);
}

struct weir_seccomp_text weir_seccomp_instruction_text(const struct weir_seccomp_filter *filter,
                                                       size_t at)
{
    struct sock_filter insn = filter->code[at];

    switch (BPF_CLASS(insn.code)) {
    case BPF_LD:
        return say("ld %s", loaded(insn).text);
    case BPF_LDX:
        return say("ldx %s", loaded(insn).text);
    case BPF_ST:
        return say("st M[%u]", insn.k);
    case BPF_STX:
        return say("stx M[%u]", insn.k);
    case BPF_MISC:
        return say(BPF_MISCOP(insn.code) == BPF_TAX ? "tax" : "txa");
    case BPF_RET:
        if (BPF_RVAL(insn.code) == BPF_A)
            return say("ret a");
        return say("ret 0x%08x (%s)", insn.k, weir_seccomp_action_text(insn.k).text);
    default:
        return operation(insn, at + 1);
    }
}
