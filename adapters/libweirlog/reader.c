// SPDX-License-Identifier: GPL-2.0-only
#include "listener.h"
#include "peer.h"
#include "weirlog.h"

#include <errno.h>
#include <stdlib.h>
#include <sys/epoll.h>
#include <unistd.h>

#define EVENTS_AT_ONCE 64
#define MAX_WRITERS 4096
#define MAX_LATE_ROUNDS 1024

STAILQ_HEAD(peer_queue, weirlog_peer);

struct weirlog_reader {
    struct weirlog_message message;
    size_t offset; /* of the next record in the buffer */
    uint64_t counters[WEIRLOG_MALFORMED + 1];
    struct weirlog_listener listener;
    gid_t writers;
    int epoll_fd;
    int spare_fd; /* given up to turn a writer away when there are no descriptors left */
    LIST_HEAD(, weirlog_peer) peers;
    /* Each peer with something to read gets one turn a round. */
    struct peer_queue this_round, next_round;
    struct weirlog_batch_buffer buffer;
};

static int watch(const struct weirlog_reader *reader, int fd, struct weirlog_peer *peer)
{
    struct epoll_event event = {.events = EPOLLIN, .data.ptr = peer};

    return epoll_ctl(reader->epoll_fd, EPOLL_CTL_ADD, fd, &event) < 0 ? -errno : 0;
}

int weirlog_reader_adopt(struct weirlog_reader **reader, struct weirlog_listener *listener,
                         gid_t writers)
{
    struct weirlog_reader *made = calloc(1, sizeof(*made));
    int result;

    if (!made) {
        weirlog_listener_close(listener);
        return -ENOMEM;
    }
    STAILQ_INIT(&made->this_round);
    STAILQ_INIT(&made->next_round);
    made->listener = *listener;
    made->writers = writers;
    made->epoll_fd = epoll_create1(EPOLL_CLOEXEC);
    made->spare_fd = epoll_create1(EPOLL_CLOEXEC);
    result = made->spare_fd < 0 ? -errno : watch(made, listener->fd, NULL);
    if (result < 0)
        weirlog_reader_close(made);
    else
        *reader = made;
    return result;
}

int weirlog_listen(struct weirlog_reader **reader, const char *channel, const char *name,
                   gid_t writers)
{
    struct weirlog_listener listener;
    int result = weirlog_listener_open(&listener, channel ? channel : WEIRLOG_DEFAULT_CHANNEL, name,
                                       writers);

    *reader = NULL;
    if (result == 0)
        return weirlog_reader_adopt(reader, &listener, writers);
    weirlog_listener_close(&listener);
    return result;
}

static void enqueue(struct peer_queue *queue, struct weirlog_peer *peer)
{
    if (!peer->queued)
        STAILQ_INSERT_TAIL(queue, peer, waiting);
    peer->queued = true;
}

static bool admit(struct weirlog_reader *reader, int fd)
{
    struct weirlog_peer *peer;
    struct ucred credentials;

    if (reader->counters[WEIRLOG_WRITERS] == MAX_WRITERS ||
        !weirlog_channel_admits(fd, 0, reader->writers, &credentials))
        return false;
    peer = calloc(1, sizeof(*peer));
    if (!peer || watch(reader, fd, peer) < 0) {
        free(peer);
        return false;
    }
    peer->fd = fd;
    peer->credentials = credentials;
    peer->readable = true;
    LIST_INSERT_HEAD(&reader->peers, peer, all);
    enqueue(&reader->this_round, peer);
    reader->counters[WEIRLOG_WRITERS]++;
    return true;
}

static void accept_writer(struct weirlog_reader *reader)
{
    int fd = accept4(reader->listener.fd, NULL, NULL, SOCK_NONBLOCK | SOCK_CLOEXEC);
    bool exhausted = fd < 0 && (errno == EMFILE || errno == ENFILE);

    if (exhausted) {
        close(reader->spare_fd);
        fd = accept4(reader->listener.fd, NULL, NULL, SOCK_CLOEXEC);
    }
    if (fd >= 0 && (exhausted || !admit(reader, fd))) {
        reader->counters[WEIRLOG_REFUSED]++;
        close(fd);
    }
    if (exhausted)
        reader->spare_fd = epoll_create1(EPOLL_CLOEXEC);
}

static void drop(struct weirlog_reader *reader, struct weirlog_peer *peer, int reason)
{
    reader->counters[WEIRLOG_WRITERS]--;
    if (reason != -EPIPE)
        reader->counters[reason == -EPROTO ? WEIRLOG_MALFORMED : WEIRLOG_REFUSED]++;
    /* Closing is not enough while a child of this process has the descriptor too. */
    epoll_ctl(reader->epoll_fd, EPOLL_CTL_DEL, peer->fd, NULL);
    LIST_REMOVE(peer, all);
    weirlog_peer_free(peer, &reader->buffer);
}

static bool has_whole_records(const struct weirlog_batch_buffer *buffer)
{
    size_t offset = 0;
    uint32_t length;

    while (offset + sizeof(length) <= buffer->size) {
        memcpy(&length, buffer->records + offset, sizeof(length));
        if (length > WEIRLOG_MAX_MESSAGE)
            return false;
        offset += sizeof(length) + length;
    }
    return offset == buffer->size;
}

static void give_turn(struct weirlog_reader *reader)
{
    struct weirlog_peer *peer = STAILQ_FIRST(&reader->this_round);
    int result = weirlog_peer_take(peer, &reader->buffer);

    STAILQ_REMOVE_HEAD(&reader->this_round, waiting);
    peer->queued = false;
    reader->offset = 0;
    reader->message.pid = peer->credentials.pid;
    reader->message.uid = peer->credentials.uid;
    if (result == 0 && !has_whole_records(&reader->buffer))
        result = -EPROTO;
    if (result < 0) {
        reader->buffer.size = 0;
        drop(reader, peer, result);
    } else if (peer->due_count > 0) {
        enqueue(&reader->next_round, peer);
    }
}

/* Returns how many descriptors were ready. */
static int begin_round(struct weirlog_reader *reader, int timeout_ms)
{
    struct epoll_event events[EVENTS_AT_ONCE];
    int count;

    STAILQ_CONCAT(&reader->this_round, &reader->next_round);
    count = epoll_wait(reader->epoll_fd, events, EVENTS_AT_ONCE,
                       STAILQ_EMPTY(&reader->this_round) ? timeout_ms : 0);
    if (count < 0)
        return -errno;
    for (int i = 0; i < count; i++) {
        struct weirlog_peer *peer = events[i].data.ptr;

        if (peer) {
            peer->readable = true;
            enqueue(&reader->this_round, peer);
        } else {
            accept_writer(reader);
        }
    }
    return count;
}

static int milliseconds_until(int64_t deadline)
{
    int64_t left = deadline - weirlog_now();

    if (deadline == INT64_MAX)
        return -1;
    return left > 0 ? (int)((left + WEIRLOG_MS - 1) / WEIRLOG_MS) : 0;
}

__attribute__((noinline)) static int fill_buffer(struct weirlog_reader *reader, int timeout_ms)
{
    int64_t deadline = weirlog_deadline(timeout_ms);
    unsigned late_rounds = 0;

    while (reader->offset == reader->buffer.size) {
        int left, count;

        if (!STAILQ_EMPTY(&reader->this_round)) {
            give_turn(reader);
            continue;
        }
        left = milliseconds_until(deadline);
        /* Writers that only keep it busy must not hold the caller. */
        if (left == 0 && ++late_rounds > MAX_LATE_ROUNDS)
            return -EINTR;
        count = begin_round(reader, left);
        if (count <= 0 && STAILQ_EMPTY(&reader->this_round))
            return count;
    }
    return 1;
}

int weirlog_read(struct weirlog_reader *reader, const struct weirlog_message **message,
                 int timeout_ms)
{
    const char *record;
    uint32_t length;

    if (reader->offset == reader->buffer.size) {
        int result = fill_buffer(reader, timeout_ms);

        if (result <= 0)
            return result;
    }
    record = reader->buffer.records + reader->offset;
    memcpy(&length, record, sizeof(length));
    reader->offset += sizeof(length) + length;
    reader->message.text = record + sizeof(length);
    reader->message.length = length;
    reader->message.more = reader->offset < reader->buffer.size;
    reader->counters[WEIRLOG_RECEIVED]++;
    *message = &reader->message;
    return 1;
}

int weirlog_reader_fd(const struct weirlog_reader *reader)
{
    return reader->epoll_fd;
}

uint64_t weirlog_reader_count(const struct weirlog_reader *reader, enum weirlog_counter counter)
{
    if (counter == WEIRLOG_LOST)
        return reader->buffer.lost;
    return (unsigned)counter <= WEIRLOG_MALFORMED ? reader->counters[counter] : 0;
}

void weirlog_reader_close(struct weirlog_reader *reader)
{
    if (!reader)
        return;
    weirlog_listener_close(&reader->listener);
    for (struct weirlog_peer *peer = LIST_FIRST(&reader->peers), *next; peer; peer = next) {
        next = LIST_NEXT(peer, all);
        weirlog_peer_free(peer, &reader->buffer);
    }
    if (reader->epoll_fd >= 0)
        close(reader->epoll_fd);
    if (reader->spare_fd >= 0)
        close(reader->spare_fd);
    free(reader);
}
