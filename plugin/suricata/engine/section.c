// SPDX-License-Identifier: GPL-2.0-only
#include "suricata/engine/compat.h"

#include "suricata/engine/section.h"

const char weir_default_config[] = DEFAULT_CONF_FILE;

static bool is_list(const SCConfNode *node)
{
    const SCConfNode *first = TAILQ_FIRST(&node->head);

    /* --set names an item by its number, and does not mark the list. */
    return node->is_seq || (first && !first->name[strspn(first->name, "0123456789")]);
}

/* Suricata marks what --set has given as final. */
static bool has_override(const SCConfNode *node)
{
    const SCConfNode *child;

    TAILQ_FOREACH (child, &node->head, next) {
        if (has_override(child))
            return true;
    }
    return node->final;
}

enum choice {
    FROM_FILE,
    FROM_SET,
    FROM_BOTH,
};

/* Copies the chosen values, and a list as a whole. False if memory ran out. */
static bool copy(struct weir_node *node, const SCConfNode *from, enum choice choice)
{
    bool list = is_list(from), leaf = TAILQ_EMPTY(&from->head);
    const SCConfNode *child;

    if ((list || leaf) && choice != FROM_BOTH && has_override(from) != (choice == FROM_SET))
        return true;
    if (leaf && from->val && *from->val) {
        node->kind = WEIR_NODE_TEXT;
        return (node->value = strdup(from->val));
    }
    TAILQ_FOREACH (child, &from->head, next) {
        struct weir_node *added = weir_node_add(node, list ? NULL : child->name, node->file);

        node->kind = list ? WEIR_NODE_LIST : WEIR_NODE_MAP;
        if (!added || !copy(added, child, list ? FROM_BOTH : choice))
            return false;
    }
    return true;
}

int weir_take_settings(struct weir_plugin *plugin, struct weir_error *error)
{
    const SCConfNode *section = SCConfGetNode("weir");
    struct weir_node *written = weir_node_add(NULL, "weir", suricata.conf_filename);
    struct weir_node *set = weir_node_add(NULL, "weir", "--set");
    bool whole = written && set &&
                 (!section || (copy(written, section, FROM_FILE) && copy(set, section, FROM_SET)));
    int result =
        weir_settings_read_with(&plugin->settings, suricata.conf_filename, written, set, error);
    struct weir_error later;
    int own = weir_offload_settings_read(weir_node_get(plugin->settings.tree, "offload"),
                                         &plugin->offload, result ? &later : error);

    weir_settings_warn(&plugin->settings, "offload");
    if (!whole)
        return weir_fail(error, ENOMEM, "out of memory");
    return result ? result : own;
}
