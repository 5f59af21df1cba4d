// SPDX-License-Identifier: GPL-2.0-only
#include "parts/jail/sources/syslog.h"

#include "core/rundir.h"
#include "core/text.h"
#include "parts/jail/sources/listener.h"
#include "parts/jail/sources/log_settings.h"

#include <string.h>

static int read_route(struct weir_syslog_route *route, const struct weir_node *node,
                      struct weir_error *error)
{
    static const struct weir_field fields[] = {
        {"programs", weir_field_texts, offsetof(struct weir_syslog_route, programs), 0, 0},
        {"prefix", weir_field_bool, offsetof(struct weir_syslog_route, prefix), 0, 0},
    };
    bool all;

    if (node->kind == WEIR_NODE_MAP)
        return weir_node_read(node, fields, WEIR_COUNT(fields), route, error);
    if (node->value && weir_parse_bool(node->value, &all))
        return 0;
    return weir_field_texts(node, NULL, (void *)&route->programs, error);
}

static bool is_same(const struct weir_syslog_route *one, const struct weir_syslog_route *other)
{
    size_t count = weir_node_count(one->programs);

    if (one->prefix != other->prefix || !one->programs != !other->programs ||
        count != weir_node_count(other->programs))
        return false;
    for (size_t i = 0; i < count; i++) {
        if (strcmp(weir_node_item(one->programs, i)->value,
                   weir_node_item(other->programs, i)->value) != 0)
            return false;
    }
    return true;
}

static int add_route(struct weir_syslog_settings *syslog, const struct weir_subscriber *jail,
                     struct weir_error *error)
{
    struct weir_syslog_route route = {.prefix = true};
    int result = read_route(&route, jail->value, error);
    size_t index = 0;

    if (result < 0)
        return result;
    while (index < syslog->route_count && !is_same(&syslog->routes[index], &route))
        index++;
    if (index == syslog->route_count)
        syslog->routes[syslog->route_count++] = route;
    weir_jail_set_add(&syslog->routes[index].jails, jail->jail);
    return 0;
}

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

static int configure(void *self, const struct weir_source_setup *setup, struct weir_error *error)
{
    struct weir_syslog_settings *syslog = self;

    for (size_t i = 0; i < setup->count; i++) {
        if (add_route(syslog, &setup->subscribers[i], error) < 0)
            return -EINVAL;
    }
    if (place(&syslog->addresses[WEIR_SYSLOG_DATAGRAMS], setup, "syslog-socket", "syslog.sock",
              error) < 0 ||
        place(&syslog->addresses[WEIR_SYSLOG_STREAM], setup, "syslog-stream-socket",
              "syslog-stream.sock", error) < 0)
        return -EINVAL;
    return weir_shared_group(weir_node_get(setup->shared, "writers"), &syslog->writers, error);
}

static int open_socket(void *self, uint64_t request, struct weir_fd_reply *reply,
                       struct weir_error *error)
{
    const struct weir_syslog_settings *syslog = self;
    bool stream = request == WEIR_SYSLOG_STREAM;

    return weir_fd_reply_add_listener(
        reply, &syslog->addresses[stream ? WEIR_SYSLOG_STREAM : WEIR_SYSLOG_DATAGRAMS],
        stream ? SOCK_STREAM : SOCK_DGRAM, syslog->writers, error);
}

const struct weir_source_kind weir_syslog_source = {
    .key = "syslog",
    .shared_keys = (const char *const[]){"writers", "syslog-socket", "syslog-stream-socket", NULL},
    .counters = (const char *const[]){"received", "connections", "refused", NULL},
    .size = sizeof(struct weir_syslog_settings),
    .configure = configure,
    .open = open_socket,
};
