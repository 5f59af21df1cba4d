// SPDX-License-Identifier: GPL-2.0-only
/* Reads settings from YAML the way Suricata does: includes, dotted names, _ for -. */
#include "core/settings.h"

#include <stdio.h>
#include <string.h>
#include <sys/stat.h>
#include <yaml.h>

#define FILE_SIZE_MAX (16 << 20)
#define DEPTH_MAX 32
#define NODES_MAX 1000000
#define NAME_SIZE 256

struct reader {
    struct weir_settings *settings;
    struct weir_error *error;
    int wrong;
    size_t nodes; /* aliases and includes can visit one node many times */
};

struct file {
    const char *path;
    yaml_document_t document;
};

static int read_file(struct reader *reader, const char *path, const char *name, int depth);

static bool in_section(const char *name)
{
    return !strcmp(name, "weir") || !strncmp(name, "weir.", 5);
}

static int include(struct reader *reader, const struct file *file, const char *target,
                   const char *name, int depth)
{
    const char *slash = strrchr(file->path, '/');
    int folder = target[0] == '/' || !slash ? 0 : (int)(slash - file->path + 1);
    WEIR_FREE char *path = NULL;

    if (asprintf(&path, "%.*s%s", folder, file->path, target) < 0) {
        path = NULL;
        return weir_fail_errno(reader->error, "%s", file->path);
    }
    return read_file(reader, path, name, depth + 1);
}

static bool is_null(const yaml_node_t *node)
{
    const char *value = (const char *)node->data.scalar.value;

    return !*value || (node->data.scalar.style == YAML_PLAIN_SCALAR_STYLE &&
                       (!strcmp(value, "~") || !strcasecmp(value, "null")));
}

static int read_scalar(struct reader *reader, const struct file *file, const yaml_node_t *node,
                       const char *name, int depth)
{
    const char *value = (const char *)node->data.scalar.value;
    struct weir_error cause;

    if (is_null(node))
        return 0;
    if (!strcmp(name, "include"))
        return include(reader, file, value, "", depth);
    if (!strcmp((const char *)node->tag, "!include"))
        return include(reader, file, value, name, depth);
    if (!in_section(name))
        return weir_fail(reader->error, EBADMSG, "%s: expected settings such as \"weir:\"",
                         file->path);
    if (weir_settings_set(reader->settings, name + (name[4] ? 5 : 4), value, &cause) < 0 &&
        !reader->wrong)
        reader->wrong = weir_fail(reader->error, EINVAL, "%s:%zu: %s", file->path,
                                  node->start_mark.line + 1, cause.text);
    return 0;
}

static int read_node(struct reader *reader, struct file *file, int index, const char *name,
                     int depth);

static int read_pair(struct reader *reader, struct file *file, const yaml_node_pair_t *pair,
                     const char *parent, int depth)
{
    const yaml_node_t *key = yaml_document_get_node(&file->document, pair->key);
    char name[NAME_SIZE];

    if (key->type != YAML_SCALAR_NODE)
        return 0;
    snprintf(name, sizeof(name), "%s%s%s", parent, *parent ? "." : "", key->data.scalar.value);
    for (char *at = name; (at = strchr(at, '_'));)
        *at = '-';
    if (!in_section(name) && strcmp(name, "include") != 0)
        return 0;
    return read_node(reader, file, pair->value, name, depth + 1);
}

static int read_node(struct reader *reader, struct file *file, int index, const char *name,
                     int depth)
{
    const yaml_node_t *node = yaml_document_get_node(&file->document, index);
    int result = 0;

    if (!node)
        return 0;
    if (depth > DEPTH_MAX || ++reader->nodes > NODES_MAX)
        return weir_fail(reader->error, ELOOP,
                         "%s:%zu: more than %d levels or %d values; do includes form a loop?",
                         file->path, node->start_mark.line + 1, DEPTH_MAX, NODES_MAX);
    if (node->type == YAML_SCALAR_NODE)
        return read_scalar(reader, file, node, name, depth);
    if (node->type == YAML_SEQUENCE_NODE) {
        for (const yaml_node_item_t *item = node->data.sequence.items.start;
             !result && item < node->data.sequence.items.top; item++)
            result = read_node(reader, file, *item, name, depth + 1);
        return result;
    }
    for (const yaml_node_pair_t *pair = node->data.mapping.pairs.start;
         !result && pair < node->data.mapping.pairs.top; pair++)
        result = read_pair(reader, file, pair, name, depth);
    return result;
}

static int parse(struct file *file, FILE *stream, struct weir_error *error)
{
    struct stat info;
    yaml_parser_t parser;
    int result = 0;

    if (fstat(fileno(stream), &info) < 0 || !yaml_parser_initialize(&parser))
        return weir_fail_errno(error, "%s", file->path);
    yaml_parser_set_input_file(&parser, stream);
    if (S_ISDIR(info.st_mode) || info.st_size > FILE_SIZE_MAX)
        result = weir_fail(error, EBADMSG, "%s: not a YAML file of at most 16 MB", file->path);
    else if (yaml_parser_load(&parser, &file->document))
        result = 0;
    else if (parser.error == YAML_READER_ERROR)
        result = weir_fail(error, EBADMSG, "%s: %s at byte %zu; save the file as UTF-8", file->path,
                           parser.problem, parser.problem_offset);
    else
        result = weir_fail(error, EBADMSG, "%s:%zu: %s", file->path, parser.problem_mark.line + 1,
                           parser.problem ? parser.problem : "out of memory");
    yaml_parser_delete(&parser);
    return result;
}

static int read_file(struct reader *reader, const char *path, const char *name, int depth)
{
    struct file file = {.path = path};
    FILE *stream = fopen(path, "re");

    if (!stream)
        return weir_fail_errno(reader->error, "%s", path);

    int result = parse(&file, stream, reader->error);

    fclose(stream);
    if (result < 0)
        return result;
    result = read_node(reader, &file, 1, name, depth);
    yaml_document_delete(&file.document);
    return result;
}

int weir_settings_read(struct weir_settings *settings, const char *path, struct weir_error *error)
{
    struct reader reader = {.settings = settings, .error = error};
    int result = read_file(&reader, path, "", 0);

    return result < 0 ? result : reader.wrong;
}
