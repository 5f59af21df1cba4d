// SPDX-License-Identifier: GPL-2.0-only
/* Reads a tree from YAML the way Suricata does: with includes and dotted names. */
#include "core/tree.h"

#include <stdio.h>
#include <string.h>
#include <sys/stat.h>
#include <yaml.h>

#define FILE_SIZE_MAX (16 << 20)
#define DEPTH_MAX 32
#define NODES_MAX 1000000
#define TEXT_MAX (256 << 20)
#define KEYS_MAX 4096

struct reader {
    struct weir_error *error;
    const struct weir_node *top; /* of a file, from which only one section is taken */
    const char *section;         /* its name */
    size_t nodes, text;          /* aliases and includes can visit one node many times */
};

struct file {
    const char *path;
    yaml_document_t document;
};

static int read_file(struct reader *reader, const char *path, struct weir_node *target, int depth);
static int read_node(struct reader *reader, struct file *file, int index, struct weir_node *target,
                     int depth);

static int no_memory(struct reader *reader)
{
    return weir_fail(reader->error, ENOMEM, "out of memory");
}

static int include(struct reader *reader, const struct file *file, const char *name,
                   struct weir_node *target, int depth)
{
    const char *slash = strrchr(file->path, '/');
    int folder = name[0] == '/' || !slash ? 0 : (int)(slash - file->path + 1);
    WEIR_FREE char *path = NULL;

    if (asprintf(&path, "%.*s%s", folder, file->path, name) < 0) {
        path = NULL;
        return no_memory(reader);
    }
    return read_file(reader, path, target, depth + 1);
}

static bool is_null(const yaml_node_t *node)
{
    const char *value = (const char *)node->data.scalar.value;

    return !*value || (node->data.scalar.style == YAML_PLAIN_SCALAR_STYLE &&
                       (!strcmp(value, "~") || !strcasecmp(value, "null")));
}

/* A mapping that is written twice is merged. Anything else replaces what was there. */
static void become(struct weir_node *node, enum weir_node_kind kind)
{
    if (kind == WEIR_NODE_MAP && node->kind == kind)
        return;
    while (node->children.count)
        weir_node_free(node->children.items[--node->children.count]);
    free(node->value);
    node->value = NULL;
    node->kind = kind;
}

static bool locate(struct weir_node *node, const struct file *file, const yaml_node_t *place)
{
    free(node->file);
    node->line = place->start_mark.line + 1;
    return (node->file = strdup(file->path));
}

static struct weir_node *add_child(struct weir_node *parent, const char *key)
{
    struct weir_node *child = calloc(1, sizeof(*child));

    if (child && (!key || (child->key = strdup(key))) && WEIR_PUSH(parent->children, child)) {
        child->parent = parent;
        return child;
    }
    weir_node_free(child);
    return NULL;
}

static int read_includes(struct reader *reader, struct file *file, int index,
                         struct weir_node *target, int depth)
{
    struct weir_node *names = calloc(1, sizeof(*names));
    int result = names ? read_node(reader, file, index, names, depth + 1) : no_memory(reader);

    for (size_t i = 0; !result && i < weir_node_count(names); i++) {
        if (weir_node_item(names, i)->value)
            result = include(reader, file, weir_node_item(names, i)->value, target, depth + 1);
    }
    weir_node_free(names);
    return result;
}

static int read_pair(struct reader *reader, struct file *file, const yaml_node_pair_t *pair,
                     struct weir_node *target, int depth)
{
    const yaml_node_t *key = yaml_document_get_node(&file->document, pair->key);
    char names[256], *rest = names;

    if (key->type != YAML_SCALAR_NODE)
        return 0;
    snprintf(names, sizeof(names), "%s", key->data.scalar.value);
    if (target == reader->top && !strcmp(names, "include"))
        return read_includes(reader, file, pair->value, target, depth);
    for (const char *name; (name = strsep(&rest, ".")); depth++) {
        if (target == reader->top && !weir_key_is(name, reader->section))
            return 0;
        become(target, WEIR_NODE_MAP);
        if (target->children.count == KEYS_MAX)
            return weir_fail(reader->error, E2BIG, "%s:%zu: more than %d settings in one mapping",
                             file->path, key->start_mark.line + 1, KEYS_MAX);

        struct weir_node *known = (struct weir_node *)weir_node_get(target, name);

        target = known ? known : add_child(target, name);
        if (!target || !locate(target, file, key))
            return no_memory(reader);
        reader->nodes++;
    }
    return read_node(reader, file, pair->value, target, depth);
}

static int read_list(struct reader *reader, struct file *file, const yaml_node_t *node,
                     struct weir_node *target, int depth)
{
    int result = 0;

    become(target, WEIR_NODE_LIST);
    for (const yaml_node_item_t *item = node->data.sequence.items.start;
         !result && item < node->data.sequence.items.top; item++) {
        struct weir_node *child = add_child(target, NULL);

        if (!child || !locate(child, file, yaml_document_get_node(&file->document, *item)))
            return no_memory(reader);
        result = read_node(reader, file, *item, child, depth + 1);
    }
    return result;
}

static int read_node(struct reader *reader, struct file *file, int index, struct weir_node *target,
                     int depth)
{
    const yaml_node_t *node = yaml_document_get_node(&file->document, index);
    int result = 0;

    if (!node || (node->type == YAML_SCALAR_NODE && is_null(node)))
        return 0;
    reader->text += node->type == YAML_SCALAR_NODE ? node->data.scalar.length : 0;
    if (depth > DEPTH_MAX || ++reader->nodes > NODES_MAX || reader->text > TEXT_MAX)
        return weir_fail(reader->error, ELOOP,
                         "%s:%zu: more than %d levels or %d values; do includes form a loop?",
                         file->path, node->start_mark.line + 1, DEPTH_MAX, NODES_MAX);
    if (node->type == YAML_SCALAR_NODE && !strcmp((const char *)node->tag, "!include"))
        return include(reader, file, (const char *)node->data.scalar.value, target, depth);
    if (node->type != YAML_MAPPING_NODE && target == reader->top)
        return weir_fail(reader->error, EBADMSG, "%s: expected settings such as \"weir:\"",
                         file->path);
    if (node->type == YAML_SEQUENCE_NODE)
        return read_list(reader, file, node, target, depth);
    if (node->type == YAML_SCALAR_NODE) {
        become(target, WEIR_NODE_TEXT);
        target->value = strdup((const char *)node->data.scalar.value);
        return target->value ? 0 : no_memory(reader);
    }
    become(target, WEIR_NODE_MAP);
    for (const yaml_node_pair_t *pair = node->data.mapping.pairs.start;
         !result && pair < node->data.mapping.pairs.top; pair++)
        result = read_pair(reader, file, pair, target, depth);
    return result;
}

static int read_stream(struct reader *reader, FILE *stream, const char *path,
                       struct weir_node *target, int depth)
{
    struct file file = {.path = path};
    yaml_parser_t parser;
    int result;

    if (!yaml_parser_initialize(&parser))
        return no_memory(reader);
    yaml_parser_set_input_file(&parser, stream);
    if (yaml_parser_load(&parser, &file.document)) {
        result = read_node(reader, &file, 1, target, depth);
        yaml_document_delete(&file.document);
    } else if (parser.error == YAML_READER_ERROR) {
        result = weir_fail(reader->error, EBADMSG, "%s: %s at byte %zu; save the file as UTF-8",
                           path, parser.problem, parser.problem_offset);
    } else {
        result = weir_fail(reader->error, EBADMSG, "%s:%zu: %s", path, parser.problem_mark.line + 1,
                           parser.problem ? parser.problem : "out of memory");
    }
    yaml_parser_delete(&parser);
    return result;
}

static int read_file(struct reader *reader, const char *path, struct weir_node *target, int depth)
{
    WEIR_FCLOSE FILE *stream = fopen(path, "re");
    struct stat info;

    if (!stream || fstat(fileno(stream), &info) < 0)
        return weir_fail_errno(reader->error, "%s", path);
    if (S_ISDIR(info.st_mode) || info.st_size > FILE_SIZE_MAX)
        return weir_fail(reader->error, EBADMSG, "%s: not a YAML file of at most 16 MB", path);
    return read_stream(reader, stream, path, target, depth);
}

int weir_tree_read_section(const char *path, const char *name, struct weir_node **section,
                           struct weir_error *error)
{
    struct weir_node *top = calloc(1, sizeof(*top));
    struct reader reader = {.error = error, .top = top, .section = name};
    int result = top ? read_file(&reader, path, top, 0) : no_memory(&reader);

    *section = NULL;
    if (!result && top->children.count) {
        *section = top->children.items[--top->children.count];
        (*section)->parent = NULL;
    }
    weir_node_free(top);
    return result;
}

int weir_tree_read(const char *path, struct weir_node **section, struct weir_error *error)
{
    return weir_tree_read_section(path, "weir", section, error);
}

int weir_tree_parse(const char *text, const char *origin, struct weir_node **root,
                    struct weir_error *error)
{
    WEIR_FCLOSE FILE *stream = fmemopen((void *)text, strlen(text), "r");
    struct reader reader = {.error = error};
    int result;

    *root = calloc(1, sizeof(**root));
    if (stream && *root && ((*root)->file = strdup(origin)))
        result = read_stream(&reader, stream, origin, *root, 0);
    else
        result = no_memory(&reader);
    if (result < 0) {
        weir_node_free(*root);
        *root = NULL;
    }
    return result;
}
