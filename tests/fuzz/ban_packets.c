// SPDX-License-Identifier: GPL-2.0-only
/* The ban program's packet parser, with the kernel's helpers played here. */
#include "fuzz.h"

#include <linux/bpf.h>

#include <bpf/bpf_helpers.h>

struct frame {
    const char *data, *data_end; /* the linear part */
    size_t size;
};

static struct input network;

static long copy_out(struct input from, size_t at, void *to, size_t size)
{
    if (at + size > from.size)
        return -EFAULT;
    memcpy(to, from.at + at, size);
    return 0;
}

#define xdp_md frame
#define bpf_xdp_load_bytes(xdp, at, to, length)                                                    \
    copy_out((struct input){xdp->data, xdp->size}, at, to, length)
#define bpf_skb_load_bytes_relative(skb, at, to, size, start) copy_out(network, at, to, size)
#define bpf_skb_pull_data(skb, size) ((void)(skb), 0)
#include "bpf/ban/parse.bpf.h"

/* Puts the IP header on a word's border, as drivers do. */
#define PADDING 2

static struct packet look(enum hook hook, void *context)
{
    struct packet_cursor at = {.context = context};
    struct packet packet = {.parsed = UINT32_MAX};

    if (find_source(hook, &at, &packet))
        packet.parsed = find_port(hook, &at, &packet);
    return packet;
}

static void check_same(struct packet one, struct packet two)
{
    CHECK(one.source[0] == two.source[0] && one.source[1] == two.source[1] && one.ipv4 == two.ipv4);
    CHECK(one.parsed == two.parsed && one.protocol == two.protocol && one.port == two.port);
}

/* The offload's parser was written apart from this one. */
#undef xdp_md
#include "bpf/offload/frame.h"

static void check_against_offload(struct packet packet, struct input bytes)
{
    struct weir_frame frame = {.wire_len = bytes.size};
    uint8_t head[WEIR_HEAD_ROOM] = {0};

    take_into(&bytes, head, WEIR_HEAD);
    if (!weir_frame_parse(head, &frame))
        return;

    const __u64 *source = frame.key.addr[frame.side];

    CHECK(packet.parsed == HAS_PORT && packet.protocol == frame.key.proto);
    CHECK(packet.port == frame.key.port[!frame.side]);
    CHECK(frame.key.version == 4 ? packet.ipv4 && packet.source[1] >> 32 == source[0]
                                 : packet.source[0] == source[0] && packet.source[1] == source[1]);
}

/* The size of the linear part, as one byte, and a frame. XDP and tc see the same in it. */
TARGET(ban_packet)
{
    size_t linear = take_number(&input, 1);
    WEIR_FREE char *buffer = malloc(PADDING + input.size);
    struct __sk_buff skb = {0};

    CHECK(buffer);
    if (input.size < ETH_HLEN)
        return;

    const char *data = memcpy(buffer + PADDING, input.at, input.size);
    struct packet whole = look(XDP, &(struct frame){data, data + input.size, input.size});

    check_same(whole,
               look(XDP, &(struct frame){data, data + WEIR_MIN(linear, input.size), input.size}));
    skb.protocol = WEIR_LOAD(__u16, data + ETH_HLEN - 2);
    network = (struct input){data + ETH_HLEN, input.size - ETH_HLEN};
    check_same(whole, look(TC, &skb));
    check_against_offload(whole, input);
}
