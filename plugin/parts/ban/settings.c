// SPDX-License-Identifier: GPL-2.0-only
#include "parts/ban/settings.h"

#include "core/host_names.h"
#include "core/state_file.h"
#include "core/text.h"
#include "parts/ban/ban.h"

#include <string.h>

#define CAPACITY_DEFAULT (1 << 20)
#define CAPACITY_MAX (1 << 25)
#define MINUTE INT64_C(60000)
#define YEAR (MINUTE * 60 * 24 * 365)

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

#define LIST(member) offsetof(struct weir_list_settings, member)

static const struct weir_field list_fields[] = {
    {"url", weir_field_text, LIST(url), 0, 0},
    {"file", weir_field_text, LIST(file), 0, 0},
    {"ca-file", weir_field_text, LIST(ca_file), 0, 0},
    {"refresh", weir_field_duration, LIST(refresh_ms), 1000, YEAR},
    {"incoming", weir_field_bool, LIST(incoming), 0, 0},
    {"ports", weir_field_text, LIST(ports), 0, 0},
    {"protocol", weir_field_text, LIST(protocols), 0, 0},
    {"max-shrink", weir_field_number, LIST(max_shrink), 0, 100},
    {"force", weir_field_bool, LIST(force), 0, 0},
};

static int check_list(const struct weir_list_settings *list, const struct weir_node *node,
                      struct weir_error *error)
{
    const struct weir_node *jails = weir_node_get(node->parent->parent->parent, "jails");
    struct weir_error why;

    if (!list->url == !list->file)
        return weir_node_fail(node, error, "needs either a url or a file");
    if (list->url && strncmp(list->url, "https://", 8) != 0 &&
        strncmp(list->url, "http://", 7) != 0)
        return weir_node_fail(weir_node_get(node, "url"), error,
                              "must begin with https:// or http://");
    if (list->file && *list->file != '/')
        return weir_node_expected(weir_node_get(node, "file"), error, "an absolute path");
    if (list->ca_file && *list->ca_file != '/')
        return weir_node_expected(weir_node_get(node, "ca-file"), error, "an absolute path");
    if (weir_node_get(jails, list->name) || !strcmp(list->name, WEIR_MANUAL_JAIL))
        return weir_node_fail(node, error, "has the name of a jail, whose bans it would replace");
    return weir_ban_check_fields(node->key, list->ports, list->protocols, &why) < 0
               ? weir_node_fail(node, error, "cannot ban: %s", why.text)
               : 0;
}

static int read_lists(const struct weir_node *node, const struct weir_field *field, void *value,
                      struct weir_error *error)
{
    struct weir_lists *lists = value;

    if (weir_node_count(node) && node->kind != WEIR_NODE_MAP)
        return weir_node_expected(node, error, "a mapping of names to lists");
    for (size_t i = 0; i < weir_node_count(node); i++) {
        const struct weir_node *item = weir_node_item(node, i);
        struct weir_list_settings list = {.refresh_ms = MINUTE * 60 * 12,
                                          .max_shrink = WEIR_MAX_SHRINK};

        snprintf(list.name, sizeof(list.name), "%s", item->key);
        if (weir_node_read(item, list_fields, WEIR_COUNT(list_fields), &list, error) < 0 ||
            check_list(&list, item, error) < 0)
            return -EINVAL;
        if (!WEIR_PUSH(*lists, list))
            return weir_fail(error, ENOMEM, "out of memory");
    }
    return 0;
}

#define AT(member) offsetof(struct weir_ban_settings, member)

static const struct weir_field fields[] = {
    {"interfaces", weir_field_interfaces, AT(setup.interfaces), 0, 0},
    {"attach", read_attach, AT(setup.attach), 0, 0},
    {"max-bans", weir_field_number, AT(setup.capacity), 1, CAPACITY_MAX},
    {"allow", weir_field_addresses, AT(allow_entries), 0, 0},
    {"resolve-interval", weir_field_duration, AT(resolve_ms), 1000, YEAR},
    {"lists", read_lists, AT(lists), 0, 0},
};

static uint64_t source_of(const char *path)
{
    WEIR_FREE char *file = realpath(path, NULL);

    return file ? weir_hash(file, strlen(file)) : 0;
}

static int expand_allow(const struct weir_node *node, const char *state_dir,
                        struct weir_ban_settings *settings, struct weir_error *error)
{
    struct weir_address_set set = {0};
    struct weir_error why;
    int result = weir_address_set_fill(&set, &settings->allow_entries, state_dir, &why);

    settings->allow = set.prefixes;
    json_decref(set.names);
    if (result < 0)
        return weir_node_fail(node, error, "cannot be read: %s", why.text);
    return settings->allow.list.count > WEIR_ALLOW_MAX
               ? weir_node_fail(node, error, "has more than %d entries", WEIR_ALLOW_MAX)
               : 0;
}

static int read_section(const struct weir_node *section, const char *state_dir,
                        const struct weir_names *mirrors, struct weir_ban_settings *settings,
                        struct weir_error *error)
{
    const struct weir_names *interfaces = &settings->setup.interfaces;
    int result = weir_node_read(section, fields, WEIR_COUNT(fields), settings, error);

    if (!result)
        result = expand_allow(weir_node_get(section, "allow"), state_dir, settings, error);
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
static const struct weir_node *jail_setting(const struct weir_node *jail, const char *name)
{
    const struct weir_node *own = weir_node_get(jail, name);

    if (own || jail->kind != WEIR_NODE_MAP)
        return own;
    return weir_node_get(weir_node_get(jail->parent->parent, "jail-defaults"), name);
}

static bool jail_flag(const struct weir_node *jail, const char *name, bool otherwise)
{
    const struct weir_node *node = jail_setting(jail, name);
    bool value;

    return node && node->value && weir_parse_bool(node->value, &value) ? value : otherwise;
}

static bool is_dry_run(const struct weir_node *tree)
{
    const struct weir_node *jails = weir_node_get(tree, "jails");
    bool any = false;

    for (size_t i = 0; i < weir_node_count(jails); i++) {
        if (!jail_flag(weir_node_item(jails, i), "enabled", true))
            continue;
        if (!jail_flag(weir_node_item(jails, i), "dry-run", false))
            return false;
        any = true;
    }
    return any && !weir_node_get(tree, "fleet");
}

int weir_ban_settings_read(const struct weir_settings *all, struct weir_ban_settings *settings,
                           struct weir_error *error)
{
    const struct weir_node *section = weir_node_get(all->tree, "ban");
    const struct weir_ban_settings none = {.setup.capacity = CAPACITY_DEFAULT,
                                           .resolve_ms = 5 * MINUTE};
    const struct weir_names mirrors = read_mirrors(all->tree);

    *settings = none;
    settings->given = section;
    settings->setup.source = source_of(weir_settings_file(all, "ban"));
    if (!all->incomplete) {
        settings->emptied[0] = source_of(all->suricata_file);
        settings->emptied[1] = source_of(all->weir_file);
    }

    int result = read_section(section, all->state_dir, &mirrors, settings, error);

    if (result < 0) {
        weir_ban_settings_free(settings);
        *settings = none;
    }
    memcpy(settings->config, all->config, PATH_MAX);
    settings->mirrors = mirrors;
    settings->dry_run = is_dry_run(all->tree);
    return result;
}

void weir_ban_settings_free(struct weir_ban_settings *settings)
{
    weir_address_list_free(&settings->allow_entries);
    free(settings->allow.list.items);
    free(settings->lists.items);
}

/* Mistakes are reported by whoever reads the node's own section. */
static void add_spared(const struct weir_node *node, struct weir_address_list *list)
{
    struct weir_error ignored;

    weir_field_addresses(node, NULL, list, &ignored);
}

void weir_ban_list_spared(const struct weir_settings *all, struct weir_address_list *list)
{
    const struct weir_node *jails = weir_node_get(all->tree, "jails");
    char path[PATH_MAX];

    add_spared(weir_node_get(weir_node_get(all->tree, "ban"), "allow"), list);
    for (size_t i = 0; i < weir_node_count(jails); i++) {
        if (jail_flag(weir_node_item(jails, i), "enabled", true))
            add_spared(jail_setting(weir_node_item(jails, i), "ignoreip"), list);
    }
    weir_address_list_add_file(list, weir_state_path(all->state_dir, WEIR_ALLOW_FILE, path),
                               WEIR_ENTRY_OPTIONAL_FILE);
}

int weir_ban_resolve_spared(const struct weir_settings *all, bool only_new,
                            struct weir_error *error)
{
    WEIR_ADDRESS_LIST(list);
    WEIR_ADDRESS_SET(set);

    weir_ban_list_spared(all, &list);
    weir_address_set_fill(&set, &list, NULL, error);
    return weir_resolve_names(all->state_dir, set.names, only_new, error);
}
