// SPDX-License-Identifier: GPL-2.0-only
#include "parts/jail/sources/banned_by.h"

bool weir_banned_by_names(const struct weir_node *value, const char *jail, bool in_all)
{
    for (size_t i = 0; i < weir_node_count(value); i++) {
        const char *name = weir_node_item(value, i)->value;

        if (name && ((in_all && weir_key_is(name, "all")) || weir_key_is(name, jail)))
            return true;
    }
    return false;
}

int weir_banned_by_check(const struct weir_node *value, const struct weir_node *jails,
                         struct weir_error *error)
{
    const struct weir_node *list;

    if (value && (value->kind == WEIR_NODE_MAP || !weir_node_count(value)))
        return weir_node_expected(value, error, "all, or a list of jails");

    int result = value ? weir_field_texts(value, NULL, (void *)&list, error) : 0;

    for (size_t i = 0; !result && i < weir_node_count(value); i++) {
        const struct weir_node *name = weir_node_item(value, i);

        if (!weir_key_is(name->value, "all") && !weir_node_get(jails, name->value))
            result = weir_node_expected(name, error, "all, or the name of a jail");
    }
    return result;
}

const struct weir_source_kind weir_banned_by_source = {
    .key = "banned-by",
    .gives_failures = true,
};
