// SPDX-License-Identifier: GPL-2.0-only
#include "core/settings.h"

#include <stdio.h>
#include <string.h>
#include <strings.h>

#define MAX_FLOWS_LIMIT (1UL << 21)

static const char *const mode_names[] = {
    [WEIR_MODE_EXACT] = "exact",
    [WEIR_MODE_PACKET] = "packet",
    [WEIR_MODE_OFF] = "off",
};

const char *weir_mode_name(enum weir_mode mode)
{
    return mode_names[mode];
}

static int word_index(const char *value, const char *const *words, size_t count)
{
    for (size_t i = 0; i < count; i++) {
        if (!strcasecmp(value, words[i]))
            return (int)i;
    }
    return -1;
}

/* Each parser returns NULL, or what the value should have been. */

static const char *parse_mode(void *field, const char *value)
{
    int mode = word_index(value, mode_names, WEIR_COUNT(mode_names));

    /* Tools that rewrite YAML turn a bare off into false. */
    if (!strcasecmp(value, "false"))
        mode = WEIR_MODE_OFF;
    if (mode < 0)
        return "exact, packet or off";
    *(enum weir_mode *)field = (enum weir_mode)mode;
    return NULL;
}

static const char *parse_bool(void *field, const char *value)
{
    static const char *const words[] = {"no", "yes", "false", "true", "off", "on", "0", "1"};
    int index = word_index(value, words, WEIR_COUNT(words));

    if (index < 0)
        return "yes or no";
    *(bool *)field = index % 2;
    return NULL;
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
    char *end;
    unsigned long number = strtoul(value, &end, 10);

    if (*end || number < 1 || number > MAX_FLOWS_LIMIT)
        return "a number from 1 to 2097152";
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

static const struct {
    const char *name;
    const char *(*parse)(void *field, const char *value);
    size_t offset;
} table[] = {
    {"state-dir", parse_path, offsetof(struct weir_settings, state_dir)},
    {"run-dir", parse_path, offsetof(struct weir_settings, run_dir)},
    {"pin-dir", parse_path, offsetof(struct weir_settings, pin_dir)},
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
    };
}

/* These sections are not the offload's, and must not turn it off. */
static bool reserved(const char *name)
{
    return !strncmp(name, "ban.", 4) || !strncmp(name, "jails.", 6) || !strncmp(name, "host.", 5);
}

int weir_settings_set(struct weir_settings *settings, const char *name, const char *value,
                      struct weir_error *error)
{
    if (!*value || reserved(name))
        return 0;
    settings->given = true;
    for (size_t i = 0; i < WEIR_COUNT(table); i++) {
        if (strcmp(name, table[i].name) != 0)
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
