// SPDX-License-Identifier: GPL-2.0-only
#include "parts/jail/presets.h"

#include "parts/jail/nodes.h"
#include "parts/jail/sources.h"

#include <stdio.h>
#include <string.h>

const struct weir_preset *weir_preset_find(const char *name)
{
    for (const struct weir_preset *preset = weir_presets; name && preset->name; preset++) {
        if (weir_key_is(name, preset->name))
            return preset;
    }
    return NULL;
}

int weir_preset_parse(const struct weir_preset *preset, struct weir_node **mapping,
                      struct weir_error *error)
{
    char origin[128];

    snprintf(origin, sizeof(origin), WEIR_PRESET_ORIGIN "%s", preset->name);
    return weir_tree_parse(preset->text, origin, mapping, error);
}

static int refuse(const struct weir_node *node, struct weir_error *error)
{
    char names[320] = "one of";

    for (const struct weir_preset *preset = weir_presets; preset->name; preset++) {
        size_t used = strlen(names);

        snprintf(names + used, sizeof(names) - used, "%s %s", preset == weir_presets ? "" : ",",
                 preset->name);
    }
    return weir_node_expected(node, error, names);
}

static bool names_a_source(const struct weir_node *jail)
{
    for (size_t i = 0; weir_source_kinds[i]; i++) {
        if (weir_source_named(jail, weir_source_kinds[i]))
            return true;
    }
    return false;
}

static bool is_source(const char *key)
{
    for (size_t i = 0; weir_source_kinds[i]; i++) {
        if (weir_key_is(key, weir_source_kinds[i]->key))
            return true;
    }
    return false;
}

static bool merge(struct weir_node *target, const struct weir_node *defaults, bool own_sources)
{
    for (size_t i = 0; i < defaults->children.count; i++) {
        const struct weir_node *pair = defaults->children.items[i];
        struct weir_node *own = (struct weir_node *)weir_node_get(target, pair->key);

        if (own && weir_key_is(pair->key, "filter") && own->kind == WEIR_NODE_EMPTY)
            own->kind = WEIR_NODE_MAP;
        if (own && weir_key_is(pair->key, "filter") && own->kind == WEIR_NODE_MAP &&
            !merge(own, pair, false))
            return false;
        /* A jail that chooses other alerts must not so begin to ban the servers that are called. */
        if (own && own->kind == WEIR_NODE_MAP && weir_node_get(pair, "direction") &&
            !weir_node_get(own, "direction") &&
            !weir_node_copy(weir_node_get(pair, "direction"), own))
            return false;
        if (!own && !(own_sources && is_source(pair->key)) && !weir_node_copy(pair, target))
            return false;
    }
    return true;
}

int weir_preset_apply(struct weir_node *jail, struct weir_error *error)
{
    const struct weir_node *name = weir_node_get(jail, "preset");
    WEIR_NODE struct weir_node *defaults = NULL;

    if (!name || name->kind == WEIR_NODE_EMPTY)
        return 0;

    const struct weir_preset *preset = weir_preset_find(name->value);
    int result = preset ? weir_preset_parse(preset, &defaults, error) : refuse(name, error);

    if (result < 0)
        return result;
    return merge(jail, defaults, names_a_source(jail)) ? 0
                                                       : weir_fail(error, ENOMEM, "out of memory");
}
