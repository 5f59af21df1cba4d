// SPDX-License-Identifier: GPL-2.0-only
/* Reads syslog messages from the datagram socket and from connections to the stream socket. */
#include "parts/jail/sources/syslog.h"
#include "libweirlog/channel.h"
#include "sources/readers.h"
#include "sources/syslog_format.h"
#include "sources/timer.h"

#include <ctype.h>
#include <string.h>
#include <sys/queue.h>
#include <time.h>

#define DATAGRAMS_AT_ONCE 32
#define STREAM_BUFFER (2 * WEIR_SYSLOG_MAX)
#define MAX_CONNECTIONS 1024
#define DRAIN_TURNS 64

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
    const struct weir_syslog_settings *settings;
    struct weir_batch *batches[WEIR_MAX_JAILS]; /* one for each route */
    uint64_t *counters;
    sd_event_source *inputs[WEIR_SYSLOG_SOCKETS], *resume;
    LIST_HEAD(, syslog_connection) connections;
    char (*datagrams)[WEIR_SYSLOG_MAX];
};

static bool wants(const struct weir_syslog_route *route, struct weir_text program)
{
    for (size_t i = 0; program.length > 0 && i < weir_node_count(route->programs); i++) {
        const char *name = weir_node_item(route->programs, i)->value;

        if (strlen(name) == program.length && !memcmp(name, program.start, program.length))
            return true;
    }
    return !route->programs;
}

/* For a message that is too long, the text is its beginning. */
static void route(struct syslog *syslog, struct weir_text text, bool too_long)
{
    struct weir_log_entry entry = weir_syslog_parse(text);
    const struct weir_syslog_route *routes = syslog->settings->routes;

    syslog->counters[RECEIVED]++;
    entry.time = time(NULL);
    for (size_t i = 0; i < syslog->settings->route_count; i++) {
        if (!wants(&routes[i], entry.program))
            continue;
        if (too_long)
            weir_batch_add_refused(syslog->batches[i]);
        else if (routes[i].prefix)
            weir_batch_add_entry(syslog->batches[i], &entry);
        else
            weir_batch_add(syslog->batches[i], entry.message);
    }
}

static void deliver(struct syslog *syslog)
{
    for (size_t i = 0; i < syslog->settings->route_count; i++)
        weir_batch_deliver(syslog->batches[i]);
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
    deliver(syslog);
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
    deliver(connection->syslog);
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
    sd_event *loop = sd_event_source_get_event(syslog->inputs[WEIR_SYSLOG_STREAM]);
    struct syslog_connection *connection;
    struct ucred peer;

    if (syslog->counters[CONNECTIONS] == MAX_CONNECTIONS ||
        !weirlog_channel_admits(fd, 0, syslog->settings->writers, &peer))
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

    return sd_event_source_set_enabled(syslog->inputs[WEIR_SYSLOG_STREAM], SD_EVENT_ON);
}

static int start(void *self, const void *settings, struct weir_source *source, sd_event *loop,
                 struct weir_error *error)
{
    static const sd_event_io_handler_t handlers[WEIR_SYSLOG_SOCKETS] = {on_datagrams, on_connect};
    struct syslog *syslog = self;

    syslog->settings = settings;
    syslog->counters = weir_source_counters(source);
    syslog->counters[CONNECTIONS] = 0;
    syslog->datagrams = malloc(DATAGRAMS_AT_ONCE * sizeof(*syslog->datagrams));
    for (size_t i = 0; i < syslog->settings->route_count; i++) {
        if (!(syslog->batches[i] = weir_batch_new(source, &syslog->settings->routes[i].jails)))
            return weir_fail(error, ENOMEM, "out of memory");
    }
    if (!syslog->datagrams || weir_timer_add(loop, &syslog->resume, 0, on_resume, syslog) < 0)
        return weir_fail(error, ENOMEM, "out of memory");
    for (int i = 0; i < WEIR_SYSLOG_SOCKETS; i++) {
        WEIR_CLOSE int fd = weir_source_open_one(source, i, error);

        if (fd < 0)
            return fd;
        if (sd_event_add_io(loop, &syslog->inputs[i], fd, EPOLLIN, handlers[i], syslog) < 0)
            return weir_fail(error, ENOMEM, "cannot watch %s",
                             syslog->settings->addresses[i].sun_path);
        sd_event_source_set_io_fd_own(syslog->inputs[i], true);
        weir_take_fd(&fd);
    }
    return 0;
}

/* After a shutdown a writer gets an error and can send again, where a close would lose it. */
static void drain(void *self)
{
    struct syslog *syslog = self;

    on_datagrams(NULL, sd_event_source_get_io_fd(syslog->inputs[WEIR_SYSLOG_DATAGRAMS]), 0, syslog);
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

    for (struct syslog_connection *at = LIST_FIRST(&syslog->connections), *next; at; at = next) {
        next = LIST_NEXT(at, all);
        hang_up(at);
    }
    for (int i = 0; i < WEIR_SYSLOG_SOCKETS; i++)
        sd_event_source_disable_unref(syslog->inputs[i]);
    sd_event_source_disable_unref(syslog->resume);
    for (size_t i = 0; i < syslog->settings->route_count; i++)
        weir_batch_free(syslog->batches[i]);
    free(syslog->datagrams);
}

const struct weir_source_reader weir_syslog_reader = {
    .kind = &weir_syslog_source,
    .size = sizeof(struct syslog),
    .start = start,
    .drain = drain,
    .release = release,
};
