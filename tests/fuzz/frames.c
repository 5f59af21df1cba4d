// SPDX-License-Identifier: GPL-2.0-only
/* The offload's frame parser, and the socket program's copy of a bpf-filter. */
#include "fuzz.h"

#include "kernel.bpf.h"

/* libpcap and the kernel both define struct bpf_insn. */
#define bpf_insn pcap_insn
#include <pcap/bpf.h>
#undef bpf_insn

static struct input packet;

static long load_bytes(uint32_t at, void *to, uint32_t size)
{
    if ((uint64_t)at + size > packet.size)
        return -EFAULT;
    memcpy(to, packet.at + at, size);
    return 0;
}

#define bpf_skb_load_bytes(skb, at, to, size) load_bytes(at, to, size)
#define bpf_loop(count, step, context, flags)                                                      \
    for (uint32_t round = 0; round < (count) && step(round, context) == AGAIN; round++)
#include "classic.bpf.h"

static bool parse(struct weir_frame *frame, struct input bytes, int filling)
{
    uint8_t head[WEIR_HEAD_ROOM];

    memset(head, filling, sizeof(head));
    memcpy(head, bytes.at, WEIR_MIN(bytes.size, WEIR_HEAD));
    frame->wire_len = bytes.size;
    return weir_frame_parse(head, frame);
}

static void swap(char *one, size_t size)
{
    char kept[16];

    memcpy(kept, one, size);
    memcpy(one, one + size, size);
    memcpy(one + size, kept, size);
}

static void check_answer(const struct weir_frame *frame, struct weir_frame answer,
                         struct input input)
{
    WEIR_FREE char *bytes = copy_of(input);
    size_t type = 12;

    while (weir_is_vlan(weir_be16((uint8_t *)bytes + type)))
        type += 4;
    swap(bytes + type + 2 + (frame->key.version == 4 ? 12 : 8), frame->key.version == 4 ? 4 : 16);
    swap(bytes + frame->l4, 2);
    CHECK(parse(&answer, (struct input){bytes, input.size}, 0));
    CHECK(!memcmp(&answer.key, &frame->key, sizeof(answer.key)));
    CHECK(answer.side != frame->side || !memcmp(bytes, input.at, input.size));
}

/* A stripped tag in 2 bytes, and a frame. What lies behind it is of no account, and an answer has
 * the same key. */
TARGET(frame)
{
    const struct weir_frame blank = {.stripped_tag = take_number(&input, 2), .vlan_mask = 0xfff};
    struct weir_frame one = blank, two = blank;
    bool parsed = parse(&one, input, 0);

    CHECK(parse(&two, input, 0xff) == parsed);
    if (!parsed)
        return;
    CHECK(!memcmp(&one.key, &two.key, sizeof(one.key)) && one.id == two.id &&
          one.tsval == two.tsval);
    CHECK(one.odd == two.odd && one.odd_options == two.odd_options &&
          one.payload_len == two.payload_len);
    CHECK(one.l4 + one.l4_len + one.payload_len <= input.size);
    if (!one.quoted)
        check_answer(&one, blank, input);
}

/* Whether the kernel takes it, and gives it the meaning that libpcap does. */
static bool is_comparable(const struct weir_classic_insn *insn, size_t following)
{
    static const uint8_t codes[] = {0x00, 0x20, 0x28, 0x30, 0x40, 0x48, 0x50, 0x60, 0x80, 0x01,
                                    0x61, 0x81, 0xb1, 0x02, 0x03, 0x04, 0x0c, 0x14, 0x1c, 0x24,
                                    0x2c, 0x34, 0x3c, 0x44, 0x4c, 0x54, 0x5c, 0x64, 0x74, 0x84,
                                    0x94, 0x9c, 0xa4, 0xac, 0x05, 0x15, 0x1d, 0x25, 0x2d, 0x35,
                                    0x3d, 0x45, 0x4d, 0x06, 0x16, 0x07, 0x87};
    bool shifts = insn->code == (BPF_ALU | BPF_LSH) || insn->code == (BPF_ALU | BPF_RSH);

    return insn->code <= UINT8_MAX && memchr(codes, insn->code, sizeof(codes)) &&
           (!shifts || insn->k < 32) && (insn->code != BPF_JMP || insn->k < following);
}

/* The kernel's sum of X and an offset wraps around, and libpcap's does not. */
static bool may_wrap(const struct weir_classic_insn *insn, size_t at,
                     const struct weir_classic_insn *all)
{
    return BPF_CLASS(insn->code) == BPF_LD && BPF_MODE(insn->code) == BPF_IND &&
           (insn->k > UINT16_MAX || !at || all[at - 1].code != (BPF_LDX | BPF_B | BPF_MSH));
}

/* How many instructions, as one byte, those, and a packet. libpcap keeps as many bytes of it. */
TARGET(classic)
{
    static struct weir_classic filter;
    static struct weir_work work;
    size_t count = BPF_MEMWORDS + take_number(&input, 1) % 64;
    struct weir_classic_insn *insns = filter.insns;

    for (size_t i = 0; i < BPF_MEMWORDS; i++)
        insns[i] = (struct weir_classic_insn){.code = BPF_ST, .k = i};
    take_into(&input, insns + BPF_MEMWORDS, (count - BPF_MEMWORDS) * sizeof(*insns));
    for (size_t i = 0; i < count; i++) {
        if (!is_comparable(&insns[i], count - i - 1) || may_wrap(&insns[i], i, insns))
            return;
    }
    if (!bpf_validate((void *)insns, (int)count))
        return;
    packet = input;
    CHECK(classic_run(&(struct __sk_buff){.len = input.size}, &work, &filter, count) ==
          bpf_filter((void *)insns, (const uint8_t *)input.at, input.size, input.size));
}
