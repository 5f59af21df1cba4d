// SPDX-License-Identifier: GPL-2.0-only
/* Usage: test_usual_frame SEED ROUNDS
 * The parser's short cut takes plain frames, and gives what the whole parser gives or declines. */
#include "bpf/offload/usual_frame.h"
#include "harness.h"

#include <string.h>

#define FRAMES_IN_A_ROUND 500
#define HEADERS_MAX 66

static void fill(void *to, size_t size)
{
    for (size_t i = 0; i < size; i++)
        ((uint8_t *)to)[i] = random_below(256);
}

/* Returns the frame's length. */
static uint32_t build(uint8_t *head)
{
    static const uint32_t headers[] = {8, 20, 32};
    uint32_t header = headers[random_below(3)];
    uint32_t size = header + random_below(random_below(2) ? 20 : 1460);
    uint8_t *ip = head + WEIR_USUAL_IP, *l4 = head + WEIR_USUAL_L4;

    fill(head, WEIR_HEAD);
    put16(ip - 2, 0x0800);
    ip[0] = 0x45;
    put16(ip + 2, 20 + size);
    put16(ip + 6, random_below(4) << 14);
    ip[9] = header == 8 ? WEIR_UDP : WEIR_TCP;
    if (!random_below(4))
        memcpy(l4, l4 + 2, 2);
    if (!random_below(4))
        memcpy(ip + 12, ip + 16, 4);
    if (header == 8) {
        put16(l4 + 4, size);
    } else {
        l4[12] = header << 2 | random_below(16);
        put16(l4 + 20, 0x0101);
        put16(l4 + 22, 0x080a);
        l4[27] |= 1;
    }
    return WEIR_USUAL_L4 + size + random_below(3);
}

static void damage(uint8_t *head, struct weir_frame *frame)
{
    uint32_t kind = random_below(16), at = random_below(HEADERS_MAX);

    if (kind == 0) {
        frame->raw_ip = true;
    } else if (kind == 1) {
        frame->wire_len -= 1 + random_below(4);
    } else if (kind == 2) {
        /* UDP's length agrees with IP's, which may be too short. */
        put16(head + WEIR_USUAL_IP + 2, at);
        put16(head + WEIR_USUAL_L4 + 4, at - 20);
    } else if (kind < 8) {
        memset(head + at, 0, 4);
    } else {
        head[at] ^= 1 << random_below(8);
    }
}

/* Holds what an earlier packet left, as in the kernel. */
static struct weir_frame used_frame(void)
{
    static const uint32_t stripped[] = {0, WEIR_TAG_STRIPPED_LATER, WEIR_TAG_STRIPPED};
    struct weir_frame frame;

    fill(&frame, sizeof(frame));
    frame.stripped_tag = stripped[random_below(3)];
    if (frame.stripped_tag == WEIR_TAG_STRIPPED)
        frame.stripped_tag |= random_below(4) << 14 | random_below(2) * random_below(0x1000);
    frame.vlan_mask = random_below(2) * 0xfff;
    frame.raw_ip = false;
    frame.quoted = frame.odd = frame.unfinished = frame.odd_options = frame.sack = true;
    return frame;
}

int main(int argc, char **argv)
{
    CHECK(argc == 3, "usage: test_usual_frame SEED ROUNDS");

    uint32_t count = strtoul(argv[2], NULL, 10) * FRAMES_IN_A_ROUND;

    random_seed(strtoul(argv[1], NULL, 10));
    for (uint32_t number = 0; number < count; number++) {
        uint8_t head[WEIR_HEAD_ROOM] = {0};
        struct weir_frame whole = used_frame(), quick;
        uint32_t damages = random_below(3);

        whole.wire_len = build(head);
        for (uint32_t i = 0; i < damages; i++)
            damage(head, &whole);
        memcpy(&quick, &whole, sizeof(quick));
        if (weir_parse_usual_frame(head, &quick))
            CHECK(weir_frame_parse(head, &whole), "frame %u is not sound", number);
        else
            CHECK(damages, "frame %u is a usual one", number);
        CHECK(!memcmp((uint8_t *)&quick, (uint8_t *)&whole, sizeof(quick)), "frame %u", number);
    }
    return 0;
}
