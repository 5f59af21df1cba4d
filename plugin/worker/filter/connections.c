// SPDX-License-Identifier: GPL-2.0-only
#include "worker/filter/connections.h"

#include <sys/random.h>

#include "worker/filter/bytes.h"

/* Few enough that a flood pushes a connection out before its process id is used again. */
#define CONNECTIONS 1024
#define BUCKETS (4 * CONNECTIONS)
#define LIFETIME 300

/* The roles up to the user are remembered. */
#define KEPT_ROLES (WEIR_ROLE_USER + 1)
#define ADDRESS_ROLES (1U << WEIR_ROLE_IP4 | 1U << WEIR_ROLE_IP6 | 1U << WEIR_ROLE_CIDR)

static const struct {
    uint16_t offset;
    uint8_t size;
} places[KEPT_ROLES] = {
    [WEIR_ROLE_IP4] = {0, 16},   [WEIR_ROLE_USER] = {16, 64},  [WEIR_ROLE_IP6] = {80, 48},
    [WEIR_ROLE_CIDR] = {128, 8}, [WEIR_ROLE_DNS] = {136, 255}, [WEIR_ROLE_ID] = {391, 255},
};

struct connection {
    uint64_t key;
    int64_t expires; /* 0 if it is in no bucket */
    uint64_t user;   /* the hash of the first */
    uint16_t next;   /* in its bucket; connections count from 1 */
    bool has_user, many_users;
    bool pending; /* a failure waits for a line that names the offender */
    uint8_t kept; /* a bit for each role */
    uint8_t lengths[KEPT_ROLES];
    char texts[391 + 255];
};

struct weir_connections {
    uint64_t seed;
    uint16_t newest;
    uint16_t buckets[BUCKETS];
    struct connection items[1 + CONNECTIONS];
};

struct weir_connections *weir_connections_new(void)
{
    struct weir_connections *connections = calloc(1, sizeof(*connections));

    if (connections && getrandom(&connections->seed, sizeof(uint64_t), GRND_NONBLOCK) < 0)
        connections->seed = (uintptr_t)connections;
    return connections;
}

static void forget(struct weir_connections *connections, struct connection *connection)
{
    uint16_t *link = &connections->buckets[connection->key % BUCKETS];

    while (&connections->items[*link] != connection)
        link = &connections->items[*link].next;
    *link = connection->next;
    connection->expires = 0;
}

static struct connection *find(struct weir_connections *connections, uint64_t key, int64_t now)
{
    for (uint16_t i = connections->buckets[key % BUCKETS]; i; i = connections->items[i].next) {
        struct connection *connection = &connections->items[i];

        if (connection->key != key)
            continue;
        if (connection->expires > now)
            return connection;
        forget(connections, connection);
        break;
    }
    return NULL;
}

static struct connection *add(struct weir_connections *connections, uint64_t key, int64_t now)
{
    uint16_t *bucket = &connections->buckets[key % BUCKETS];
    struct connection *connection;

    connections->newest = connections->newest % CONNECTIONS + 1;
    connection = &connections->items[connections->newest];
    if (connection->expires)
        forget(connections, connection);
    memset(connection, 0, offsetof(struct connection, texts));
    connection->key = key;
    connection->expires = WEIR_MAX(now, 0) + LIFETIME;
    connection->next = *bucket;
    *bucket = connections->newest;
    return connection;
}

static void note_user(struct connection *connection, uint64_t user)
{
    connection->many_users |= connection->has_user && connection->user != user;
    connection->has_user = true;
    connection->user = user;
}

static void exchange(struct connection *connection, struct weir_captures *captures)
{
    /* Ids are used again, and an earlier client's IPv4 address would outrank this line's IPv6. */
    if (captures->of[WEIR_ROLE_IP4].start || captures->of[WEIR_ROLE_IP6].start)
        connection->kept &= ~ADDRESS_ROLES;
    for (enum weir_role role = 0; role < KEPT_ROLES; role++) {
        struct weir_filter_text *text = &captures->of[role];
        char *place = connection->texts + places[role].offset;

        if (text->start) {
            connection->kept |= 1U << role;
            connection->lengths[role] = WEIR_MIN(text->length, places[role].size);
            /* GCC would turn memcpy into a string instruction that is slow to start. */
            memmove(place, text->start, connection->lengths[role]);
        } else if (connection->kept >> role & 1) {
            *text = (struct weir_filter_text){place, connection->lengths[role]};
        }
    }
}

bool weir_connections_merge(struct weir_connections *connections, struct weir_captures *captures,
                            int64_t now)
{
    const struct weir_filter_text *of = captures->of;
    uint64_t key = weir_hash_text(connections->seed, of[WEIR_ROLE_CONNECTION]);
    struct connection *connection = find(connections, key, now);
    bool gained = of[WEIR_ROLE_GAINED].length, ends = of[WEIR_ROLE_FORGET].length;
    bool failed = !gained && !of[WEIR_ROLE_NOFAIL].length;

    if (!connection && ends)
        return failed && weir_captures_name_offender(captures);
    if (!connection)
        connection = add(connections, key, now);
    if (of[WEIR_ROLE_USER].length)
        note_user(connection, weir_hash_text(connections->seed, of[WEIR_ROLE_USER]));
    exchange(connection, captures);

    /* Success as one user does not excuse having tried others. */
    failed |= (connection->pending && !gained) || connection->many_users;
    connection->pending = failed && !weir_captures_name_offender(captures);
    if (ends)
        forget(connections, connection);
    return failed && !connection->pending;
}
