// SPDX-License-Identifier: GPL-2.0-only
#include "parts/schema.h"

#include "core/log.h"
#include "suricata/offload/settings.h"

static int check_offload(const struct weir_node *section, struct weir_error *error)
{
    struct weir_offload_settings unused;

    return weir_offload_settings_read(section, &unused, error);
}

/* The plugin links none of the daemon's parts, so their sections are checked by weir_part.check. */
static const struct section {
    const char *name;
    int (*check)(const struct weir_node *section, struct weir_error *error);
    bool wants_daemon;
} sections[] = {
    {"eve", weir_settings_check_eve, false},
    {"offload", check_offload, false},
    {"ban", NULL, true},
    {"jails", NULL, true},
    {"jail-defaults", NULL, false},
    {"log", NULL, false},
    {"actions", NULL, true},
    {"host", NULL, true},
    {"fleet", NULL, true},
};

static const struct section *find(const char *name)
{
    for (size_t i = 0; i < WEIR_COUNT(sections); i++) {
        if (weir_key_is(name, sections[i].name))
            return &sections[i];
    }
    return NULL;
}

static bool is_unknown(const struct weir_node *node)
{
    return !find(node->key) && !weir_settings_is_folder(node->key);
}

static int check_section(const struct weir_node *node, struct weir_error *error)
{
    const struct section *section = find(node->key);

    if (section && section->check)
        return section->check(node, error);
    /* Reading has failed for an unknown name that is no section. */
    if (!is_unknown(node) || node->kind != WEIR_NODE_MAP)
        return 0;
    while (node->kind == WEIR_NODE_MAP && node->children.count)
        node = node->children.items[0];
    return weir_node_unknown(node, error);
}

/* An unknown name with a plain value may be a misspelt folder. */
static int check_names(struct weir_settings *settings, int result, struct weir_error *error)
{
    for (size_t i = 0; i < weir_node_count(settings->tree); i++) {
        const struct weir_node *node = weir_node_item(settings->tree, i);

        settings->incomplete |= is_unknown(node);
        if (!result && is_unknown(node) && node->kind != WEIR_NODE_MAP)
            result = weir_node_unknown(node, error);
    }
    return result;
}

int weir_settings_read(struct weir_settings *settings, const char *config, struct weir_error *error)
{
    return check_names(settings, weir_settings_load(settings, config, error), error);
}

int weir_settings_read_with(struct weir_settings *settings, const char *suricata_file,
                            struct weir_node *section, struct weir_node *overrides,
                            struct weir_error *error)
{
    return check_names(settings,
                       weir_settings_load_with(settings, suricata_file, section, overrides, error),
                       error);
}

int weir_settings_check(const struct weir_settings *settings, struct weir_error *error)
{
    int result = *settings->unread.text ? weir_fail(error, EINVAL, "%s", settings->unread.text) : 0;

    for (size_t i = 0; !result && i < weir_node_count(settings->tree); i++)
        result = check_section(weir_node_item(settings->tree, i), error);
    return result;
}

int weir_settings_warn(const struct weir_settings *settings, const char *except)
{
    struct weir_error error;
    int faults = *settings->unread.text != '\0';

    if (*settings->overridden)
        weir_log(WEIR_LOG_WARNING, "both %s and %s set %s; only the first counts",
                 settings->suricata_file, settings->weir_file, settings->overridden);
    if (faults)
        weir_log(WEIR_LOG_WARNING, "%s", settings->unread.text);
    for (size_t i = 0; i < weir_node_count(settings->tree); i++) {
        const struct weir_node *node = weir_node_item(settings->tree, i);

        if ((except && weir_key_is(node->key, except)) || check_section(node, &error) == 0)
            continue;
        weir_log(WEIR_LOG_WARNING, "%s", error.text);
        faults++;
    }
    return faults;
}

bool weir_settings_want_daemon(const struct weir_settings *settings)
{
    for (size_t i = 0; i < WEIR_COUNT(sections); i++) {
        if (sections[i].wants_daemon && weir_node_get(settings->tree, sections[i].name))
            return true;
    }
    return false;
}
