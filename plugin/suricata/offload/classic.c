// SPDX-License-Identifier: GPL-2.0-only
#include "suricata/offload/classic.h"

#include <linux/filter.h>

/* Far above the largest packet that GRO or BIG TCP makes. */
#define LONGEST_PACKET (1 << 24)
#define EITHER_OPERAND(code) (code) | BPF_K, (code) | BPF_X
#define EACH_SIZE(code) (code) | BPF_W, (code) | BPF_H, (code) | BPF_B

/* NOLINTBEGIN(misc-redundant-expression): several of the kernel's names stand for 0 */
static const uint16_t known_codes[] = {
    EACH_SIZE(BPF_LD | BPF_ABS),
    EACH_SIZE(BPF_LD | BPF_IND),
    BPF_LD | BPF_IMM,
    BPF_LD | BPF_MEM,
    BPF_LD | BPF_LEN,
    BPF_LDX | BPF_IMM,
    BPF_LDX | BPF_MEM,
    BPF_LDX | BPF_LEN,
    BPF_LDX | BPF_B | BPF_MSH,
    BPF_ST,
    BPF_STX,
    EITHER_OPERAND(BPF_ALU | BPF_ADD),
    EITHER_OPERAND(BPF_ALU | BPF_SUB),
    EITHER_OPERAND(BPF_ALU | BPF_MUL),
    EITHER_OPERAND(BPF_ALU | BPF_DIV),
    EITHER_OPERAND(BPF_ALU | BPF_MOD),
    EITHER_OPERAND(BPF_ALU | BPF_OR),
    EITHER_OPERAND(BPF_ALU | BPF_AND),
    EITHER_OPERAND(BPF_ALU | BPF_XOR),
    EITHER_OPERAND(BPF_ALU | BPF_LSH),
    EITHER_OPERAND(BPF_ALU | BPF_RSH),
    BPF_ALU | BPF_NEG,
    BPF_JMP | BPF_JA,
    EITHER_OPERAND(BPF_JMP | BPF_JEQ),
    EITHER_OPERAND(BPF_JMP | BPF_JGT),
    EITHER_OPERAND(BPF_JMP | BPF_JGE),
    EITHER_OPERAND(BPF_JMP | BPF_JSET),
    BPF_RET | BPF_K,
    BPF_RET | BPF_A,
    BPF_MISC | BPF_TAX,
    BPF_MISC | BPF_TXA,
};
/* NOLINTEND(misc-redundant-expression) */

/* The most that each register can hold at one instruction, by whichever path it is reached. */
struct ceilings {
    uint32_t a, x, memory[BPF_MEMWORDS];
};

/* An absolute load from SKF_AD_OFF on reads the packet's metadata. libpcap emits these five. */
static bool is_known_metadata(uint32_t k)
{
    uint32_t field = k - (uint32_t)SKF_AD_OFF;

    return field == SKF_AD_PROTOCOL || field == SKF_AD_PKTTYPE || field == SKF_AD_IFINDEX ||
           field == SKF_AD_VLAN_TAG || field == SKF_AD_VLAN_TAG_PRESENT;
}

/* The kernel takes a negative offset as one from the network or link header, which weir cannot. */
static bool is_known_load(const struct weir_classic_insn *insn, const struct ceilings *most)
{
    switch (BPF_MODE(insn->code)) {
    case BPF_ABS:
        return insn->k <= INT32_MAX || is_known_metadata(insn->k);
    case BPF_IND:
        return (uint64_t)insn->k + most->x <= INT32_MAX;
    case BPF_MSH:
        return insn->k <= INT32_MAX;
    default:
        return true;
    }
}

static bool is_known(const struct weir_classic_insn *insn, const struct ceilings *most)
{
    bool loads = BPF_CLASS(insn->code) == BPF_LD || BPF_CLASS(insn->code) == BPF_LDX;

    for (size_t i = 0; i < WEIR_COUNT(known_codes); i++) {
        if (insn->code == known_codes[i])
            return !loads || is_known_load(insn, most);
    }
    return false;
}

static uint32_t most_loaded(const struct weir_classic_insn *insn, const struct ceilings *most)
{
    switch (BPF_MODE(insn->code)) {
    case BPF_IMM:
        return insn->k;
    case BPF_MEM:
        return most->memory[insn->k % BPF_MEMWORDS];
    case BPF_LEN:
        return LONGEST_PACKET;
    case BPF_MSH:
        return 4 * 0x0f;
    default:
        /* Metadata comes whole, whatever size is asked for. */
        if (BPF_SIZE(insn->code) == BPF_W || insn->k > INT32_MAX)
            return UINT32_MAX;
        return BPF_SIZE(insn->code) == BPF_H ? UINT16_MAX : UINT8_MAX;
    }
}

static uint64_t most_computed(const struct weir_classic_insn *insn, const struct ceilings *most)
{
    bool constant = BPF_SRC(insn->code) == BPF_K;
    uint64_t a = most->a, operand = constant ? insn->k : most->x;

    switch (BPF_OP(insn->code)) {
    case BPF_ADD:
    case BPF_OR:
    case BPF_XOR:
        return a + operand;
    case BPF_MUL:
        return a * operand;
    case BPF_AND:
        return WEIR_MIN(a, operand);
    case BPF_LSH:
        return a << WEIR_MIN(operand, 31U);
    case BPF_RSH:
        return constant ? a >> (operand & 31) : a;
    case BPF_DIV:
    case BPF_MOD:
        return a;
    default:
        return UINT32_MAX;
    }
}

static struct ceilings after(const struct weir_classic_insn *insn, struct ceilings most)
{
    switch (BPF_CLASS(insn->code)) {
    case BPF_LD:
        most.a = most_loaded(insn, &most);
        break;
    case BPF_LDX:
        most.x = most_loaded(insn, &most);
        break;
    case BPF_ST:
    case BPF_STX:
        most.memory[insn->k % BPF_MEMWORDS] = BPF_CLASS(insn->code) == BPF_ST ? most.a : most.x;
        break;
    case BPF_ALU:
        most.a = WEIR_MIN(most_computed(insn, &most), UINT32_MAX);
        break;
    case BPF_MISC:
        most.a = most.x = BPF_MISCOP(insn->code) == BPF_TXA ? most.x : most.a;
        break;
    default:
        break;
    }
    return most;
}

static void raise_to(struct ceilings *most, const struct ceilings *other)
{
    most->a = WEIR_MAX(most->a, other->a);
    most->x = WEIR_MAX(most->x, other->x);
    for (int i = 0; i < BPF_MEMWORDS; i++)
        most->memory[i] = WEIR_MAX(most->memory[i], other->memory[i]);
}

/* Carries most[0] on to the instructions that can follow. False if one lies past the end. */
static bool follow(const struct weir_classic_insn *insn, struct ceilings *most, size_t following)
{
    struct ceilings next = after(insn, most[0]);
    uint32_t skips[2] = {0, 0};

    if (BPF_CLASS(insn->code) == BPF_RET)
        return true;
    if (BPF_CLASS(insn->code) == BPF_JMP) {
        skips[0] = BPF_OP(insn->code) == BPF_JA ? insn->k : insn->jt;
        skips[1] = BPF_OP(insn->code) == BPF_JA ? insn->k : insn->jf;
    }
    for (int i = 0; i < 2; i++) {
        if (skips[i] >= following)
            return false;
        raise_to(&most[1 + skips[i]], &next);
    }
    return true;
}

int weir_classic_check(const struct weir_classic_insn *insns, size_t count,
                       struct weir_error *error)
{
    if (count > WEIR_CLASSIC_MAX)
        return weir_fail(error, E2BIG, "its bpf-filter has more than %d instructions",
                         WEIR_CLASSIC_MAX);

    WEIR_FREE struct ceilings *most = calloc(count + 1, sizeof(*most));

    if (!most)
        return weir_fail(error, ENOMEM, "out of memory");
    for (size_t i = 0; i < count; i++) {
        if (!is_known(&insns[i], &most[i]) || !follow(&insns[i], &most[i], count - i - 1))
            return weir_fail(error, ENOTSUP,
                             "its bpf-filter stays in place, since weir cannot run instruction "
                             "%zu (code %#x, k %#x)",
                             i, insns[i].code, insns[i].k);
    }
    return 0;
}
