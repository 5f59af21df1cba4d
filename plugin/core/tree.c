// SPDX-License-Identifier: GPL-2.0-only
#include "core/tree.h"

#include "core/text.h"

#include <limits.h>
#include <stdarg.h>
#include <stdio.h>
#include <string.h>

struct weir_node *weir_node_add(struct weir_node *parent, const char *key, const char *file)
{
    struct weir_node *node = calloc(1, sizeof(*node));

    if (node && (!key || (node->key = strdup(key))) && (node->file = strdup(file)) &&
        (!parent || WEIR_PUSH(parent->children, node))) {
        node->parent = parent;
        return node;
    }
    weir_node_free(node);
    return NULL;
}

void weir_node_free(struct weir_node *node)
{
    if (!node)
        return;
    for (size_t i = 0; i < node->children.count; i++)
        weir_node_free(node->children.items[i]);
    free((void *)node->children.items);
    free(node->key);
    free(node->value);
    free(node->file);
    free(node);
}

bool weir_key_is(const char *key, const char *name)
{
    for (; *key && *name; key++, name++) {
        if (*key != *name && !(strchr("-_", *key) && strchr("-_", *name)))
            return false;
    }
    return *key == *name;
}

const struct weir_node *weir_node_get(const struct weir_node *map, const char *name)
{
    for (size_t i = 0; map && map->kind == WEIR_NODE_MAP && i < map->children.count; i++) {
        if (weir_key_is(map->children.items[i]->key, name))
            return map->children.items[i];
    }
    return NULL;
}

size_t weir_node_count(const struct weir_node *node)
{
    if (!node)
        return 0;
    return node->value ? 1 : node->children.count;
}

const struct weir_node *weir_node_item(const struct weir_node *node, size_t index)
{
    return node->value ? node : node->children.items[index];
}

static void dotted_name(const struct weir_node *node, char *name, size_t size)
{
    *name = '\0';
    if (node->parent)
        dotted_name(node->parent, name, size);

    size_t used = strlen(name);

    if (node->key)
        snprintf(name + used, size - used, "%s%s", used ? "." : "", node->key);
}

int(weir_node_fail)(const struct weir_node *node, struct weir_error *error, const char *format, ...)
{
    char name[128], text[sizeof(error->text)];
    va_list args;

    va_start(args, format);
    vsnprintf(text, sizeof(text), format, args);
    va_end(args);
    if (!node)
        return weir_fail(error, EINVAL, "%s", text);
    if (node->kind == WEIR_NODE_FAULT)
        return weir_fail(error, EINVAL, "%s", node->value);
    dotted_name(node, name, sizeof(name));
    if (!node->line)
        return weir_fail(error, EINVAL, "%s: %s %s", node->file, name, text);
    return weir_fail(error, EINVAL, "%s:%zu: %s %s", node->file, node->line, name, text);
}

int(weir_node_expected)(const struct weir_node *node, struct weir_error *error,
                        const char *expected)
{
    if (node && node->value)
        return weir_node_fail(node, error, "is \"%.80s\", but must be %s", node->value, expected);
    return weir_node_fail(node, error, "must be %s", expected);
}

int weir_node_unknown(const struct weir_node *node, struct weir_error *error)
{
    return weir_node_fail(node, error, "is not a setting; docs/reference/settings.md lists them");
}

int weir_node_read(const struct weir_node *map, const struct weir_field *fields, size_t count,
                   void *target, struct weir_error *error)
{
    struct weir_error later;
    int first = 0;

    if (!weir_node_count(map))
        return 0;
    if (map->kind != WEIR_NODE_MAP)
        return weir_node_fail(map, error, "must be a mapping of settings");
    for (size_t i = 0; i < map->children.count; i++) {
        const struct weir_node *node = map->children.items[i];
        const struct weir_field *field = fields;
        struct weir_error *cause = first ? &later : error;
        int result = 0;

        while (field < fields + count && !weir_key_is(node->key, field->name))
            field++;
        if (field == fields + count)
            result = weir_node_unknown(node, cause);
        else if (field->read && node->kind != WEIR_NODE_EMPTY)
            result = field->read(node, field, (char *)target + field->offset, cause);
        first = first ? first : WEIR_MIN(result, 0);
    }
    return first;
}

int weir_field_bool(const struct weir_node *node, const struct weir_field *field, void *value,
                    struct weir_error *error)
{
    if (!node->value || !weir_parse_bool(node->value, value))
        return weir_node_expected(node, error, "yes or no");
    return 0;
}

int weir_field_number(const struct weir_node *node, const struct weir_field *field, void *value,
                      struct weir_error *error)
{
    char expected[80];
    int64_t number;

    if (node->value && weir_parse_number(node->value, field->min, field->max, &number)) {
        *(uint32_t *)value = number;
        return 0;
    }
    snprintf(expected, sizeof(expected), "a number from %lld to %lld", (long long)field->min,
             (long long)field->max);
    return weir_node_expected(node, error, expected);
}

int weir_field_duration(const struct weir_node *node, const struct weir_field *field, void *value,
                        struct weir_error *error)
{
    char bound[WEIR_DURATION_SIZE];
    int64_t time;

    if (!node->value || !weir_parse_duration(node->value, &time) ||
        (time == WEIR_FOREVER && field->min != WEIR_FOREVER))
        return weir_node_expected(node, error, "a time such as 90s, 10m or 1h30m");
    if (time < field->min)
        return weir_node_fail(node, error, "must be at least %s",
                              weir_duration_text(field->min, bound));
    if (field->max && time > field->max)
        return weir_node_fail(node, error, "must be at most %s",
                              weir_duration_text(field->max, bound));
    *(int64_t *)value = time;
    return 0;
}

int weir_field_text(const struct weir_node *node, const struct weir_field *field, void *value,
                    struct weir_error *error)
{
    if (!node->value)
        return weir_node_expected(node, error, "a single value");
    *(const char **)value = node->value;
    return 0;
}

int weir_field_node(const struct weir_node *node, const struct weir_field *field, void *value,
                    struct weir_error *error)
{
    *(const struct weir_node **)value = node;
    return 0;
}

int weir_field_texts(const struct weir_node *node, const struct weir_field *field, void *value,
                     struct weir_error *error)
{
    for (size_t i = 0; i < weir_node_count(node); i++) {
        if (node->kind == WEIR_NODE_MAP || !weir_node_item(node, i)->value)
            return weir_node_expected(node, error, "a value or a list of values");
    }
    return weir_field_node(node, field, value, error);
}

bool weir_names_has(const struct weir_names *names, const char *name)
{
    for (size_t i = 0; i < names->count; i++) {
        if (!strcmp(names->items[i], name))
            return true;
    }
    return false;
}

int weir_field_interfaces(const struct weir_node *node, const struct weir_field *field, void *value,
                          struct weir_error *error)
{
    struct weir_names *names = value;
    const struct weir_node *list;
    int result = weir_field_texts(node, field, (void *)&list, error);

    for (size_t i = 0; !result && i < weir_node_count(node); i++) {
        const char *name = weir_node_item(node, i)->value;

        if (weir_names_has(names, name))
            continue;
        if (strlen(name) >= IF_NAMESIZE || strpbrk(name, " ,/") || names->count == WEIR_NAMES_MAX)
            return weir_node_expected(weir_node_item(node, i), error,
                                      "a list of at most 32 interface names, such as [eth1, eth2]");
        snprintf(names->items[names->count++], IF_NAMESIZE, "%s", name);
    }
    return result;
}

int weir_field_path(const struct weir_node *node, const struct weir_field *field, void *value,
                    struct weir_error *error)
{
    if (node->kind != WEIR_NODE_TEXT)
        return weir_node_expected(node, error, "a single value");
    if (strlen(node->value) >= PATH_MAX)
        return weir_node_expected(node, error, "a path of less than 4096 bytes");
    snprintf(value, PATH_MAX, "%s", node->value);
    return 0;
}

json_t *weir_node_json(const struct weir_node *node)
{
    if (!node || node->kind == WEIR_NODE_EMPTY)
        return json_null();
    if (node->kind == WEIR_NODE_TEXT)
        return weir_json_text(node->value);

    json_t *values = node->kind == WEIR_NODE_MAP ? json_object() : json_array();

    for (size_t i = 0; i < node->children.count; i++) {
        const struct weir_node *child = node->children.items[i];

        if (child->key)
            json_object_set_new(values, child->key, weir_node_json(child));
        else
            json_array_append_new(values, weir_node_json(child));
    }
    return values;
}
