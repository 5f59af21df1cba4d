// SPDX-License-Identifier: GPL-2.0-only
/* libweirlog's writer, which runs in other people's programs, against a reader's acks. */
#include "fuzz.h"

#include "libweirlog/link.h"

#include <sys/socket.h>

#define MAX_STEPS 24

enum step {
    ACK,        /* a length and a packet */
    WRITE,      /* a message */
    NEXT_BLOCK, /* as if the last were full */
    RECONNECT,
    STEPS,
};

static int connect_reader(struct weirlog_link *link, const struct weirlog_rings *rings)
{
    int pair[2];

    CHECK(!socketpair(AF_UNIX, SOCK_SEQPACKET | SOCK_NONBLOCK, 0, pair));
    weirlog_link_attach(link, rings, pair[0]);
    return pair[1];
}

/* The writer sends no more than was written, and its progress stays within the ring. */
static void check_sending(struct weirlog_link *link, const struct weirlog_rings *rings, int reader)
{
    struct weirlog_cursor end = weirlog_ring_end(rings->items[0]);
    struct weirlog_header header;

    weirlog_link_send(link, rings, 0);
    for (ssize_t size; (size = recv(reader, &header, sizeof(header), MSG_TRUNC)) >= 0;) {
        CHECK(weirlog_header_is_known(&header));
        CHECK(size <= (ssize_t)(sizeof(header) + MAX_STEPS * sizeof("....one")));
        CHECK(header.cursor.position <= end.position && header.cursor.sequence <= end.sequence);
    }
    CHECK(link->progress[0].taken.position <= end.position);
    CHECK(link->progress[0].taken.sequence <= end.sequence);
}

/* False if the writer drops the reader. */
static bool take_step(struct weirlog_link *link, const struct weirlog_rings *rings, int reader,
                      struct input *input)
{
    enum step step = take_number(input, 1) % STEPS;

    if (step == ACK) {
        struct input packet = take_bytes(input, take_number(input, 1));

        CHECK(send(reader, packet.at, packet.size, 0) >= 0);
    } else if (step == WRITE) {
        CHECK(weirlog_ring_append(rings->items[0], "one", 3));
    } else if (step == NEXT_BLOCK) {
        weirlog_ring_next_block(rings->items[0]);
    }
    return step != RECONNECT && weirlog_link_receive(link, rings) >= 0;
}

/* Whether the memory is shared, as one byte, and the steps. */
TARGET(acks)
{
    struct weirlog_rings rings = {.count = 1, .shared = take_number(&input, 1) % 2};

    CHECK(!weirlog_ring_new(rings.items, WEIRLOG_MIN_BLOCKS, rings.shared));

    struct weirlog_link *link = weirlog_link_new("reader", &rings);
    WEIR_CLOSE int reader = connect_reader(link, &rings);

    for (int i = 0; i < MAX_STEPS && input.size; i++) {
        if (!take_step(link, &rings, reader, &input)) {
            weirlog_link_detach(link, &rings);
            close(reader);
            reader = connect_reader(link, &rings);
        }
        check_sending(link, &rings, reader);
    }
    weirlog_link_finish(link, &rings);
    weirlog_link_missed(link, &rings);
    weirlog_link_free(link);
    weirlog_ring_free(rings.items[0]);
}
