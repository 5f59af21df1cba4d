// SPDX-License-Identifier: GPL-2.0-only
/* The checks are those of the kernel's bpf_check_classic() and seccomp_check_filter(). */
#include "parts/seccomp/filter.h"

#include <linux/seccomp.h>
#include <string.h>
#include <sys/prctl.h>
#include <sys/syscall.h>

/* The kernel's limit on a stack, in which each filter but the newest counts four more. */
#define STACK_INSTRUCTIONS 32768
#define FILTER_PENALTY 4

static const char *const unknown_code = "has an opcode that seccomp does not accept";

static const char *arithmetic_fault(struct sock_filter insn)
{
    bool constant = BPF_SRC(insn.code) == BPF_K;

    switch (BPF_OP(insn.code)) {
    case BPF_DIV:
        return constant && !insn.k ? "divides by zero" : NULL;
    case BPF_LSH:
    case BPF_RSH:
        return constant && insn.k >= 32 ? "shifts by more than 31 bits" : NULL;
    case BPF_NEG:
        return constant ? NULL : unknown_code;
    case BPF_ADD:
    case BPF_SUB:
    case BPF_MUL:
    case BPF_AND:
    case BPF_OR:
    case BPF_XOR:
        return NULL;
    default:
        return unknown_code;
    }
}

static const char *jump_fault(struct sock_filter insn, size_t following)
{
    bool always = BPF_OP(insn.code) == BPF_JA;

    if (BPF_OP(insn.code) > BPF_JSET || (always && BPF_SRC(insn.code) != BPF_K))
        return unknown_code;
    return (always ? insn.k : WEIR_MAX(insn.jt, insn.jf)) >= following ? "jumps past the end"
                                                                       : NULL;
}

static const char *fault(struct sock_filter insn, size_t following)
{
    if (insn.code > UINT8_MAX)
        return unknown_code;
    if (BPF_CLASS(insn.code) == BPF_ALU)
        return arithmetic_fault(insn);
    if (BPF_CLASS(insn.code) == BPF_JMP)
        return jump_fault(insn, following);
    switch (insn.code) {
    case BPF_LD | BPF_ABS:
        return insn.k >= sizeof(struct seccomp_data) || insn.k % 4
                   ? "loads from an offset that is no word of the call's data"
                   : NULL;
    case BPF_LD | BPF_MEM:
    case BPF_LDX | BPF_MEM:
    case BPF_ST:
    case BPF_STX:
        return insn.k >= BPF_MEMWORDS ? "uses a memory cell above 15" : NULL;
    case BPF_LD | BPF_IMM:
    case BPF_LDX | BPF_IMM:
    case BPF_LD | BPF_LEN:
    case BPF_LDX | BPF_LEN:
    case BPF_MISC | BPF_TAX:
    case BPF_MISC | BPF_TXA:
    case BPF_RET | BPF_K:
    case BPF_RET | BPF_A:
        return NULL;
    default:
        return unknown_code;
    }
}

/* Like the kernel, this lets the cells that are unset at a return stay so after it. */
static int check_cells(const struct weir_seccomp_filter *filter, struct weir_error *error)
{
    uint16_t unset[BPF_MAXINSNS + 1] = {UINT16_MAX};

    for (size_t at = 0; at < filter->length; at++) {
        struct sock_filter insn = filter->code[at];
        bool loads = insn.code == (BPF_LD | BPF_MEM) || insn.code == (BPF_LDX | BPF_MEM);
        bool stores = insn.code == BPF_ST || insn.code == BPF_STX;

        if (loads && unset[at] >> insn.k & 1)
            return weir_fail(error, EINVAL,
                             "instruction %zu may read memory cell %u before it is set", at,
                             insn.k);
        if (insn.code == (BPF_JMP | BPF_JA)) {
            unset[at + 1 + insn.k] |= unset[at];
        } else if (BPF_CLASS(insn.code) == BPF_JMP) {
            unset[at + 1 + insn.jt] |= unset[at];
            unset[at + 1 + insn.jf] |= unset[at];
        } else {
            unset[at + 1] |= stores ? unset[at] & ~(1U << insn.k) : unset[at];
        }
    }
    return 0;
}

static int check(const struct weir_seccomp_filter *filter, struct weir_error *error)
{
    if (!filter->length || filter->length > BPF_MAXINSNS)
        return weir_fail(error, EINVAL, "the filter has %zu instructions; the kernel takes 1 to %d",
                         filter->length, BPF_MAXINSNS);
    for (size_t at = 0; at < filter->length; at++) {
        struct sock_filter insn = filter->code[at];
        const char *problem = fault(insn, filter->length - at - 1);

        if (problem)
            return weir_fail(error, EINVAL, "instruction %zu {0x%02x, %u, %u, 0x%x} %s", at,
                             insn.code, insn.jt, insn.jf, insn.k, problem);
    }
    if (BPF_CLASS(filter->code[filter->length - 1].code) != BPF_RET)
        return weir_fail(error, EINVAL, "the last instruction, %zu, is not a return",
                         filter->length - 1);
    return check_cells(filter, error);
}

void weir_seccomp_stack_free(weir_seccomp_stack *stack)
{
    for (size_t i = 0; i < stack->count; i++)
        free(stack->items[i].code);
    free(stack->items);
    *stack = (weir_seccomp_stack){0};
}

int weir_seccomp_stack_push(weir_seccomp_stack *stack, const struct weir_seccomp_filter *filter,
                            struct weir_error *error)
{
    struct weir_seccomp_filter copy = *filter;
    size_t total = filter->length;
    int result = check(filter, error);

    if (result < 0)
        return result;
    for (size_t i = 0; i < stack->count; i++)
        total += stack->items[i].length + FILTER_PENALTY;
    if (total > STACK_INSTRUCTIONS)
        return weir_fail(error, E2BIG,
                         "together the filters pass the kernel's limit of %d instructions",
                         STACK_INSTRUCTIONS);
    copy.code = calloc(copy.length, sizeof(*copy.code));
    if (!copy.code || !WEIR_PUSH(*stack, copy)) {
        free(copy.code);
        return weir_fail(error, ENOMEM, "out of memory");
    }
    memcpy(copy.code, filter->code, copy.length * sizeof(*copy.code));
    return 0;
}

static long install(const struct weir_seccomp_filter *filter)
{
    struct sock_fprog program = {.len = filter->length, .filter = filter->code};

    return syscall(SYS_seccomp, SECCOMP_SET_MODE_FILTER, filter->flags, &program);
}

int weir_seccomp_stack_install(const weir_seccomp_stack *stack, struct weir_error *error)
{
    for (size_t i = 0; i < stack->count; i++) {
        long result = install(&stack->items[i]);

        /* Set-uid programs keep working unless the kernel insists on no_new_privs. */
        if (result < 0 && errno == EACCES && prctl(PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0) == 0)
            result = install(&stack->items[i]);
        if (result < 0)
            return weir_fail_errno(error, "the kernel refuses filter %zu", i + 1);
    }
    return 0;
}
