// SPDX-License-Identifier: GPL-2.0-only
/* The offload's frame and tunnel parsers, and the socket program's copy of a bpf-filter. */
#include "fuzz.h"

#include "bpf/offload/kernel.bpf.h"
#include "bpf/offload/usual_frame.h"
#include "suricata/offload/classic.h"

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
#include "bpf/offload/classic.bpf.h"

static bool parse(struct weir_frame *frame, struct input bytes, int filling)
{
    uint8_t head[WEIR_HEAD_ROOM];

    memset(head, filling, sizeof(head));
    memcpy(head, bytes.at, WEIR_MIN(bytes.size, WEIR_HEAD));
    frame->wire_len = bytes.size;

    struct weir_frame usual;

    memcpy(&usual, frame, sizeof(usual));

    bool parsed = weir_frame_parse(head, frame);

    if (weir_parse_usual_frame(head, &usual))
        CHECK(parsed && !memcmp((uint8_t *)&usual, (uint8_t *)frame, sizeof(usual)));
    return parsed;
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

/* A stripped tag in 3 bytes, and a frame. What lies behind it is of no account, and an answer has
 * the same key. */
TARGET(frame)
{
    const struct weir_frame blank = {.stripped_tag = take_number(&input, 3), .vlan_mask = 0xfff};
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

struct unwrapped {
    __u32 kind;
    struct weir_frame outer;
    struct weir_tunnel tunnel;
};

/* Takes the same steps as the kernel program. */
static void unwrap(struct unwrapped *result, struct input bytes, int filling)
{
    static const struct weir_decoders decoders = {
        .port_bits = ~0ULL, .vxlan = {4789 + 1}, .geneve = {6081 + 1}, .enabled = true, .depth = 1};
    struct weir_tunnel *tunnel = &result->tunnel;
    uint8_t head[WEIR_HEAD_ROOM];

    *result = (struct unwrapped){.outer = {.wire_len = bytes.size, .vlan_mask = 0xfff}};
    memset(head, filling, sizeof(head));
    memcpy(head, bytes.at, WEIR_MIN(bytes.size, WEIR_HEAD));

    bool parsed = weir_frame_parse(head, &result->outer);
    __u32 kind = weir_may_be_tunnel(&result->outer, parsed, &decoders)
                     ? weir_tunnel_find(head, &result->outer, parsed, &decoders, tunnel)
                     : WEIR_TUNNEL_NONE;

    if (!kind)
        return;
    CHECK(tunnel->inner_at < tunnel->end && tunnel->counted_at <= tunnel->end &&
          tunnel->end <= bytes.size);
    memset(tunnel->head, filling, sizeof(tunnel->head));
    memcpy(tunnel->head, bytes.at + tunnel->inner_at,
           WEIR_MIN(tunnel->end - tunnel->inner_at, (__u32)WEIR_HEAD));
    if (!weir_tunnel_open(tunnel, &result->outer))
        return;
    weir_tunnel_finish(tunnel, kind, weir_frame_parse(tunnel->head, &tunnel->inner),
                       &result->outer);
    result->kind = kind;
}

/* A packet that can be skipped reads the same without its tunnel. */
static void check_bare(const struct weir_tunnel *tunnel, struct input input)
{
    const struct weir_frame *inner = &tunnel->inner;
    struct weir_frame bare = {.stripped_tag = inner->stripped_tag,
                              .vlan_mask = 0xfff,
                              .raw_ip = inner->raw_ip,
                              .key.depth = 1};

    CHECK(tunnel->sound);
    CHECK(tunnel->inner_at + inner->l4 + inner->l4_len + inner->payload_len <= tunnel->end);
    CHECK(parse(&bare, (struct input){input.at + tunnel->inner_at, tunnel->end - tunnel->inner_at},
                0));
    CHECK(!memcmp(&bare.key, &inner->key, sizeof(bare.key)) && bare.id == inner->id);
}

/* A frame. What lies behind it, or behind the packet in its tunnel, is of no account. */
TARGET(tunnel)
{
    struct unwrapped one, two;

    unwrap(&one, input, 0);
    unwrap(&two, input, 0xff);
    CHECK(one.kind == two.kind);
    if (!one.kind)
        return;
    CHECK(one.tunnel.sound == two.tunnel.sound && one.tunnel.parsed == two.tunnel.parsed);
    if (!one.tunnel.parsed)
        return;

    const struct weir_frame *inner = &one.tunnel.inner, *other = &two.tunnel.inner;

    CHECK(!memcmp(&inner->key, &other->key, sizeof(inner->key)) && inner->id == other->id &&
          inner->odd == other->odd && inner->len == other->len && one.outer.id == two.outer.id);
    if (!inner->odd)
        check_bare(&one.tunnel, input);
}

/* libpcap knows no metadata, and takes a shift by 32 or more unlike the kernel. */
static bool is_comparable(const struct weir_classic_insn *insn)
{
    if (BPF_CLASS(insn->code) == BPF_LD && BPF_MODE(insn->code) == BPF_ABS)
        return insn->k <= INT32_MAX;
    if (BPF_CLASS(insn->code) == BPF_ALU &&
        (BPF_OP(insn->code) == BPF_LSH || BPF_OP(insn->code) == BPF_RSH))
        return BPF_SRC(insn->code) == BPF_K && insn->k < 32;
    return true;
}

/* How many instructions, as one byte, those, and a packet. libpcap keeps as many bytes of it. */
TARGET(classic)
{
    static struct weir_classic filter;
    struct weir_error error;
    size_t count = BPF_MEMWORDS + take_number(&input, 1) % 64;
    struct weir_classic_insn *insns = filter.insns;

    for (size_t i = 0; i < BPF_MEMWORDS; i++)
        insns[i] = (struct weir_classic_insn){.code = BPF_ST, .k = i};
    take_into(&input, insns + BPF_MEMWORDS, (count - BPF_MEMWORDS) * sizeof(*insns));
    if (weir_classic_check(insns, count, &error) < 0)
        return;
    for (size_t i = 0; i < count; i++) {
        if (!is_comparable(&insns[i]))
            return;
    }
    if (!bpf_validate((void *)insns, (int)count))
        return;
    packet = input;
    CHECK(classic_run(&(struct __sk_buff){.len = input.size}, &filter, count) ==
          bpf_filter((void *)insns, (const uint8_t *)input.at, input.size, input.size));
}
