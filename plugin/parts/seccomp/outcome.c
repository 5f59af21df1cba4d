// SPDX-License-Identifier: GPL-2.0-only
/*
 * Constant propagation. Filters only jump forward, so one pass suffices: an instruction is reached
 * with what all the paths to it agree on. Following each path would take exponential time.
 */
#include "parts/seccomp/outcome.h"

#include <linux/seccomp.h>
#include <string.h>

/* A value is 32 bits, or this. */
#define UNKNOWN (-1LL)

enum {
    A = BPF_MEMWORDS,
    X,
    REGISTERS
};

struct state {
    int64_t values[REGISTERS];
};

struct filter_walk {
    struct weir_seccomp_call call;
    struct weir_seccomp_outcome outcome;
    bool returned;
    bool reached[BPF_MAXINSNS];
    struct state states[];
};

static const uint32_t passing[] = {SECCOMP_RET_USER_NOTIF, SECCOMP_RET_TRACE, SECCOMP_RET_LOG,
                                   SECCOMP_RET_ALLOW};

/* Of several filters' returns, the kernel acts on that of the lowest rank. */
static int32_t rank(uint32_t returned)
{
    return (int32_t)(returned & SECCOMP_RET_ACTION_FULL);
}

static unsigned passes_between(uint32_t strictest, uint32_t mildest)
{
    unsigned passes = 0;

    for (size_t i = 0; i < WEIR_COUNT(passing); i++) {
        if (rank(strictest) <= rank(passing[i]) && rank(passing[i]) <= rank(mildest))
            passes |= 1U << i;
    }
    return passes;
}

static void may_return(struct filter_walk *walk, int64_t value)
{
    struct weir_seccomp_outcome *outcome = &walk->outcome;
    uint32_t strictest = value == UNKNOWN ? SECCOMP_RET_KILL_PROCESS : value;
    uint32_t mildest = value == UNKNOWN ? SECCOMP_RET_ALLOW : value;

    if (!walk->returned)
        *outcome = (struct weir_seccomp_outcome){.strictest = strictest, .mildest = strictest};
    walk->returned = true;
    outcome->varies |= value != outcome->strictest;
    outcome->passes |= passes_between(strictest, mildest);
    if (rank(strictest) < rank(outcome->strictest))
        outcome->strictest = strictest;
    if (rank(mildest) > rank(outcome->mildest))
        outcome->mildest = mildest;
}

static void reach(struct filter_walk *walk, size_t at, const struct state *state)
{
    struct state *known = &walk->states[at];

    for (size_t i = 0; i < REGISTERS; i++) {
        bool agree = !walk->reached[at] || known->values[i] == state->values[i];

        known->values[i] = agree ? state->values[i] : UNKNOWN;
    }
    walk->reached[at] = true;
}

static int64_t load(const struct filter_walk *walk, struct sock_filter insn,
                    const struct state *state)
{
    switch (BPF_MODE(insn.code)) {
    case BPF_IMM:
        return insn.k;
    case BPF_MEM:
        return state->values[insn.k];
    case BPF_LEN:
        return sizeof(struct seccomp_data);
    default:
        if (insn.k == offsetof(struct seccomp_data, nr))
            return walk->call.nr;
        return insn.k == offsetof(struct seccomp_data, arch) ? walk->call.arch->audit : UNKNOWN;
    }
}

static uint32_t compute(uint16_t code, uint32_t left, uint32_t right)
{
    switch (BPF_OP(code)) {
    case BPF_ADD:
        return left + right;
    case BPF_SUB:
        return left - right;
    case BPF_MUL:
        return left * right;
    case BPF_DIV:
        return right ? left / right : 0;
    case BPF_OR:
        return left | right;
    case BPF_AND:
        return left & right;
    case BPF_XOR:
        return left ^ right;
    case BPF_LSH:
        return left << (right & 31);
    case BPF_RSH:
        return left >> (right & 31);
    default:
        return -left;
    }
}

/* False if the filter ends here, as it does with 0 when it divides by zero. */
static bool calculate(struct filter_walk *walk, uint16_t code, int64_t *left, int64_t right)
{
    bool divides = BPF_OP(code) == BPF_DIV;

    if (divides && (right == 0 || right == UNKNOWN))
        may_return(walk, 0);
    if (BPF_OP(code) == BPF_AND && (*left == 0 || right == 0))
        *left = 0;
    else if (*left == UNKNOWN || right == UNKNOWN)
        *left = UNKNOWN;
    else
        *left = compute(code, *left, right);
    return !divides || right != 0;
}

bool weir_seccomp_jumps(uint16_t code, uint32_t left, uint32_t right)
{
    switch (BPF_OP(code)) {
    case BPF_JEQ:
        return left == right;
    case BPF_JGT:
        return left > right;
    case BPF_JGE:
        return left >= right;
    default:
        return left & right;
    }
}

/* An unknown value that can make a jump go some way does so as one of these. */
static void branch(struct filter_walk *walk, size_t next, struct sock_filter insn,
                   const struct state *state, int64_t right)
{
    int64_t left = state->values[A];
    const uint32_t samples[] = {0, UINT32_MAX, left == UNKNOWN ? right : left};
    bool ways[2] = {left == UNKNOWN && right == UNKNOWN, left == UNKNOWN && right == UNKNOWN};

    for (size_t i = 0; i < WEIR_COUNT(samples); i++)
        ways[weir_seccomp_jumps(insn.code, left == UNKNOWN ? samples[i] : left,
                                right == UNKNOWN ? samples[i] : right)] = true;
    if (ways[true])
        reach(walk, next + insn.jt, state);
    if (ways[false])
        reach(walk, next + insn.jf, state);
}

static void step(struct filter_walk *walk, size_t at, struct sock_filter insn)
{
    struct state *state = &walk->states[at];
    int64_t *values = state->values;
    int64_t operand = BPF_SRC(insn.code) == BPF_X ? values[X] : insn.k;

    switch (BPF_CLASS(insn.code)) {
    case BPF_RET:
        may_return(walk, BPF_RVAL(insn.code) == BPF_A ? values[A] : insn.k);
        return;
    case BPF_JMP:
        if (BPF_OP(insn.code) == BPF_JA)
            reach(walk, at + 1 + insn.k, state);
        else
            branch(walk, at + 1, insn, state, operand);
        return;
    case BPF_ALU:
        if (!calculate(walk, insn.code, &values[A], operand))
            return;
        break;
    case BPF_LD:
    case BPF_LDX:
        values[BPF_CLASS(insn.code) == BPF_LD ? A : X] = load(walk, insn, state);
        break;
    case BPF_ST:
    case BPF_STX:
        values[insn.k] = values[insn.code == BPF_ST ? A : X];
        break;
    default:
        values[A] = values[X] = values[BPF_MISCOP(insn.code) == BPF_TAX ? A : X];
    }
    reach(walk, at + 1, state);
}

static void walk_filter(struct filter_walk *walk, const struct weir_seccomp_filter *filter)
{
    walk->returned = false;
    memset(walk->reached, 0, filter->length * sizeof(*walk->reached));
    reach(walk, 0, &(struct state){0});
    for (size_t at = 0; at < filter->length; at++) {
        if (walk->reached[at])
            step(walk, at, filter->code[at]);
    }
}

/* Between equal ranks the newer filter wins, which shows in the errno. */
static struct weir_seccomp_outcome stack_on(struct weir_seccomp_outcome older,
                                            struct weir_seccomp_outcome newer)
{
    if (rank(newer.mildest) <= rank(older.strictest))
        return newer;
    if (rank(older.mildest) < rank(newer.strictest))
        return older;

    struct weir_seccomp_outcome both = {
        .strictest = (rank(older.strictest) < rank(newer.strictest) ? older : newer).strictest,
        .mildest = (rank(older.mildest) < rank(newer.mildest) ? older : newer).mildest,
        .varies = true,
    };

    both.passes = (older.passes | newer.passes) & passes_between(both.strictest, both.mildest);
    return both;
}

static size_t longest(const weir_seccomp_stack *stack)
{
    size_t length = 0;

    for (size_t i = 0; i < stack->count; i++)
        length = WEIR_MAX(length, stack->items[i].length);
    return length;
}

bool weir_seccomp_outcome(struct weir_seccomp_outcome *outcome, const weir_seccomp_stack *stack,
                          struct weir_seccomp_call call)
{
    WEIR_FREE struct filter_walk *walk =
        calloc(1, sizeof(*walk) + longest(stack) * sizeof(struct state));

    if (!walk)
        return false;
    walk->call = call;
    walk->outcome = (struct weir_seccomp_outcome){
        .strictest = SECCOMP_RET_ALLOW,
        .mildest = SECCOMP_RET_ALLOW,
        .passes = passes_between(SECCOMP_RET_ALLOW, SECCOMP_RET_ALLOW),
    };
    *outcome = walk->outcome;
    for (size_t i = 0; i < stack->count; i++) {
        walk_filter(walk, &stack->items[i]);
        *outcome = stack_on(*outcome, walk->outcome);
    }
    return true;
}
