// SPDX-License-Identifier: GPL-2.0-only
/* Redis's replies, from hiredis through the registry to the bans. */
#include "stand_ins.h"

#include "parts/fleet/replica.h"

#include <sys/socket.h>

#define MAX_PACKETS 24

static int link_fd;

/* Both connections are one socket, so the input has the replies in the order of their use. */
int __wrap_weir_redis_open(struct weir_redis *redis, const struct weir_fleet_settings *settings,
                           int stop_fd, struct weir_error *error)
{
    *redis = (struct weir_redis){BIO_new_socket(link_fd, BIO_NOCLOSE), weir_redis_reader(), -1};
    return 0;
}

static struct weir_prefix address_of(const char *text)
{
    struct weir_prefix prefix;

    CHECK(weir_prefix_parse(text, strlen(text), &prefix));
    return prefix;
}

struct weir_prefix __wrap_weir_redis_address(const struct weir_redis *redis)
{
    return address_of("203.0.113.9");
}

const struct weir_prefix_set *__wrap_weir_bans_allowed(const struct weir_bans *bans)
{
    static const struct weir_prefix_set none;

    return &none;
}

const struct weir_prefix *__wrap_weir_bans_exemption(struct weir_bans *bans,
                                                     const struct weir_prefix *prefix)
{
    const struct weir_prefix own = address_of("198.51.100.1");

    return weir_prefix_covers(&own, prefix) ? prefix : NULL;
}

int __wrap_weir_fleet_note_changes(struct weir_fleet *fleet, struct weir_error *error)
{
    return 0;
}

/* Lines get their "\r", and "=TEXT" stands for a string with its length. */
static void send_reply(int fd, struct input lines)
{
    WEIR_FREE char *packet = NULL;
    size_t size;
    FILE *out = open_memstream(&packet, &size);

    CHECK(out);
    while (lines.size) {
        struct input line = take_until(&lines, "\n");

        if (line.size && *line.at == '=') {
            take_bytes(&line, 1);
            fprintf(out, "$%zu\r\n", line.size);
        }
        fwrite(line.at, 1, line.size, out);
        fputs("\r\n", out);
    }
    CHECK(!fclose(out) && send(fd, packet, size, MSG_DONTWAIT) >= 0);
}

/* The node has one ban of its own to publish. */
static void open_fleet(struct weir_fleet *fleet)
{
    static struct weir_registry *registry;
    static struct weir_node *section;
    struct weir_fleet_record own = {
        {address_of("192.0.2.9"), "sshd", "", "", "", "", 1, WEIR_FOREVER},
        .rank = 2,
        .keep = WEIR_FOREVER,
        .mine = true};
    struct weir_error error;

    if (!registry) {
        section = tree_of("{redis: hub, publish: sshd, follow: [sshd, full], max-bans: 3}");
        CHECK(!weir_registry_open(SCRATCH, &registry, &error));
    }
    *fleet = (struct weir_fleet){.registry = registry};
    CHECK(weir_fleet_settings_read(section, &fleet->settings, &error) > 0);
    put_ban(&own.ban);
    own.ban.origin = fleet->settings.node;
    CHECK(!weir_registry_put(registry, &own, WEIR_UNSENT, &error));
    CHECK(!weir_registry_finish(registry, 0, &error));
}

/* A few bytes cannot take up gigabytes. */
static void check_room(const redisReader *reader)
{
    CHECK(!reader || weir_reply_count(reader->reply) <= 1 << 20);
}

/* As the fleet's thread does, until the replies run out. */
static void follow(struct weir_fleet *fleet)
{
    struct weir_replica replica;

    weir_replica_init(&replica, fleet);
    for (int joins = 0; joins < 2; joins++) {
        struct weir_error error = {""};
        int result = weir_replica_join(&replica, &error);

        while (result >= 0 && (result = weir_replica_publish(&replica, &error)) >= 0 &&
               (result = weir_replica_receive(&replica, &error)) >= 0)
            result = weir_replica_heartbeat(&replica, &error);
        CHECK(*error.text || result == -EREMOTEIO);
        check_room(replica.commands.reader);
        check_room(replica.reader.reader);
        weir_replica_leave(&replica);
    }
}

static void check_limits(const struct weir_ban *ban)
{
    const struct weir_prefix redis = __wrap_weir_redis_address(NULL);

    CHECK(!strcmp(ban->jail, "sshd") && !__wrap_weir_bans_exemption(NULL, &ban->prefix));
    CHECK(!weir_prefix_covers(&ban->prefix, &redis));
    CHECK(ban->prefix.length >= (weir_prefix_is_ipv4(&ban->prefix) ? WEIR_IPV4_AT + 24 : 48));
}

/* The bans from other nodes are just the registry's live records, and are within the limits. */
static void check_and_clear(struct weir_fleet *fleet)
{
    const struct weir_ban first = {.jail = "", .origin = ""};
    struct weir_error error;
    WEIR_RECORDS(records);
    uint32_t taken = 0;

    CHECK(weir_registry_page(fleet->registry, &first, &records, &error) >= 0);
    for (size_t i = 0; i < records.count; i++) {
        const struct weir_ban *ban = &records.items[i].ban;

        if (!records.items[i].mine && weir_record_is_live(&records.items[i], NOW * 1000LL)) {
            check_limits(ban);
            CHECK(remove_bans(&(struct weir_ban_filter){&ban->prefix, ban->jail, ban->origin}));
            CHECK(++taken <= fleet->settings.max_bans);
        }
        CHECK(!weir_registry_delete(fleet->registry, ban, &error));
    }
    remove_bans(&(struct weir_ban_filter){.origin = ""});
    CHECK(!store.count && !weir_registry_finish(fleet->registry, 0, &error));
}

/* What each read gets, with an empty line between them. Then the link ends, so nothing waits. */
TARGET(redis)
{
    struct weir_fleet fleet;
    int pair[2];

    CHECK(!socketpair(AF_UNIX, SOCK_SEQPACKET, 0, pair));
    for (int i = 0; i < MAX_PACKETS && input.size; i++)
        send_reply(pair[1], take_until(&input, "\n\n"));
    CHECK(!shutdown(pair[1], SHUT_WR));
    link_fd = pair[0];
    open_fleet(&fleet);
    follow(&fleet);
    check_and_clear(&fleet);
    close(pair[0]);
    close(pair[1]);
}
