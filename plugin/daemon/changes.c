// SPDX-License-Identifier: GPL-2.0-only
#include "daemon/changes.h"

#include "parts/schema.h"

/* With added, only the names that the other tree lacks. */
static void list_differing(json_t *changes, json_t *tree, const json_t *other, bool added)
{
    const char *section, *name;
    json_t *values, *value;

    json_object_foreach (tree, section, values) {
        json_object_foreach (values, name, value) {
            const json_t *peer = json_object_get(json_object_get(other, section), name);

            if (added ? !peer : !json_equal(value, peer))
                json_array_append_new(changes, json_pack("[s, s]", section, name));
        }
    }
}

json_t *weir_daemon_changes(const struct weir_settings *settings, struct weir_error *error)
{
    WEIR_SETTINGS(fresh);

    if (weir_settings_read(&fresh, settings->config, error) < 0)
        return NULL;

    json_auto_t *before = weir_node_json(settings->tree), *after = weir_node_json(fresh.tree);
    json_t *changes = json_array();

    list_differing(changes, before, after, false);
    list_differing(changes, after, before, true);
    return changes;
}
