// SPDX-License-Identifier: GPL-2.0-only
#include "parts/ban/settings.h"

#include "core/text.h"
#include "parts/ban/ban.h"

#include <string.h>

#define CAPACITY_DEFAULT (1 << 20)
#define CAPACITY_MAX (1 << 25)

static int read_attach(const struct weir_node *node, const struct weir_field *field, void *value,
                       struct weir_error *error)
{
    static const char *const words[] = {[WEIR_BAN_AUTO] = "auto",
                                        [WEIR_BAN_GENERIC] = "generic",
                                        [WEIR_BAN_TC] = "tc",
                                        [WEIR_BAN_NATIVE] = "native"};
    int index = node->value ? weir_word_index(node->value, words, WEIR_COUNT(words)) : -1;

    *(uint32_t *)value = index;
    return index < 0 ? weir_node_expected(node, error, "auto, native, generic or tc") : 0;
}

#define AT(member) offsetof(struct weir_ban_settings, member)

static const struct weir_field fields[] = {
    {"interfaces", weir_field_interfaces, AT(setup.interfaces), 0, 0},
    {"attach", read_attach, AT(setup.attach), 0, 0},
    {"max-bans", weir_field_number, AT(setup.capacity), 1, CAPACITY_MAX},
    {"allow", weir_field_prefixes, AT(allow.list), 0, 0},
};

static uint64_t source_of(const char *path)
{
    WEIR_FREE char *file = realpath(path, NULL);

    return file ? weir_hash(file, strlen(file)) : 0;
}

static int read_section(const struct weir_node *section, const struct weir_names *mirrors,
                        struct weir_ban_settings *settings, struct weir_error *error)
{
    const struct weir_names *interfaces = &settings->setup.interfaces;
    int result = weir_node_read(section, fields, WEIR_COUNT(fields), settings, error);

    weir_prefix_set_sort(&settings->allow);
    if (!result && settings->allow.list.count > WEIR_ALLOW_MAX)
        return weir_node_fail(weir_node_get(section, "allow"), error, "has more than %d entries",
                              WEIR_ALLOW_MAX);
    for (size_t i = 0; !result && i < interfaces->count; i++) {
        if (weir_names_has(mirrors, interfaces->items[i]))
            return weir_node_fail(weir_node_get(section, "interfaces"), error,
                                  "lists %s, and so does weir.offload.mirror; a mirror port "
                                  "carries only copies, so nothing can be banned on it",
                                  interfaces->items[i]);
    }
    return result;
}

/* Mistakes in weir.offload.mirror are for the offload to report. */
static struct weir_names read_mirrors(const struct weir_node *tree)
{
    static const struct weir_field mirror = {"mirror", weir_field_interfaces, 0, 0, 0};
    struct weir_names names = {0};
    struct weir_error ignored;

    weir_node_read(weir_node_get(tree, "offload"), &mirror, 1, &names, &ignored);
    return names;
}

/* The jails check their own settings. */
static bool jail_flag(const struct weir_node *jail, const char *name, bool otherwise)
{
    const struct weir_node *node = weir_node_get(jail, name);
    bool value;

    return node && node->value && weir_parse_bool(node->value, &value) ? value : otherwise;
}

static bool is_dry_run(const struct weir_node *tree)
{
    const struct weir_node *jails = weir_node_get(tree, "jails");
    bool any = false;

    for (size_t i = 0; i < weir_node_count(jails); i++) {
        if (!jail_flag(jails->children.items[i], "enabled", true))
            continue;
        if (!jail_flag(jails->children.items[i], "dry-run", false))
            return false;
        any = true;
    }
    return any && !weir_node_get(tree, "fleet");
}

int weir_ban_settings_read(const struct weir_settings *all, struct weir_ban_settings *settings,
                           struct weir_error *error)
{
    const struct weir_node *section = weir_node_get(all->tree, "ban");
    const struct weir_ban_settings none = {.setup.capacity = CAPACITY_DEFAULT};
    const struct weir_names mirrors = read_mirrors(all->tree);

    *settings = none;
    settings->given = section;
    settings->setup.source = source_of(weir_settings_file(all, "ban"));
    if (!all->incomplete) {
        settings->emptied[0] = source_of(all->suricata_file);
        settings->emptied[1] = source_of(all->weir_file);
    }

    int result = read_section(section, &mirrors, settings, error);

    if (result < 0) {
        free(settings->allow.list.items);
        *settings = none;
    }
    memcpy(settings->config, all->config, PATH_MAX);
    settings->mirrors = mirrors;
    settings->dry_run = is_dry_run(all->tree);
    return result;
}
