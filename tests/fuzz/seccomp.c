// SPDX-License-Identifier: GPL-2.0-only
/* Profiles and raw filters, and what weir says of them against what they do. */
#include "fuzz.h"

#include "parts/seccomp/oci.h"
#include "parts/seccomp/text.h"
#include "parts/seccomp/verdict.h"

#include <linux/seccomp.h>

#define KERNEL WEIR_SECCOMP_KERNEL(6, 1, 0)

struct machine {
    uint32_t a, x, memory[BPF_MEMWORDS];
};

static uint32_t load(const struct machine *machine, struct sock_filter insn,
                     const struct seccomp_data *data)
{
    uint32_t word = BPF_MODE(insn.code) == BPF_LEN ? sizeof(*data) : insn.k;

    if (BPF_MODE(insn.code) == BPF_ABS) {
        CHECK(insn.k <= sizeof(*data) - sizeof(word));
        memcpy(&word, (const char *)data + insn.k, sizeof(word));
    }
    return BPF_MODE(insn.code) == BPF_MEM ? machine->memory[insn.k] : word;
}

static uint32_t compute(uint16_t code, uint32_t a, uint32_t b)
{
    const uint32_t results[] = {a + b,       a - b, a * b, b ? a / b : 0, a | b, a & b, a << b % 32,
                                a >> b % 32, -a,    0,     a ^ b};

    return results[BPF_OP(code) >> 4];
}

static uint32_t jump(struct sock_filter insn, uint32_t a, uint32_t b)
{
    const bool taken[] = {false, a == b, a > b, a >= b, a & b};

    return BPF_OP(insn.code) == BPF_JA ? insn.k : taken[BPF_OP(insn.code) >> 4] ? insn.jt : insn.jf;
}

/* As the kernel runs it. A filter that should have been refused trips a sanitizer. */
static uint32_t run(const struct weir_seccomp_filter *filter, const struct seccomp_data *data)
{
    struct machine m = {0};

    for (const struct sock_filter *insn = filter->code;; insn++) {
        uint32_t operand = BPF_SRC(insn->code) == BPF_X ? m.x : insn->k;
        int class = BPF_CLASS(insn->code);

        if (class == BPF_RET)
            return BPF_RVAL(insn->code) == BPF_A ? m.a : insn->k;
        if (insn->code == (BPF_ALU | BPF_DIV | BPF_X) && !operand)
            return 0;
        if (class == BPF_LD || class == BPF_LDX)
            *(class == BPF_LD ? &m.a : &m.x) = load(&m, *insn, data);
        else if (class == BPF_ST || class == BPF_STX)
            m.memory[insn->k] = class == BPF_ST ? m.a : m.x;
        else if (class == BPF_ALU)
            m.a = compute(insn->code, m.a, operand);
        else if (class == BPF_JMP)
            insn += jump(*insn, m.a, operand);
        else if (BPF_MISCOP(insn->code) == BPF_TXA)
            m.a = m.x;
        else
            m.x = m.a;
    }
}

static int32_t rank(uint32_t returned)
{
    return (int32_t)(returned & SECCOMP_RET_ACTION_FULL);
}

/* The strictest action counts, and among equals the newest filter's. */
static uint32_t run_all(const weir_seccomp_stack *stack, const struct seccomp_data *data)
{
    uint32_t returned = run(stack->items, data);

    for (size_t i = 1; i < stack->count; i++) {
        uint32_t newer = run(&stack->items[i], data);

        returned = rank(newer) <= rank(returned) ? newer : returned;
    }
    return returned;
}

static void check_verdict(const weir_seccomp_stack *stack, uint32_t nr, uint64_t argument)
{
    struct weir_seccomp_call call = {weir_seccomp_arch_named("x86_64"), nr};
    struct seccomp_data data = {
        .nr = (int)nr, .arch = call.arch->audit, .args = {argument, argument >> 8, argument >> 16}};
    uint32_t returned = run_all(stack, &data);
    struct weir_seccomp_verdict verdict;
    struct weir_error error;

    CHECK(!weir_seccomp_judge(&verdict, stack, call, KERNEL, &error));
    CHECK(verdict.kind != WEIR_SECCOMP_CACHED || returned == SECCOMP_RET_ALLOW);
    CHECK(verdict.kind != WEIR_SECCOMP_DENIED || rank(returned) != rank(SECCOMP_RET_ALLOW));
    CHECK(verdict.outcome.varies || verdict.outcome.strictest == returned);
    CHECK(*weir_seccomp_action_text(returned).text);
}

/* A call's number in 2 bytes, an argument in 6, and the instructions. For an odd number,
 * their second half is stacked on them. */
TARGET(seccomp_filter)
{
    uint32_t nr = take_number(&input, 2);
    uint64_t argument = take_number(&input, 6);
    WEIR_FREE char *code = copy_of(input);
    struct weir_seccomp_filter filter = {(void *)code, input.size / sizeof(*filter.code), 0};
    WEIR_SECCOMP_STACK stack = {0};
    struct weir_error error;

    if (weir_seccomp_stack_push(&stack, &filter, &error) < 0)
        return;
    if (nr & 1)
        weir_seccomp_stack_push(
            &stack,
            &(struct weir_seccomp_filter){filter.code + filter.length / 2, (filter.length + 1) / 2},
            &error);
    for (size_t at = 0; at < filter.length; at++) {
        CHECK(*weir_seccomp_instruction_text(&filter, at).text);
        if (at < 8)
            check_verdict(&stack, nr, filter.code[at].k);
    }
    check_verdict(&stack, nr, argument);
}

TARGET(seccomp_profile)
{
    struct weir_seccomp_target target = {.arch = weir_seccomp_arch_named("x86_64"),
                                         .kernel = KERNEL};
    WEIR_FREE char *text = text_of(input);
    WEIR_SECCOMP_STACK stack = {0};
    struct weir_error error = {""};

    if (weir_seccomp_oci_read(&stack, text, "profile", &target, &error) < 0)
        CHECK(*error.text);
    for (uint32_t nr = 0; stack.count && nr < 8; nr++)
        check_verdict(&stack, nr / 2, nr % 2);
}
