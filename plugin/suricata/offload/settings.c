// SPDX-License-Identifier: GPL-2.0-only
#include "suricata/offload/settings.h"

#include "core/settings.h"
#include "core/text.h"

#include <strings.h>

#define MAX_LAG_MS 1000
#define MAX_FLOWS_LIMIT (1 << 21)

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

static int read_mode(const struct weir_node *node, const struct weir_field *field, void *value,
                     struct weir_error *error)
{
    if (!node->value)
        return weir_node_expected(node, error, "a single value");

    /* Tools that rewrite YAML turn a bare off into false. */
    int mode = strcasecmp(node->value, "false") != 0
                   ? weir_word_index(node->value, mode_names, WEIR_COUNT(mode_names))
                   : WEIR_MODE_OFF;

    if (mode < 0)
        return weir_node_expected(node, error, "exact, audit, packet or off");
    *(enum weir_mode *)value = (enum weir_mode)mode;
    return 0;
}

#define AT(member) offsetof(struct weir_offload_settings, member)

static const struct weir_field fields[] = {
    {"mode", read_mode, AT(mode), 0, 0},
    {"mirror", weir_field_interfaces, AT(mirror), 0, 0},
    {"inline", weir_field_bool, AT(is_inline), 0, 0},
    {"offline", weir_field_bool, AT(offline), 0, 0},
    {"lag", weir_field_duration, AT(lag), 0, MAX_LAG_MS},
    {"max-flows", weir_field_number, AT(max_flows), 1, MAX_FLOWS_LIMIT},
    {"report", weir_field_path, AT(report), 0, 0},
    {"explain", weir_field_bool, AT(explain), 0, 0},
};

int weir_offload_settings_read(const struct weir_node *section,
                               struct weir_offload_settings *settings, struct weir_error *error)
{
    *settings = (struct weir_offload_settings){.mode = WEIR_MODE_EXACT, .max_flows = 65536};
    return weir_node_read(section, fields, WEIR_COUNT(fields), settings, error);
}

struct weir_offload_settings weir_offload_settings_of(const struct weir_settings *all)
{
    struct weir_offload_settings settings;
    struct weir_error ignored;

    weir_offload_settings_read(weir_node_get(all->tree, "offload"), &settings, &ignored);
    return settings;
}
