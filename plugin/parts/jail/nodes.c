// SPDX-License-Identifier: GPL-2.0-only
#include "parts/jail/nodes.h"

#include "core/text.h"

#include <string.h>

enum {
    KIND,
    KEY,
    VALUE,
    FILE_NAME,
    LINE,
    CHILDREN
};

static json_t *pack_text(const char *text)
{
    return text ? weir_json_bytes(text, strlen(text)) : json_null();
}

json_t *weir_node_pack(const struct weir_node *node, bool places)
{
    if (!node)
        return json_null();

    json_auto_t *children = json_array();

    for (size_t i = 0; i < node->children.count; i++) {
        if (json_array_append_new(children, weir_node_pack(node->children.items[i], places)) < 0)
            return NULL;
    }
    return json_pack("[i, o, o, o, I, O]", node->kind, pack_text(node->key), pack_text(node->value),
                     pack_text(places ? node->file : NULL), places ? (json_int_t)node->line : 0,
                     children);
}

static bool unpack_text(const json_t *packed, size_t index, char **text)
{
    const char *value = json_string_value(json_array_get(packed, index));

    return !value || (*text = strdup(value));
}

struct weir_node *weir_node_unpack(const json_t *packed, struct weir_node *parent)
{
    const json_t *children = json_array_get(packed, CHILDREN);
    struct weir_node *node = children ? calloc(1, sizeof(*node)) : NULL;
    bool whole = node && unpack_text(packed, KEY, &node->key) &&
                 unpack_text(packed, VALUE, &node->value) &&
                 unpack_text(packed, FILE_NAME, &node->file);

    for (size_t i = 0; whole && i < json_array_size(children); i++)
        whole = weir_node_unpack(json_array_get(children, i), node);
    if (!whole || (parent && !WEIR_PUSH(parent->children, node))) {
        weir_node_free(node);
        return NULL;
    }
    node->kind = (enum weir_node_kind)json_integer_value(json_array_get(packed, KIND));
    node->line = json_integer_value(json_array_get(packed, LINE));
    node->parent = parent;
    return node;
}

struct weir_node *weir_node_copy(const struct weir_node *node, struct weir_node *parent)
{
    json_auto_t *packed = weir_node_pack(node, true);

    return weir_node_unpack(packed, parent);
}
