// SPDX-License-Identifier: GPL-2.0-only
#include "suricata/link/peers.h"

#include "core/events.h"
#include "core/feed_format.h"
#include "core/log.h"
#include "core/rundir.h"
#include "suricata/link/feed.h"

#include <string.h>
#include <sys/socket.h>

/* From one peer, before the others get their turn. */
#define TURN 64

enum role {
    SENDER,
    READER,
    ROLES
};

struct peer {
    int fd;
    enum role role;
    bool subscribed, behind;
    uint64_t place;
};

static const struct weir_link_engine *suricata;
static int listeners[ROLES] = {-1, -1};
static struct peer peers[WEIR_PEERS_MAX];
static size_t peer_count;
static uint64_t written, refused;

int weir_peers_listen(const struct weir_link_engine *engine, const char *run_dir, bool for_events,
                      struct weir_error *error)
{
    static const char *const suffixes[] = {
        [SENDER] = WEIR_EVENTS_SUFFIX, [READER] = WEIR_FEED_SUFFIX};

    suricata = engine;
    for (int role = for_events ? SENDER : READER; role < ROLES; role++) {
        listeners[role] =
            weir_rundir_listen(run_dir, "suricata", suffixes[role], SOCK_SEQPACKET, error);
        if (listeners[role] < 0)
            return listeners[role];
    }
    return 0;
}

static bool take_event(const char *message, size_t size)
{
    json_auto_t *object = json_loadb(message + 1, size - 1, JSON_ALLOW_NUL, NULL);

    if (!json_is_object(object))
        return false;
    if (*message == WEIR_EVENT_COUNTERS) {
        suricata->update_counters(object);
        return true;
    }
    if (*message != WEIR_EVENT_RECORD || !suricata->write_record(object))
        return false;
    __atomic_add_fetch(&written, 1, __ATOMIC_RELAXED);
    return true;
}

static void take_message(struct peer *peer, const char *message, size_t size)
{
    if (peer->role == READER) {
        if (!peer->subscribed && *message == WEIR_FEED_SUBSCRIBE) {
            peer->subscribed = true;
            peer->place = weir_feed_join();
        } else if (*message == WEIR_FEED_ASK_CLASSES) {
            suricata->send_classes(peer->fd);
        }
    } else if (size > WEIR_EVENT_SIZE_MAX || !take_event(message, size)) {
        if (__atomic_add_fetch(&refused, 1, __ATOMIC_RELAXED) == 1)
            weir_log(WEIR_LOG_WARNING,
                     "cannot write an event to EVE (stats.weir.suricata.events_refused counts "
                     "them): %.*s",
                     (int)WEIR_MIN(size, (size_t)WEIR_EVENT_SIZE_MAX), message);
    }
}

/* False once the peer has gone. */
static bool receive(struct peer *peer, size_t most)
{
    static char message[WEIR_EVENT_SIZE_MAX];

    for (size_t i = 0; i < most; i++) {
        ssize_t size = recv(peer->fd, message, sizeof(message), MSG_TRUNC);

        if (size <= 0)
            return size < 0 && errno == EAGAIN;
        take_message(peer, message, size);
    }
    return true;
}

static void remove_peer(struct peer *peer)
{
    if (peer->subscribed)
        weir_feed_leave(peer->place);
    close(peer->fd);
    *peer = peers[--peer_count];
}

static struct peer accept_peer(enum role role)
{
    return (struct peer){.fd = accept4(listeners[role], NULL, NULL, SOCK_CLOEXEC | SOCK_NONBLOCK),
                         .role = role};
}

size_t weir_peers_watch(struct pollfd fds[WEIR_PEERS_FDS])
{
    /* While the table is full, others wait in the listener's queue. */
    for (int role = 0; role < ROLES; role++)
        fds[role] = (struct pollfd){.fd = peer_count < WEIR_PEERS_MAX ? listeners[role] : -1,
                                    .events = POLLIN};
    for (size_t i = 0; i < peer_count; i++)
        fds[ROLES + i] =
            (struct pollfd){.fd = peers[i].fd, .events = POLLIN | (peers[i].behind ? POLLOUT : 0)};
    return ROLES + peer_count;
}

void weir_peers_serve(const struct pollfd fds[WEIR_PEERS_FDS])
{
    for (size_t i = peer_count; i--;) {
        struct peer *peer = &peers[i];

        if (fds[ROLES + i].revents && !receive(peer, TURN))
            remove_peer(peer);
        else if (peer->subscribed)
            peer->behind = weir_feed_send(peer->fd, &peer->place);
    }
    for (int role = 0; role < ROLES; role++) {
        if (!fds[role].revents || peer_count == WEIR_PEERS_MAX)
            continue;
        peers[peer_count] = accept_peer(role);
        peer_count += peers[peer_count].fd >= 0;
    }
}

static void drain(struct peer *peer)
{
    shutdown(peer->fd, SHUT_RD);
    receive(peer, SIZE_MAX);
}

static void end_role(enum role role)
{
    if (listeners[role] < 0)
        return;
    shutdown(listeners[role], SHUT_RD);
    for (size_t i = peer_count; i--;) {
        if (peers[i].role != role)
            continue;
        drain(&peers[i]);
        remove_peer(&peers[i]);
    }
    for (struct peer late; role == SENDER && (late = accept_peer(role)).fd >= 0; close(late.fd))
        drain(&late);
    weir_rundir_close(weir_take_fd(&listeners[role]));
}

void weir_peers_check_output(void)
{
    if (listeners[SENDER] >= 0 && !suricata->has_output())
        end_role(SENDER);
}

void weir_peers_end(void)
{
    end_role(SENDER);
    end_role(READER);
}

void weir_peers_count(void)
{
    uint64_t sent, lost, records = __atomic_load_n(&written, __ATOMIC_RELAXED),
                         bad = __atomic_load_n(&refused, __ATOMIC_RELAXED);

    weir_feed_count(&sent, &lost);
    if (!(records | bad | sent | lost))
        return;

    json_auto_t *counters =
        json_pack("{s:{s:I, s:I, s:I, s:I}}", "suricata", "records_written", (json_int_t)records,
                  "events_refused", (json_int_t)bad, "alerts_sent", (json_int_t)sent, "alerts_lost",
                  (json_int_t)lost);

    suricata->update_counters(counters);
}
