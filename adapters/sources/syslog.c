// SPDX-License-Identifier: GPL-2.0-only
/* Syslog's two UNIX sockets. */
#include "core/rundir.h"
#include "core/tree.h"
#include "libweirlog/channel.h"
#include "sources/kinds.h"
#include "sources/shared.h"
#include "sources/sockets.h"
#include "sources/syslog_format.h"
#include "sources/syslog_routes.h"
#include "sources/timer.h"

#include <ctype.h>
#include <string.h>
#include <sys/queue.h>

#define DATAGRAMS_AT_ONCE 32
#define STREAM_BUFFER (2 * WEIR_SYSLOG_MAX)
#define MAX_CONNECTIONS 1024
#define DRAIN_TURNS 64

enum {
    DATAGRAMS,
    STREAM,
    SOCKETS
};

enum {
    RECEIVED,
    CONNECTIONS,
    REFUSED
};

struct syslog_connection {
    LIST_ENTRY(syslog_connection) all;
    struct syslog *syslog;
    sd_event_source *input;
    struct weir_syslog_framer framer;
    bool framed;
    bool cut_off; /* by us, perhaps in the middle of a message */
    size_t used;
    char buffer[STREAM_BUFFER];
};

struct syslog {
    struct sockaddr_un addresses[SOCKETS];
    gid_t writers;
    struct weir_syslog_routes routes;

    uint64_t *counters;
    sd_event_source *inputs[SOCKETS], *resume;
    LIST_HEAD(, syslog_connection) connections;
    char (*datagrams)[WEIR_SYSLOG_MAX];
};

static int place(struct sockaddr_un *address, const struct weir_source_setup *setup,
                 const char *key, const char *file, struct weir_error *error)
{
    const struct weir_node *node = weir_node_get(setup->shared, key);
    const char *path = NULL;

    if (weir_shared_path(node, &path, error) < 0)
        return -EINVAL;
    if (!path)
        return weir_rundir_place(address, setup->run_dir, file, error);
    if (strlen(path) >= sizeof(address->sun_path))
        return weir_node_fail(node, error, "is too long for a socket's path");
    address->sun_family = AF_UNIX;
    memcpy(address->sun_path, path, strlen(path) + 1);
    return 0;
}

static int configure(void **self, const struct weir_source_setup *setup, struct weir_error *error)
{
    struct syslog *syslog = *self = calloc(1, sizeof(*syslog));

    if (!syslog)
        return weir_fail(error, ENOMEM, "out of memory");
    for (size_t i = 0; i < setup->count; i++) {
        if (weir_syslog_routes_add(&syslog->routes, &setup->subscribers[i], error) < 0)
            return -EINVAL;
    }
    if (place(&syslog->addresses[DATAGRAMS], setup, "syslog-socket", "syslog.sock", error) < 0 ||
        place(&syslog->addresses[STREAM], setup, "syslog-stream-socket", "syslog-stream.sock",
              error) < 0)
        return -EINVAL;
    return weir_shared_group(weir_node_get(setup->shared, "writers"), &syslog->writers, error);
}

static int open_socket(void *self, uint64_t request, struct weir_fd_reply *reply,
                       struct weir_error *error)
{
    const struct syslog *syslog = self;
    bool stream = request == STREAM;

    return weir_fd_reply_add_listener(reply, &syslog->addresses[stream ? STREAM : DATAGRAMS],
                                      stream ? SOCK_STREAM : SOCK_DGRAM, syslog->writers, error);
}

static void route(struct syslog *syslog, struct weir_text text, bool too_long)
{
    syslog->counters[RECEIVED]++;
    weir_syslog_route(&syslog->routes, text, too_long);
}

/* Empties the socket before anything is matched, since its queue may hold as few as 10. */
static int on_datagrams(sd_event_source *input, int fd, uint32_t events, void *self)
{
    struct syslog *syslog = self;
    struct iovec buffers[DATAGRAMS_AT_ONCE];
    struct mmsghdr headers[DATAGRAMS_AT_ONCE];

    for (int i = 0; i < DATAGRAMS_AT_ONCE; i++) {
        buffers[i] = (struct iovec){syslog->datagrams[i], WEIR_SYSLOG_MAX};
        headers[i] = (struct mmsghdr){.msg_hdr = {.msg_iov = &buffers[i], .msg_iovlen = 1}};
    }
    for (int total = 0, count = 1; total < WEIR_MESSAGES_A_TURN && count > 0; total += count) {
        count = recvmmsg(fd, headers, DATAGRAMS_AT_ONCE, 0, NULL);
        for (int i = 0; i < count; i++)
            route(syslog, (struct weir_text){syslog->datagrams[i], headers[i].msg_len},
                  headers[i].msg_hdr.msg_flags & MSG_TRUNC);
    }
    weir_syslog_routes_deliver(&syslog->routes);
    return 0;
}

static void hang_up(struct syslog_connection *connection)
{
    connection->syslog->counters[CONNECTIONS]--;
    LIST_REMOVE(connection, all);
    sd_event_source_disable_unref(connection->input);
    free(connection);
}

/*
 * Settles which of a newline and a NUL ends this connection's messages, so that the other, in text
 * that a program logs, cannot start one. Writers send whole messages, so the last byte tells.
 */
static bool choose_ending(struct weir_syslog_framer *framer, struct weir_text input, bool last)
{
    /* A message that begins with its length needs none. */
    if (!input.length || isdigit((unsigned char)*input.start))
        return true;

    char end = input.start[input.length - 1];
    bool has_nul = memchr(input.start, '\0', input.length);

    if (end != '\n' && end != '\0' && !last && input.length < WEIR_SYSLOG_MAX)
        return false;
    framer->ending = has_nul && end != '\n' ? WEIR_SYSLOG_NUL : WEIR_SYSLOG_NEWLINE;
    return true;
}

/* True if there may be more. The connection is freed at its end. */
static bool read_stream(struct syslog_connection *connection)
{
    ssize_t size = read(sd_event_source_get_io_fd(connection->input),
                        connection->buffer + connection->used, STREAM_BUFFER - connection->used);
    struct weir_text rest = {connection->buffer, connection->used + WEIR_MAX(size, 0)}, message;
    bool last = size == 0 && !connection->cut_off;
    enum weir_syslog_frame frame;

    if (size < 0 && errno == EAGAIN)
        return false;
    if (!connection->framed)
        connection->framed = choose_ending(&connection->framer, rest, size <= 0);
    while (connection->framed &&
           (frame = weir_syslog_cut(&connection->framer, &rest, last, &message)))
        route(connection->syslog, message, frame == WEIR_SYSLOG_TOO_LONG);
    weir_syslog_routes_deliver(&connection->syslog->routes);
    memmove(connection->buffer, rest.start, rest.length);
    connection->used = rest.length;
    if (size <= 0)
        hang_up(connection);
    return size > 0;
}

static int on_stream(sd_event_source *input, int fd, uint32_t events, void *connection)
{
    read_stream(connection);
    return 0;
}

static bool admit(struct syslog *syslog, int fd)
{
    sd_event *loop = sd_event_source_get_event(syslog->inputs[STREAM]);
    struct syslog_connection *connection;
    struct ucred peer;

    if (syslog->counters[CONNECTIONS] == MAX_CONNECTIONS ||
        !weirlog_channel_admits(fd, 0, syslog->writers, &peer))
        return false;
    connection = calloc(1, sizeof(*connection));
    if (!connection ||
        sd_event_add_io(loop, &connection->input, fd, EPOLLIN, on_stream, connection) < 0) {
        free(connection);
        return false;
    }
    sd_event_source_set_io_fd_own(connection->input, true);
    connection->syslog = syslog;
    LIST_INSERT_HEAD(&syslog->connections, connection, all);
    syslog->counters[CONNECTIONS]++;
    return true;
}

static int on_connect(sd_event_source *input, int listener, uint32_t events, void *self)
{
    struct syslog *syslog = self;
    int fd = accept4(listener, NULL, NULL, SOCK_NONBLOCK | SOCK_CLOEXEC);

    if (fd >= 0 && !admit(syslog, fd)) {
        syslog->counters[REFUSED]++;
        close(fd);
    } else if (fd < 0 && (errno == EMFILE || errno == ENFILE)) {
        sd_event_source_set_enabled(input, SD_EVENT_OFF);
        weir_timer_within(syslog->resume, WEIR_SECOND);
    }
    return 0;
}

static int on_resume(sd_event_source *timer, uint64_t time, void *self)
{
    const struct syslog *syslog = self;

    return sd_event_source_set_enabled(syslog->inputs[STREAM], SD_EVENT_ON);
}

static int start(void *self, struct weir_source *source, sd_event *loop, struct weir_error *error)
{
    static const sd_event_io_handler_t handlers[SOCKETS] = {on_datagrams, on_connect};
    struct syslog *syslog = self;

    syslog->counters = weir_source_counters(source);
    syslog->counters[CONNECTIONS] = 0;
    syslog->datagrams = malloc(DATAGRAMS_AT_ONCE * sizeof(*syslog->datagrams));
    if (!syslog->datagrams || weir_syslog_routes_start(&syslog->routes, source) < 0 ||
        weir_timer_add(loop, &syslog->resume, 0, on_resume, syslog) < 0)
        return weir_fail(error, ENOMEM, "out of memory");
    for (int i = 0; i < SOCKETS; i++) {
        WEIR_CLOSE int fd = weir_source_open_one(source, i, error);

        if (fd < 0)
            return fd;
        if (sd_event_add_io(loop, &syslog->inputs[i], fd, EPOLLIN, handlers[i], syslog) < 0)
            return weir_fail(error, ENOMEM, "cannot watch %s", syslog->addresses[i].sun_path);
        sd_event_source_set_io_fd_own(syslog->inputs[i], true);
        weir_take_fd(&fd);
    }
    return 0;
}

/* After a shutdown a writer gets an error and can send again, where a close would lose it. */
static void drain(void *self)
{
    struct syslog *syslog = self;

    on_datagrams(NULL, sd_event_source_get_io_fd(syslog->inputs[DATAGRAMS]), 0, syslog);
    for (struct syslog_connection *at = LIST_FIRST(&syslog->connections), *next; at; at = next) {
        next = LIST_NEXT(at, all);
        at->cut_off = true;
        shutdown(sd_event_source_get_io_fd(at->input), SHUT_RD);
        for (int turn = 0; turn < DRAIN_TURNS && read_stream(at);)
            turn++;
    }
}

static void release(void *self)
{
    struct syslog *syslog = self;

    if (!syslog)
        return;
    for (struct syslog_connection *at = LIST_FIRST(&syslog->connections), *next; at; at = next) {
        next = LIST_NEXT(at, all);
        hang_up(at);
    }
    for (int i = 0; i < SOCKETS; i++)
        sd_event_source_disable_unref(syslog->inputs[i]);
    sd_event_source_disable_unref(syslog->resume);
    weir_syslog_routes_free(&syslog->routes);
    free(syslog->datagrams);
    free(syslog);
}

const struct weir_source_kind weir_syslog_source = {
    .key = "syslog",
    .shared_keys = (const char *const[]){"writers", "syslog-socket", "syslog-stream-socket", NULL},
    .counters = (const char *const[]){"received", "connections", "refused", NULL},
    .configure = configure,
    .open = open_socket,
    .start = start,
    .drain = drain,
    .release = release,
};
