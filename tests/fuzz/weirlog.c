// SPDX-License-Identifier: GPL-2.0-only
/* libweirlog's reader, against a writer that sends any packets and changes its ring at will. */
#include "fuzz.h"

#include "libweirlog/channel.h"
#include "libweirlog/weirlog.h"
#include "libweirlog/wire.h"

#include <fcntl.h>
#include <sys/mman.h>

#define MAX_STEPS 24

enum step {
    SEND,      /* a length and a packet */
    SEND_RING, /* the same, with the ring's descriptor */
    SET_HEAD,  /* 8 bytes */
    SET_BLOCK, /* its index, a length and its first bytes, without the reserved ones */
    READ,
    STEPS,
};

static int make_ring(void)
{
    int fd = memfd_create("ring", MFD_CLOEXEC | MFD_ALLOW_SEALING);
    off_t size = sizeof(struct weirlog_memory) + WEIRLOG_MIN_BLOCKS * WEIRLOG_BLOCK_SIZE;

    CHECK(fd >= 0 && !ftruncate(fd, size) && !fcntl(fd, F_ADD_SEALS, F_SEAL_SHRINK));
    return fd;
}

static void send_packet(int socket, struct input packet, int fd)
{
    _Alignas(struct cmsghdr) char control[CMSG_SPACE(sizeof(fd))] = {0};
    struct msghdr message = {.msg_iov = &(struct iovec){(void *)packet.at, packet.size},
                             .msg_iovlen = 1};
    struct cmsghdr *rights = (struct cmsghdr *)control;

    if (fd >= 0) {
        *rights = (struct cmsghdr){CMSG_LEN(sizeof(fd)), SOL_SOCKET, SCM_RIGHTS};
        memcpy(CMSG_DATA(rights), &fd, sizeof(fd));
        message.msg_control = control;
        message.msg_controllen = sizeof(control);
    }
    CHECK(sendmsg(socket, &message, MSG_NOSIGNAL) >= 0 || errno == EPIPE || errno == ECONNRESET);
}

static void put(int ring, struct input bytes, size_t offset)
{
    CHECK(pwrite(ring, bytes.at, bytes.size, (off_t)offset) >= 0);
}

static void set_block(int ring, struct input *input)
{
    size_t block = sizeof(struct weirlog_memory) +
                   take_number(input, 1) % WEIRLOG_MIN_BLOCKS * WEIRLOG_BLOCK_SIZE;
    struct input bytes = take_bytes(input, take_number(input, 1));

    put(ring, take_bytes(&bytes, offsetof(struct weirlog_block, reserved)), block);
    put(ring, bytes, block + offsetof(struct weirlog_block, records));
}

/* A writer can hold the reader for a turn, but not for ever. */
static void read_all(struct weirlog_reader *reader)
{
    const struct weirlog_message *message;
    int result;

    while ((result = weirlog_read(reader, &message, 0)) > 0) {
        CHECK(message->length <= WEIRLOG_MAX_MESSAGE);
        free(copy_of((struct input){message->text, message->length}));
    }
    CHECK(result == 0);
}

static void play(struct weirlog_reader *reader, struct input input)
{
    WEIR_CLOSE int socket = weirlog_channel_connect(SCRATCH, "fuzz" WEIRLOG_SUFFIX);
    WEIR_CLOSE int ring = make_ring();

    CHECK(socket >= 0);
    for (int i = 0; i < MAX_STEPS && input.size; i++) {
        enum step step = take_number(&input, 1) % STEPS;

        if (step == SEND || step == SEND_RING)
            send_packet(socket, take_bytes(&input, take_number(&input, 1)),
                        step == SEND ? -1 : ring);
        else if (step == SET_HEAD)
            put(ring, take_bytes(&input, sizeof(uint64_t)), 0);
        else if (step == SET_BLOCK)
            set_block(ring, &input);
        else
            read_all(reader);
    }
}

TARGET(weirlog)
{
    static struct weirlog_reader *reader;

    CHECK(reader || !weirlog_listen(&reader, SCRATCH, "fuzz", WEIRLOG_NO_GROUP));
    play(reader, input);
    read_all(reader);
    CHECK(weirlog_reader_count(reader, WEIRLOG_WRITERS) == 0);
}
