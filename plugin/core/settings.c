// SPDX-License-Identifier: GPL-2.0-only
#include "core/settings.h"

#include <stdio.h>
#include <string.h>

#define SID_BASE_LIMIT 4000000000

#define AT(member) offsetof(struct weir_settings, member)

static const struct weir_field folders[] = {
    {"state-dir", weir_field_path, AT(state_dir), 0, 0},
    {"run-dir", weir_field_path, AT(run_dir), 0, 0},
    {"pin-dir", weir_field_path, AT(pin_dir), 0, 0},
};

static const struct weir_field eve_fields[] = {
    {"filename", weir_field_path, AT(eve.filename), 0, 0},
    {"sid-base", weir_field_number, AT(eve.sid_base), 1, SID_BASE_LIMIT},
};

bool weir_settings_is_folder(const char *name)
{
    for (size_t i = 0; i < WEIR_COUNT(folders); i++) {
        if (weir_key_is(name, folders[i].name))
            return true;
    }
    return false;
}

int weir_settings_check_eve(const struct weir_node *section, struct weir_error *error)
{
    struct weir_settings unused;

    return weir_node_read(section, eve_fields, WEIR_COUNT(eve_fields), &unused, error);
}

void weir_settings_init(struct weir_settings *settings)
{
    *settings = (struct weir_settings){
        .state_dir = "/var/lib/weir",
        .run_dir = "/run/weir",
        .pin_dir = "/sys/fs/bpf/weir",
        .eve = {.filename = "/var/log/weir/eve.json", .sid_base = 1900000},
    };
}

void weir_settings_free(struct weir_settings *settings)
{
    weir_node_free(settings->tree);
    settings->tree = NULL;
}

const char *weir_settings_file(const struct weir_settings *settings, const char *section)
{
    const struct weir_node *node = weir_node_get(settings->tree, section);
    bool in_suricata = settings->suricata_sections && !node;

    for (size_t i = 0; node && i < settings->suricata_sections; i++)
        in_suricata |= settings->tree->children.items[i] == node;
    if (in_suricata)
        return settings->suricata_file;
    return *settings->weir_file ? settings->weir_file : WEIR_SETTINGS_FILE;
}

/* The daemon reads its files again, perhaps from another working folder. */
static void make_absolute(char absolute[PATH_MAX], const char *path)
{
    if (path[0] == '/' || !getcwd(absolute, PATH_MAX))
        absolute[0] = '\0';

    size_t used = strlen(absolute);

    snprintf(absolute + used, PATH_MAX - used, "%s%s", used ? "/" : "", path);
}

static bool sets_something(const struct weir_node *node)
{
    for (size_t i = 0; i < node->children.count; i++) {
        if (sets_something(node->children.items[i]))
            return true;
    }
    return node->value;
}

static void note_overridden(struct weir_settings *settings, const char *name)
{
    size_t used = strlen(settings->overridden);

    snprintf(settings->overridden + used, sizeof(settings->overridden) - used, "%sweir.%s",
             used ? ", " : "", name);
}

/* A section that has names but no values, such as `ban: {allow: []}`, turns its part on and is
 * checked, but must not hide a later file's. */
static void drop_if_hollow(struct weir_settings *settings, const char *name)
{
    for (size_t i = 0; i < settings->suricata_sections; i++) {
        struct weir_node **items = settings->tree->children.items;

        if (!weir_key_is(items[i]->key, name) || sets_something(items[i]))
            continue;
        weir_node_free(items[i]);
        settings->suricata_sections--;
        settings->tree->children.count--;
        for (; i < settings->tree->children.count; i++)
            items[i] = items[i + 1];
    }
}

/* Takes over a file's weir: section, and of that the sections which no earlier file has set. */
static int merge(struct weir_settings *settings, struct weir_node *from, struct weir_error *error)
{
    int result = 0;

    if (from && from->kind != WEIR_NODE_MAP && sets_something(from))
        result = weir_node_expected(from, error, "a mapping of settings");
    for (size_t i = 0; from && from->kind == WEIR_NODE_MAP && i < from->children.count; i++) {
        struct weir_node *section = from->children.items[i];
        bool hollow = !sets_something(section);

        if (hollow && !section->children.count)
            continue;
        if (!hollow)
            drop_if_hollow(settings, section->key);
        if (weir_node_get(settings->tree, section->key)) {
            if (!hollow)
                note_overridden(settings, section->key);
            continue;
        }
        if (!settings->tree && (settings->tree = weir_node_add(NULL, "weir", from->file)))
            settings->tree->kind = WEIR_NODE_MAP;
        if (!settings->tree || !WEIR_PUSH(settings->tree->children, section)) {
            result = weir_fail(error, ENOMEM, "out of memory");
            break;
        }
        section->parent = settings->tree;
        from->children.items[i] = NULL;
    }
    weir_node_free(from);
    return result;
}

static int merge_file(struct weir_settings *settings, const char *path, bool *is_suricatas,
                      struct weir_error *error)
{
    struct weir_tree_file file;
    struct weir_error later;
    int result = weir_tree_read(path, &file, error);
    int merged = merge(settings, file.section, result ? &later : error);

    if (!*settings->unread.text)
        settings->unread = file.unread;
    *is_suricatas = file.is_suricatas;
    return result ? result : merged;
}

/* Moves each value of from into the mapping, in place of what that has under its name. */
static bool override(struct weir_node *map, struct weir_node *from)
{
    for (size_t i = 0; i < from->children.count; i++) {
        struct weir_node *node = from->children.items[i];
        size_t at = 0;

        while (at < map->children.count && !weir_key_is(map->children.items[at]->key, node->key))
            at++;
        if (!sets_something(node))
            continue;
        if (at == map->children.count && !WEIR_PUSH(map->children, NULL))
            return false;

        struct weir_node *old = map->children.items[at];

        if (old && old->kind == WEIR_NODE_MAP && node->kind == WEIR_NODE_MAP) {
            if (!override(old, node))
                return false;
            continue;
        }
        from->children.items[i] = old;
        map->children.items[at] = node;
        node->parent = map;
    }
    return true;
}

static int read_own(struct weir_settings *settings, int result, struct weir_error *error)
{
    struct weir_error later;

    for (const struct weir_field *field = folders; field < folders + WEIR_COUNT(folders); field++) {
        const struct weir_node *node = weir_node_get(settings->tree, field->name);
        char *value = (char *)settings + field->offset;

        if (node && field->read(node, field, value, result ? &later : error) < 0)
            result = -EINVAL;
    }
    weir_node_read(weir_node_get(settings->tree, "eve"), eve_fields, WEIR_COUNT(eve_fields),
                   settings, &later);
    settings->incomplete = result < 0 || *settings->unread.text;
    return result < 0 ? -EINVAL : 0;
}

/* What follows suricata.yaml, whose result is given. */
static int add_weir_file(struct weir_settings *settings, int result, struct weir_error *error)
{
    struct weir_error later;
    bool ignored;

    settings->suricata_sections = weir_node_count(settings->tree);
    if (access(WEIR_SETTINGS_FILE, R_OK) == 0) {
        strcpy(settings->weir_file, WEIR_SETTINGS_FILE);
        if (merge_file(settings, WEIR_SETTINGS_FILE, &ignored, result ? &later : error) < 0)
            result = -EINVAL;
    }
    return result;
}

int weir_settings_load(struct weir_settings *settings, const char *config, struct weir_error *error)
{
    const char *first = config && *config ? config : WEIR_SURICATA_YAML;
    bool named = first == config, is_suricatas;
    struct stat info;

    weir_settings_init(settings);
    if (named)
        make_absolute(settings->config, config);
    if (access(first, R_OK) < 0)
        return named ? weir_fail_errno(error, "%s", config)
                     : read_own(settings, add_weir_file(settings, 0, error), error);
    if (named && stat(config, &info) == 0 && S_ISDIR(info.st_mode))
        return weir_fail(error, EISDIR, "%s: a folder, not a YAML file", config);

    int result = merge_file(settings, first, &is_suricatas, error);

    if (named && (!is_suricatas || !strcmp(settings->config, WEIR_SETTINGS_FILE))) {
        make_absolute(settings->weir_file, first);
        return read_own(settings, result, error);
    }
    make_absolute(settings->suricata_file, first);
    return read_own(settings, add_weir_file(settings, result, error), error);
}

int weir_settings_load_with(struct weir_settings *settings, const char *suricata_file,
                            struct weir_node *section, struct weir_node *overrides,
                            struct weir_error *error)
{
    weir_settings_init(settings);
    make_absolute(settings->config, suricata_file);
    make_absolute(settings->suricata_file, suricata_file);

    int result = add_weir_file(settings, merge(settings, section, error), error);

    if (overrides && overrides->kind == WEIR_NODE_MAP && settings->tree) {
        if (!override(settings->tree, overrides))
            result = weir_fail(error, ENOMEM, "out of memory");
        weir_node_free(overrides);
    } else if (merge(settings, overrides, error) < 0) {
        result = -EINVAL;
    }
    return read_own(settings, result, error);
}
