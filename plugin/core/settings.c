// SPDX-License-Identifier: GPL-2.0-only
#include "core/settings.h"

#include "core/text.h"

#include <stdio.h>
#include <string.h>
#include <strings.h>

#define MAX_FLOWS_LIMIT (1 << 21)
#define SID_BASE_LIMIT 4000000000

static const char *const mode_names[] = {
    [WEIR_MODE_EXACT] = "exact",
    [WEIR_MODE_AUDIT] = "audit",
    [WEIR_MODE_PACKET] = "packet",
    [WEIR_MODE_OFF] = "off",
};

const char *weir_mode_name(enum weir_mode mode)
{
    return mode_names[mode];
}

/* Each parser returns NULL, or what the value should have been. */

static const char *parse_mode(void *field, const char *value)
{
    int mode = weir_word_index(value, mode_names, WEIR_COUNT(mode_names));

    /* Tools that rewrite YAML turn a bare off into false. */
    if (!strcasecmp(value, "false"))
        mode = WEIR_MODE_OFF;
    if (mode < 0)
        return "exact, audit, packet or off";
    *(enum weir_mode *)field = (enum weir_mode)mode;
    return NULL;
}

static const char *parse_bool(void *field, const char *value)
{
    return weir_parse_bool(value, field) ? NULL : "yes or no";
}

static const char *parse_path(void *field, const char *value)
{
    if (strlen(value) >= PATH_MAX)
        return "a path of less than 4096 bytes";
    snprintf(field, PATH_MAX, "%s", value);
    return NULL;
}

static const char *parse_max_flows(void *field, const char *value)
{
    int64_t number;

    if (!weir_parse_number(value, 1, MAX_FLOWS_LIMIT, &number))
        return "a number from 1 to 2097152";
    *(uint32_t *)field = number;
    return NULL;
}

static const char *parse_sid_base(void *field, const char *value)
{
    int64_t number;

    if (!weir_parse_number(value, 1, SID_BASE_LIMIT, &number))
        return "a number from 1 to 4000000000";
    *(uint32_t *)field = number;
    return NULL;
}

bool weir_names_has(const struct weir_names *names, const char *name)
{
    for (size_t i = 0; i < names->count; i++) {
        if (!strcmp(names->items[i], name))
            return true;
    }
    return false;
}

static const char *parse_interface(void *field, const char *value)
{
    struct weir_names *names = field;

    if (weir_names_has(names, value))
        return NULL;
    if (strlen(value) >= IF_NAMESIZE || strpbrk(value, " ,/") || names->count == WEIR_MIRRORS_MAX)
        return "a list of at most 32 interface names, such as [eth1, eth2]";
    snprintf(names->items[names->count++], IF_NAMESIZE, "%s", value);
    return NULL;
}

int weir_field_interfaces(const struct weir_node *node, const struct weir_field *field, void *value,
                          struct weir_error *error)
{
    const struct weir_node *list;
    int result = weir_field_texts(node, field, (void *)&list, error);

    for (size_t i = 0; !result && i < weir_node_count(node); i++) {
        const char *expected = parse_interface(value, weir_node_item(node, i)->value);

        if (expected)
            result = weir_node_expected(weir_node_item(node, i), error, expected);
    }
    return result;
}

static const struct {
    const char *name;
    const char *(*parse)(void *field, const char *value);
    size_t offset;
} table[] = {
    {"state-dir", parse_path, offsetof(struct weir_settings, state_dir)},
    {"run-dir", parse_path, offsetof(struct weir_settings, run_dir)},
    {"pin-dir", parse_path, offsetof(struct weir_settings, pin_dir)},
    {"eve.filename", parse_path, offsetof(struct weir_settings, eve.filename)},
    {"eve.sid-base", parse_sid_base, offsetof(struct weir_settings, eve.sid_base)},
    {"offload.mode", parse_mode, offsetof(struct weir_settings, offload.mode)},
    {"offload.mirror", parse_interface, offsetof(struct weir_settings, offload.mirror)},
    {"offload.offline", parse_bool, offsetof(struct weir_settings, offload.offline)},
    {"offload.max-flows", parse_max_flows, offsetof(struct weir_settings, offload.max_flows)},
    {"offload.report", parse_path, offsetof(struct weir_settings, offload.report)},
    {"offload.explain", parse_bool, offsetof(struct weir_settings, offload.explain)},
};

void weir_settings_init(struct weir_settings *settings)
{
    *settings = (struct weir_settings){
        .state_dir = "/var/lib/weir",
        .run_dir = "/run/weir",
        .pin_dir = "/sys/fs/bpf/weir",
        .offload = {.mode = WEIR_MODE_EXACT, .max_flows = 65536},
        .eve = {.filename = "/var/log/weir/eve.json", .sid_base = 1900000},
    };
}

void weir_settings_free(struct weir_settings *settings)
{
    weir_node_free(settings->tree);
    settings->tree = NULL;
}

static bool is_within(const char *name, const char *section)
{
    size_t size = strlen(section);

    return !strncmp(name, section, size) && (!name[size] || name[size] == '.');
}

int weir_settings_set(struct weir_settings *settings, const char *name, const char *value,
                      struct weir_error *error)
{
    /* The daemon's parts judge these, so a fault in them does not turn the offload off. */
    bool for_part = is_within(name, "ban") || is_within(name, "jails") || is_within(name, "host") ||
                    is_within(name, "fleet");

    if (!*value)
        return 0;
    settings->given = true;
    settings->want_daemon |= for_part;
    if (for_part || is_within(name, "log"))
        return 0;
    for (size_t i = 0; i < WEIR_COUNT(table); i++) {
        if (strcmp(name, table[i].name) != 0 && is_within(table[i].name, name))
            return weir_fail(error, EINVAL,
                             "weir.%s must be a mapping of settings, such as weir.%s", name,
                             table[i].name);
        if (!weir_key_is(name, table[i].name))
            continue;

        const char *expected = table[i].parse((char *)settings + table[i].offset, value);

        if (expected)
            return weir_fail(error, EINVAL, "weir.%s is \"%.80s\", but must be %s", name, value,
                             expected);
        return 0;
    }
    return weir_fail(error, EINVAL, "weir%s%.80s is not a setting; docs/settings.md lists them",
                     *name ? "." : "", name);
}

/* Else the last item of the list would win in silence. */
static int check_list(const struct weir_node *node, const char *name, struct weir_error *error)
{
    for (size_t i = 0; node->children.count > 1 && i < WEIR_COUNT(table); i++) {
        if (weir_key_is(name, table[i].name) && table[i].parse != parse_interface)
            return weir_node_expected(node, error, "a single value");
    }
    return 0;
}

static int set_all(struct weir_settings *settings, const struct weir_node *node,
                   struct weir_error *error)
{
    const size_t section = strlen("weir");
    struct weir_error cause;
    char name[256];
    int result = 0;

    weir_node_name(node, name, sizeof(name));

    const char *below = name + section + !!name[section];

    if (node->value && weir_settings_set(settings, below, node->value, &cause) < 0)
        return weir_fail(error, EINVAL, "%s:%zu: %s", node->file, node->line, cause.text);
    if (node->kind == WEIR_NODE_LIST)
        result = check_list(node, below, error);
    for (size_t i = 0; i < node->children.count; i++) {
        int failed = set_all(settings, node->children.items[i], result ? &cause : error);

        result = result ? result : failed;
    }
    return result;
}

int weir_settings_read(struct weir_settings *settings, const char *path, struct weir_error *error)
{
    weir_settings_free(settings);
    /* The daemon reads it again, perhaps from another working folder. */
    if (path[0] == '/' || !getcwd(settings->file, PATH_MAX))
        settings->file[0] = '\0';

    size_t used = strlen(settings->file);

    snprintf(settings->file + used, PATH_MAX - used, "%s%s", used ? "/" : "", path);

    int result = weir_tree_read(path, &settings->tree, error);

    return settings->tree ? set_all(settings, settings->tree, error) : result;
}
