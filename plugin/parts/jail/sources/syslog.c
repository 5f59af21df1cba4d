// SPDX-License-Identifier: GPL-2.0-only
#include "sources/syslog_routes.h"

#include "core/text.h"
#include "core/tree.h"
#include "sources/syslog_format.h"

#include <string.h>
#include <time.h>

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

int weir_syslog_routes_add(struct weir_syslog_routes *routes, const struct weir_subscriber *jail,
                           struct weir_error *error)
{
    struct weir_syslog_route route = {.prefix = true};
    int result = read_route(&route, jail->value, error);
    size_t index = 0;

    if (result < 0)
        return result;
    while (index < routes->count && !is_same(&routes->items[index], &route))
        index++;
    if (index == routes->count && !WEIR_PUSH(*routes, route))
        return weir_fail(error, ENOMEM, "out of memory");
    weir_jail_set_add(&routes->items[index].jails, jail->jail);
    return 0;
}

int weir_syslog_routes_start(struct weir_syslog_routes *routes, struct weir_source *source)
{
    for (size_t i = 0; i < routes->count; i++) {
        routes->items[i].batch = weir_batch_new(source, &routes->items[i].jails);
        if (!routes->items[i].batch)
            return -ENOMEM;
    }
    return 0;
}

static bool wants(const struct weir_syslog_route *route, struct weir_text program)
{
    for (size_t i = 0; program.length > 0 && i < weir_node_count(route->programs); i++) {
        const char *name = weir_node_item(route->programs, i)->value;

        if (strlen(name) == program.length && !memcmp(name, program.start, program.length))
            return true;
    }
    return !route->programs;
}

void weir_syslog_route(struct weir_syslog_routes *routes, struct weir_text text, bool too_long)
{
    struct weir_log_entry entry = weir_syslog_parse(text);

    entry.time = time(NULL);
    for (size_t i = 0; i < routes->count; i++) {
        const struct weir_syslog_route *route = &routes->items[i];

        if (!wants(route, entry.program))
            continue;
        if (too_long)
            weir_batch_add_refused(route->batch);
        else if (route->prefix)
            weir_batch_add_entry(route->batch, &entry);
        else
            weir_batch_add(route->batch, entry.message);
    }
}

void weir_syslog_routes_deliver(struct weir_syslog_routes *routes)
{
    for (size_t i = 0; i < routes->count; i++)
        weir_batch_deliver(routes->items[i].batch);
}

void weir_syslog_routes_free(struct weir_syslog_routes *routes)
{
    for (size_t i = 0; i < routes->count; i++)
        weir_batch_free(routes->items[i].batch);
    free(routes->items);
}
