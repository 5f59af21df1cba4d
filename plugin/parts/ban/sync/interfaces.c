// SPDX-License-Identifier: GPL-2.0-only
#include "parts/ban/sync/interfaces.h"

#include <fnmatch.h>
#include <string.h>

/* The loopback has this index in every namespace. */
#define LOOPBACK 1

static bool is_pattern(const char *name)
{
    return strpbrk(name, "*?[");
}

static bool want(struct weir_indexes *wanted, unsigned int index)
{
    return weir_indexes_have(wanted, index) || WEIR_PUSH(*wanted, index);
}

/* An interface that has lost its default route keeps the program, since the route may return. */
static bool add_defaults(const struct weir_bans *bans, struct weir_indexes *wanted,
                         struct weir_reason *why)
{
    const struct weir_host_network *network = &bans->network;
    bool fits = true;

    for (size_t i = 0; i < network->uplinks.count; i++)
        fits &= want(wanted, network->uplinks.items[i]);
    for (size_t i = 0; i < network->links.count; i++) {
        if (network->links.items[i].copied)
            fits &= want(wanted, network->links.items[i].index);
    }
    fits &= weir_ban_attachments(bans->folder, wanted);
    if (!wanted->count)
        weir_reason_set(why, "no-interface",
                        "no interface holds a default route; set weir.ban.interfaces");
    if (network->forwarding.bypass)
        weir_reason_set(why, "bypassed",
                        "Suricata forwards with %s, past the kernel and its bans; if they are for "
                        "this host only, set weir.ban.interfaces",
                        network->forwarding.bypass);
    return fits;
}

/* What a bridge forwards from one port to another never comes in on the bridge itself. */
static bool add_bridge_ports(const struct weir_links *links, struct weir_indexes *wanted)
{
    bool fits = true;

    for (size_t i = 0; i < wanted->count; i++) {
        const struct weir_link *bridge = weir_link_bridge(links, wanted->items[i]);

        for (size_t port = 0; bridge && port < links->count; port++) {
            if (links->items[port].master == bridge->index)
                fits &= want(wanted, links->items[port].index);
        }
    }
    return fits;
}

static bool is_left_out(const struct weir_bans *bans, const struct weir_link *link,
                        struct weir_reason *why)
{
    /* A bridge has no driver's XDP, and its ports stand for it. */
    if (bans->setup.attach == WEIR_BAN_NATIVE &&
        weir_link_bridge(&bans->network.links, link->index))
        return true;
    if (!weir_names_has(&bans->settings.mirrors, link->name) ||
        weir_names_has(&bans->setup.interfaces, link->name))
        return false;
    if (!bans->setup.interfaces.count && weir_indexes_have(&bans->network.uplinks, link->index))
        weir_reason_set(why, "mirror", "%s holds a default route, but is in weir.offload.mirror",
                        link->name);
    return true;
}

static bool add_matches(const struct weir_links *links, const char *pattern,
                        struct weir_indexes *wanted)
{
    bool fits = true;

    for (const struct weir_link *link = links->items; link < links->items + links->count; link++) {
        if (link->index != LOOPBACK && !fnmatch(pattern, link->name, 0))
            fits &= want(wanted, link->index);
    }
    return fits;
}

/* Lists only interfaces that are in the snapshot of the network. */
static int list_wanted(const struct weir_bans *bans, struct weir_indexes *wanted,
                       struct weir_reason *why, struct weir_reason *missing)
{
    const struct weir_names *names = &bans->setup.interfaces;
    bool fits = names->count || add_defaults(bans, wanted, why);
    size_t kept = 0;

    for (size_t i = 0; i < names->count; i++) {
        unsigned int ifindex = if_nametoindex(names->items[i]);

        if (ifindex)
            fits &= want(wanted, ifindex);
        else if (is_pattern(names->items[i]))
            fits &= add_matches(&bans->network.links, names->items[i], wanted);
        else
            weir_reason_set(missing, "missing-interface", "there is no interface %s",
                            names->items[i]);
    }
    if (names->count && !wanted->count && !missing->code)
        weir_reason_set(missing, "no-interface", "no interface matches weir.ban.interfaces");
    fits &= add_bridge_ports(&bans->network.links, wanted);
    for (size_t i = 0; i < wanted->count; i++) {
        const struct weir_link *link = weir_link_at(&bans->network.links, wanted->items[i]);

        if (link && !is_left_out(bans, link, why))
            wanted->items[kept++] = link->index;
    }
    wanted->count = kept;
    if (!fits)
        weir_reason_set(why, "other", "out of memory");
    return fits ? 0 : -ENOMEM;
}

int weir_bans_attach_all(struct weir_bans *bans, struct weir_error *why)
{
    struct weir_indexes all = {0};
    struct weir_reason reason = {.error = *why};
    int attached = list_wanted(bans, &all, &reason, &reason);
    size_t wanted = all.count;

    *why = reason.error;
    weir_ban_attachments(bans->folder, &all);
    for (size_t i = 0; attached >= 0 && i < all.count; i++) {
        const struct weir_link *link = weir_link_at(&bans->network.links, all.items[i]);

        if (i < wanted)
            attached += !weir_ban_attach(&bans->maps, bans->folder, link, bans->setup.attach, why);
        else
            weir_ban_detach(bans->folder, all.items[i], why);
    }
    free(all.items);
    return attached;
}

bool weir_bans_are_idle(const struct weir_bans *bans)
{
    return bans->settings.dry_run && !weir_store_state(bans->store)->count &&
           access(bans->folder, F_OK) < 0;
}

bool weir_bans_are_preempted(const struct weir_bans *bans)
{
    struct weir_indexes all = {0};
    bool any = false;

    if (bans->maps.control)
        weir_ban_attachments(bans->folder, &all);
    for (size_t i = 0; !any && i < all.count; i++)
        any = weir_ban_is_preempted(&bans->maps, bans->folder, all.items[i]);
    free(all.items);
    return any;
}

static void add_line(json_t *status, const char *name, const char *text)
{
    char line[IF_NAMESIZE + sizeof(struct weir_error) + 64];

    snprintf(line, sizeof(line), "%-9s %s", name, text);
    json_array_append_new(json_object_get(status, "summary"), weir_json_text(line));
}

static void describe(json_t *status, const char *name, const char *hook, const char *code,
                     const char *reason)
{
    json_t *port = json_pack("{s:o, s:s}", "name", weir_json_text(name), "attach", hook);

    if (*reason)
        weir_reason_put(port, code, reason);
    json_array_append_new(json_object_get(status, "interfaces"), port);
    add_line(status, name, hook);
}

int weir_bans_describe_interfaces(const struct weir_bans *bans, json_t *status,
                                  struct weir_reason *leak, struct weir_reason *missing)
{
    const struct weir_names *names = &bans->setup.interfaces;
    const char *unreadable = bans->network.forwarding.unreadable.text;
    struct weir_indexes wanted = {0};
    struct weir_error why;
    int blocking = 0;

    list_wanted(bans, &wanted, leak, missing);
    for (size_t i = 0; i < wanted.count; i++) {
        const struct weir_link *link = weir_link_at(&bans->network.links, wanted.items[i]);
        const char *hook;
        bool blocks = weir_ban_attached(&bans->maps, bans->folder, link, &hook, &why) == 0;

        blocking += blocks;
        if (!blocks)
            *leak = (struct weir_reason){"not-attached", why};
        describe(status, link->name, hook, "not-attached", blocks ? "" : why.text);
    }
    free(wanted.items);
    for (size_t i = 0; i < names->count; i++) {
        if (!is_pattern(names->items[i]) && !if_nametoindex(names->items[i]))
            describe(status, names->items[i], "none", "missing-interface",
                     "there is no such interface");
    }
    if (*unreadable) {
        (void)weir_fail(&why, EINVAL, "whether Suricata forwards packets: %s", unreadable);
        add_line(status, "unknown", why.text);
    }
    return blocking;
}
