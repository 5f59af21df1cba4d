// SPDX-License-Identifier: GPL-2.0-only
#include "parts/ban/forwarding.h"

#include "core/settings.h"

#include <string.h>

static const char *value_of(const struct weir_node *port, const char *name)
{
    const struct weir_node *node = weir_node_get(port, name);

    return node ? node->value : NULL;
}

static const struct weir_node *find_defaults(const struct weir_node *section)
{
    for (size_t i = 0; i < weir_node_count(section); i++) {
        const char *name = value_of(weir_node_item(section, i), "interface");

        if (name && !strcmp(name, "default"))
            return weir_node_item(section, i);
    }
    return NULL;
}

static bool copies(const struct weir_node *port, const struct weir_node *defaults)
{
    const char *mode = value_of(port, "copy-mode");

    mode = mode ? mode : value_of(defaults, "copy-mode");
    return mode && (!strcmp(mode, "ips") || !strcmp(mode, "tap")) &&
           (value_of(port, "copy-iface") || value_of(defaults, "copy-iface"));
}

static int read_method(const char *file, const char *method, struct weir_links *links,
                       struct weir_forwarding *forwarding)
{
    struct weir_node *section;
    int result = weir_tree_read_section(file, method, &section, &forwarding->unreadable);
    const struct weir_node *defaults = find_defaults(section);

    for (size_t i = 0; i < weir_node_count(section); i++) {
        const struct weir_node *port = weir_node_item(section, i);
        const char *name = value_of(port, "interface");

        if (!name || port == defaults || !copies(port, defaults))
            continue;

        struct weir_link *link = weir_link_at(links, if_nametoindex(name));

        if (strcmp(method, "af-packet") != 0)
            forwarding->bypass = method;
        else if (link)
            link->copied = true;
    }
    weir_node_free(section);
    return result;
}

void weir_forwarding_read(const char *file, struct weir_links *links,
                          struct weir_forwarding *forwarding)
{
    const char *const files[] = {WEIR_SURICATA_YAML, strcmp(file, WEIR_SURICATA_YAML) ? file : ""};
    struct stat info;

    *forwarding = (struct weir_forwarding){0};
    for (size_t i = 0; i < WEIR_COUNT(files); i++) {
        /* A pipe cannot be read a second time. */
        if (stat(files[i], &info) == 0 && S_ISREG(info.st_mode) &&
            read_method(files[i], "af-packet", links, forwarding) == 0)
            read_method(files[i], "netmap", links, forwarding);
    }
}
