// SPDX-License-Identifier: GPL-2.0-only
#include "suricata/link/feed.h"

#include "core/feed_format.h"
#include "core/log.h"

#include <arpa/inet.h>
#include <fcntl.h>
#include <stdio.h>

#define PIPE_BYTES (1 << 20)
#define KEPT 65536U
#define BATCH 256U

static struct {
    int reader, writer;
    unsigned int subscribers;
    uint64_t sent, lost;
    struct weir_feed_alert *kept;
    uint64_t count; /* of all alerts collected */
    bool warned;
} feed = {.reader = -1, .writer = -1};

int weir_feed_open(struct weir_error *error)
{
    int ends[2];

    feed.kept = calloc(KEPT, sizeof(*feed.kept));
    if (!feed.kept || pipe2(ends, O_CLOEXEC | O_NONBLOCK) < 0)
        return weir_fail_errno(error, "cannot make a queue for alerts");
    fcntl(ends[0], F_SETPIPE_SZ, PIPE_BYTES);
    feed.writer = ends[1];
    return feed.reader = ends[0];
}

bool weir_feed_is_read(void)
{
    return __atomic_load_n(&feed.subscribers, __ATOMIC_RELAXED);
}

static void lose(uint64_t count)
{
    __atomic_add_fetch(&feed.lost, count, __ATOMIC_RELAXED);
}

void weir_feed_put(const struct weir_feed_alert *alert)
{
    /* A write this small is whole or fails. */
    if (write(feed.writer, alert, sizeof(*alert)) < 0)
        lose(1);
}

void weir_feed_count(uint64_t *sent, uint64_t *lost)
{
    *sent = __atomic_load_n(&feed.sent, __ATOMIC_RELAXED);
    *lost = __atomic_load_n(&feed.lost, __ATOMIC_RELAXED);
}

bool weir_feed_collect(void)
{
    size_t at = feed.count % KEPT;
    ssize_t size =
        read(feed.reader, feed.kept + at, WEIR_MIN(KEPT - at, BATCH) * sizeof(*feed.kept));

    if (size <= 0)
        return false;
    feed.count += size / sizeof(*feed.kept);
    if (!feed.warned && __atomic_load_n(&feed.lost, __ATOMIC_RELAXED)) {
        feed.warned = true;
        weir_log(WEIR_LOG_WARNING, "the jails cannot keep up with the alerts; "
                                   "stats.weir.suricata.alerts_lost counts those that they miss");
    }
    return true;
}

uint64_t weir_feed_join(void)
{
    __atomic_add_fetch(&feed.subscribers, 1, __ATOMIC_RELAXED);
    return feed.count;
}

void weir_feed_leave(uint64_t place)
{
    __atomic_sub_fetch(&feed.subscribers, 1, __ATOMIC_RELAXED);
    lose(feed.count - place);
}

static const char *truth(bool value)
{
    return value ? "true" : "false";
}

static void format_end(char *text, size_t room, int family, const struct weir_feed_end *end)
{
    char address[INET6_ADDRSTRLEN];

    snprintf(text, room, "{\"ip\":\"%s\",\"home\":%s,\"target\":%s}",
             inet_ntop(family, end->address, address, sizeof(address)), truth(end->home),
             truth(end->target));
}

/* The rule's object gives the last members, and the closing brace. */
static size_t format_alert(char text[WEIR_FEED_MESSAGE_MAX], const struct weir_feed_alert *alert)
{
    char ends[2][128];

    format_end(ends[0], sizeof(ends[0]), alert->family, &alert->source);
    format_end(ends[1], sizeof(ends[1]), alert->family, &alert->destination);
    return snprintf(text, WEIR_FEED_MESSAGE_MAX,
                    "{\"sid\":%u,\"severity\":%d,\"action\":\"%s\",\"handshake\":%s,\"tunnel\":%s,"
                    "\"client\":%d,\"ends\":[%s,%s],%s",
                    alert->sid, alert->severity, alert->action, truth(alert->handshake),
                    truth(alert->tunnel), alert->to_client, ends[0], ends[1], alert->rule + 1);
}

bool weir_feed_send(int fd, uint64_t *place)
{
    char text[WEIR_FEED_MESSAGE_MAX];

    if (feed.count - *place > KEPT) {
        lose(feed.count - *place - KEPT);
        *place = feed.count - KEPT;
    }
    for (; *place < feed.count; ++*place) {
        size_t size = format_alert(text, &feed.kept[*place % KEPT]);

        if (send(fd, text, size, MSG_DONTWAIT | MSG_NOSIGNAL) < 0)
            return true;
        __atomic_add_fetch(&feed.sent, 1, __ATOMIC_RELAXED);
    }
    return false;
}
