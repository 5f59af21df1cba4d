// SPDX-License-Identifier: GPL-2.0-only
/* Reads a tree from YAML the way Suricata does: with includes and dotted names. */
#include "core/tree.h"

#include "core/text.h"

#include <glob.h>
#include <limits.h>
#include <regex.h>
#include <stdio.h>
#include <string.h>
#include <sys/stat.h>
#include <yaml.h>

#define FILE_SIZE_MAX (16 << 20)
#define DEPTH_MAX 32
#define NODES_MAX 1000000
#define TEXT_MAX (256 << 20)
#define KEYS_MAX 4096
/* libyaml's time grows with the square of these two, also in sections that are not read. */
#define NESTING_MAX 128
#define ANCHORS_MAX 10000
#define SALVAGED_LINES_MAX 100

struct yaml_file {
    const char *path;
    struct stat info;
    const struct yaml_file *outer; /* that includes it */
    yaml_document_t document;
};

struct yaml_reader {
    struct weir_error *error;
    struct weir_node *top; /* of a file, from which only one section is taken */
    const char *section;   /* its name */
    size_t nodes, text;    /* aliases and includes can visit one node many times */
    const struct yaml_file *current;
    struct weir_tree_file *file; /* if it is set, reading goes on after a fault */
    bool lost;                   /* the current fault hides settings of weir */
    struct weir_error first_lost;
};

static int read_file(struct yaml_reader *reader, const char *path, struct weir_node *target,
                     int depth);
static int read_node(struct yaml_reader *reader, struct yaml_file *file, int index,
                     struct weir_node *target, int depth);
static int contain(struct yaml_reader *reader, struct weir_node *target, int result);

static bool is_spent(const struct yaml_reader *reader)
{
    return reader->nodes > NODES_MAX || reader->text > TEXT_MAX;
}

static int no_memory(struct yaml_reader *reader)
{
    return weir_fail(reader->error, ENOMEM, "out of memory");
}

/* A pattern may match nothing, as in an empty folder of drop-ins, but its folder must be there. */
static int include_matches(struct yaml_reader *reader, const char *pattern,
                           struct weir_node *target, int depth)
{
    glob_t found = {0};
    int code = glob(pattern, GLOB_ERR, NULL, &found), result = 0;

    if (code && code != GLOB_NOMATCH)
        result = weir_fail_errno(reader->error, "%s", pattern);
    for (size_t i = 0; !code && !result && i < found.gl_pathc; i++)
        result = contain(reader, target, read_file(reader, found.gl_pathv[i], target, depth));
    globfree(&found);
    return result;
}

static int include(struct yaml_reader *reader, const struct yaml_file *file, const char *name,
                   struct weir_node *target, int depth)
{
    const char *slash = strrchr(file->path, '/');
    int folder = name[0] == '/' || !slash ? 0 : (int)(slash - file->path + 1);
    WEIR_FREE char *path = NULL;

    if (asprintf(&path, "%.*s%s", folder, file->path, name) < 0) {
        path = NULL;
        return no_memory(reader);
    }
    /* Below the sections, a fault frees the target, so no further file could be read into it. */
    if (target == reader->top && strpbrk(name, "*?[") && access(path, F_OK) < 0)
        return include_matches(reader, path, target, depth + 1);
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

static bool locate(struct weir_node *node, const struct yaml_file *file, const yaml_node_t *place)
{
    free(node->file);
    node->line = place->start_mark.line + 1;
    return (node->file = strdup(file->path));
}

static bool has_match(const char *pattern, const char *text, regmatch_t *groups, size_t count)
{
    regex_t regex;

    if (regcomp(&regex, pattern, REG_EXTENDED | REG_NEWLINE) != 0)
        return false;

    bool found = regexec(&regex, text, count, groups, 0) == 0;

    regfree(&regex);
    return found;
}

static bool is_suricatas_key(const char *key)
{
    static const char *const keys[] = {"vars",      "outputs",         "plugins",
                                       "af-packet", "default-log-dir", "rule-files"};

    for (size_t i = 0; i < WEIR_COUNT(keys); i++) {
        if (weir_key_is(key, keys[i]))
            return true;
    }
    return false;
}

/* Keeps a fault where it does least harm: in the section in which it lies, else with the file. */
static int contain(struct yaml_reader *reader, struct weir_node *target, int result)
{
    if (!result || !reader->file)
        return result;
    if (target == reader->top || target->parent == reader->top) {
        struct weir_error *kept =
            reader->lost || target != reader->top ? &reader->first_lost : &reader->file->unread;

        if (!*kept->text)
            *kept = *reader->error;
        reader->lost = false;
        return 0;
    }
    while (target->parent->parent != reader->top)
        target = target->parent;
    become(target, WEIR_NODE_FAULT);
    target->value = strdup(reader->error->text);
    return target->value ? 0 : no_memory(reader);
}

static int read_includes(struct yaml_reader *reader, struct yaml_file *file, int index,
                         struct weir_node *target, int depth)
{
    struct weir_node *names = calloc(1, sizeof(*names));
    int result = names ? read_node(reader, file, index, names, depth + 1) : no_memory(reader);

    for (size_t i = 0; !result && i < weir_node_count(names); i++) {
        if (weir_node_item(names, i)->value)
            result =
                contain(reader, target,
                        include(reader, file, weir_node_item(names, i)->value, target, depth + 1));
    }
    weir_node_free(names);
    return result;
}

/* Takes the next name of a dotted key. As in Suricata, the 0 of af-packet.0.copy-mode is no name,
 * but leads into that item of the list. */
static const char *next_name(char **rest, struct weir_node **target)
{
    const char *name = strsep(rest, ".");
    int64_t index;

    while (name && (*target)->kind == WEIR_NODE_LIST &&
           weir_parse_number(name, 0, (int64_t)(*target)->children.count - 1, &index)) {
        *target = (*target)->children.items[index];
        name = strsep(rest, ".");
    }
    return name;
}

static int read_pair(struct yaml_reader *reader, struct yaml_file *file,
                     const yaml_node_pair_t *pair, struct weir_node *target, int depth)
{
    const yaml_node_t *key = yaml_document_get_node(&file->document, pair->key);
    /* A fault frees what its section holds, so it is kept only by a caller outside of that. */
    bool outside = target == reader->top || (reader->top && target->parent == reader->top);
    char names[256], *rest = names;

    if (key->type != YAML_SCALAR_NODE)
        return 0;
    snprintf(names, sizeof(names), "%s", key->data.scalar.value);
    if (target == reader->top && !strcmp(names, "include"))
        return contain(reader, target, read_includes(reader, file, pair->value, target, depth));
    for (const char *name; (name = next_name(&rest, &target)); depth++) {
        if (reader->top && target == reader->top && !weir_key_is(name, reader->section)) {
            if (reader->file && is_suricatas_key(name))
                reader->file->is_suricatas = true;
            return 0;
        }
        become(target, WEIR_NODE_MAP);
        if (target->children.count == KEYS_MAX) {
            (void)weir_fail(reader->error, E2BIG, "%s:%zu: more than %d settings in one mapping",
                            file->path, key->start_mark.line + 1, KEYS_MAX);
            return outside ? contain(reader, target, -E2BIG) : -E2BIG;
        }

        struct weir_node *known = (struct weir_node *)weir_node_get(target, name);

        target = known ? known : weir_node_add(target, name, file->path);
        if (target && target->kind == WEIR_NODE_FAULT)
            return 0;
        if (!target || !locate(target, file, key))
            return no_memory(reader);
        reader->nodes++;
    }

    int result = read_node(reader, file, pair->value, target, depth);

    return outside ? contain(reader, target, result) : result;
}

static int read_list(struct yaml_reader *reader, struct yaml_file *file, const yaml_node_t *node,
                     struct weir_node *target, int depth)
{
    int result = 0;

    become(target, WEIR_NODE_LIST);
    for (const yaml_node_item_t *item = node->data.sequence.items.start;
         !result && item < node->data.sequence.items.top; item++) {
        struct weir_node *child = weir_node_add(target, NULL, file->path);

        if (!child || !locate(child, file, yaml_document_get_node(&file->document, *item)))
            return no_memory(reader);
        result = read_node(reader, file, *item, child, depth + 1);
    }
    return result;
}

static const char *key_of(struct yaml_file *file, const yaml_node_pair_t *pair)
{
    const yaml_node_t *key = yaml_document_get_node(&file->document, pair->key);

    return key->type == YAML_SCALAR_NODE ? (const char *)key->data.scalar.value : "";
}

/* Notes a key, and returns whether it is new. */
static bool is_first(json_t *seen, const char *key)
{
    char name[256];

    snprintf(name, sizeof(name), "%s", key);
    for (char *at = name; (at = strchr(at, '_'));)
        *at = '-';
    return !json_object_get(seen, name) && !json_object_set_new_nocheck(seen, name, json_true());
}

/* Reads what follows <<: a mapping, or a list of them. The first that has a key gives all its
 * value. */
static int read_merged(struct yaml_reader *reader, struct yaml_file *file, int index, json_t *seen,
                       struct weir_node *target, int depth)
{
    const yaml_node_t *node = yaml_document_get_node(&file->document, index);
    int result = 0;

    reader->nodes++;
    if (node->type == YAML_SCALAR_NODE || depth > DEPTH_MAX || is_spent(reader))
        return weir_fail(reader->error, EBADMSG,
                         "%s:%zu: << needs a mapping or a list of them, and no loop", file->path,
                         node->start_mark.line + 1);
    if (node->type == YAML_SEQUENCE_NODE) {
        for (const yaml_node_item_t *item = node->data.sequence.items.start;
             !result && item < node->data.sequence.items.top; item++)
            result = read_merged(reader, file, *item, seen, target, depth + 1);
        return result;
    }
    for (int merges = 0; merges < 2; merges++) {
        for (const yaml_node_pair_t *pair = node->data.mapping.pairs.start;
             !result && pair < node->data.mapping.pairs.top; pair++, reader->nodes++) {
            bool is_merge = !strcmp(key_of(file, pair), "<<");

            if (is_merge && merges)
                result = read_merged(reader, file, pair->value, seen, target, depth + 1);
            else if (!is_merge && !merges && is_first(seen, key_of(file, pair)))
                result = read_pair(reader, file, pair, target, depth);
        }
    }
    return result;
}

static int read_mapping(struct yaml_reader *reader, struct yaml_file *file, const yaml_node_t *node,
                        struct weir_node *target, int depth)
{
    const yaml_node_pair_t *start = node->data.mapping.pairs.start;
    const yaml_node_pair_t *end = node->data.mapping.pairs.top;
    json_auto_t *seen = NULL;
    int result = 0;

    become(target, WEIR_NODE_MAP);
    for (const yaml_node_pair_t *pair = start; !result && pair < end; pair++) {
        if (strcmp(key_of(file, pair), "<<") != 0)
            continue;
        if (!seen && (seen = json_object())) {
            for (const yaml_node_pair_t *own = start; own < end; own++)
                is_first(seen, key_of(file, own));
        }
        result = seen ? read_merged(reader, file, pair->value, seen, target, depth + 1)
                      : no_memory(reader);
    }
    for (const yaml_node_pair_t *pair = start; !result && pair < end; pair++) {
        if (strcmp(key_of(file, pair), "<<") != 0)
            result = read_pair(reader, file, pair, target, depth);
    }
    return result;
}

static int read_node(struct yaml_reader *reader, struct yaml_file *file, int index,
                     struct weir_node *target, int depth)
{
    const yaml_node_t *node = yaml_document_get_node(&file->document, index);

    if (!node || (node->type == YAML_SCALAR_NODE && is_null(node)))
        return 0;
    reader->text += node->type == YAML_SCALAR_NODE ? node->data.scalar.length : 0;
    reader->nodes++;
    if (depth > DEPTH_MAX || is_spent(reader))
        return weir_fail(reader->error, ELOOP, "%s:%zu: more than %d levels or %d values",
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
    return read_mapping(reader, file, node, target, depth);
}

/* Other faults are left to the parser. */
static int check_limits(struct yaml_reader *reader, const char *text, size_t size, const char *path)
{
    int nesting = 0, anchors = 0;
    yaml_parser_t parser;
    yaml_token_t token;
    size_t line = 0;

    if (!yaml_parser_initialize(&parser))
        return no_memory(reader);
    yaml_parser_set_input_string(&parser, (const unsigned char *)text, size);
    while (nesting <= NESTING_MAX && anchors <= ANCHORS_MAX && yaml_parser_scan(&parser, &token) &&
           token.type != YAML_NO_TOKEN) {
        yaml_token_type_t type = token.type;

        nesting +=
            type == YAML_FLOW_SEQUENCE_START_TOKEN || type == YAML_FLOW_MAPPING_START_TOKEN ||
            type == YAML_BLOCK_SEQUENCE_START_TOKEN || type == YAML_BLOCK_MAPPING_START_TOKEN;
        nesting -= nesting && (type == YAML_FLOW_SEQUENCE_END_TOKEN ||
                               type == YAML_FLOW_MAPPING_END_TOKEN || type == YAML_BLOCK_END_TOKEN);
        anchors += type == YAML_ANCHOR_TOKEN || type == YAML_ALIAS_TOKEN ||
                   type == YAML_TAG_DIRECTIVE_TOKEN;
        line = token.start_mark.line + 1;
        yaml_token_delete(&token);
    }
    yaml_parser_delete(&parser);
    if (nesting > NESTING_MAX)
        return weir_fail(reader->error, EBADMSG, "%s:%zu: nested more than %d levels deep", path,
                         line, NESTING_MAX);
    if (anchors > ANCHORS_MAX)
        return weir_fail(reader->error, EBADMSG, "%s:%zu: more than %d anchors, aliases and tags",
                         path, line, ANCHORS_MAX);
    return 0;
}

static int parse(struct yaml_reader *reader, const char *text, size_t size, struct yaml_file *file)
{
    yaml_parser_t parser;
    int result = check_limits(reader, text, size, file->path);

    if (result < 0)
        return result;
    if (!yaml_parser_initialize(&parser))
        return no_memory(reader);
    yaml_parser_set_input_string(&parser, (const unsigned char *)text, size);
    if (yaml_parser_load(&parser, &file->document))
        result = 0;
    else if (parser.error == YAML_READER_ERROR)
        result = weir_fail(reader->error, EBADMSG, "%s: %s at byte %zu; save the file as UTF-8",
                           file->path, parser.problem, parser.problem_offset);
    else
        result = weir_fail(reader->error, EBADMSG, "%s:%zu: %s", file->path,
                           parser.problem_mark.line + 1,
                           parser.problem ? parser.problem : "out of memory");
    yaml_parser_delete(&parser);
    return result;
}

static void salvage_folder(struct yaml_reader *reader, const char *path, const char *line)
{
    static const char pattern[] = "^([^#]*[ \t{,.\"'])?((state|run|pin)[-_]dir)[\"']?:[ \t]*"
                                  "(\"([^\"]+)\"|'([^']+)'|([^ \t\r#,}\"'[{]+))";
    struct weir_node *section = (struct weir_node *)weir_node_get(reader->top, reader->section);
    regmatch_t groups[8];
    char key[16];

    if (!has_match(pattern, line, groups, WEIR_COUNT(groups)))
        return;

    regmatch_t value = groups[groups[5].rm_so >= 0 ? 5 : groups[6].rm_so >= 0 ? 6 : 7];

    snprintf(key, sizeof(key), "%.*s", groups[2].rm_eo - groups[2].rm_so, line + groups[2].rm_so);
    become(reader->top, WEIR_NODE_MAP);
    if (!section && !(section = weir_node_add(reader->top, reader->section, path)))
        return;
    become(section, WEIR_NODE_MAP);

    struct weir_node *node = weir_node_get(section, key) ? NULL : weir_node_add(section, key, path);

    if (node && (node->value = strndup(line + value.rm_so, value.rm_eo - value.rm_so)))
        node->kind = WEIR_NODE_TEXT;
}

/* Lifting a ban needs the folders even of a file that is not YAML, so its lines are searched. */
static void salvage(struct yaml_reader *reader, const char *path, char *text, bool is_top)
{
    int tries = 0;

    for (const char *line; (line = strsep(&text, "\n"));) {
        char key[32] = "";

        sscanf(line + strspn(line, "\xef\xbb\xbf{\"'"), "%31[-_a-z]", key);
        reader->lost |= is_top && weir_key_is(key, reader->section);
        reader->file->is_suricatas |= is_top && is_suricatas_key(key);
        if (strlen(line) < PATH_MAX && line[strspn(line, " \t")] != '#' &&
            (strstr(line, "-dir") || strstr(line, "_dir")) && tries++ < SALVAGED_LINES_MAX)
            salvage_folder(reader, path, line);
    }
}

static int read_document(struct yaml_reader *reader, struct yaml_file *file,
                         struct weir_node *target, int depth)
{
    reader->current = file;

    int result = read_node(reader, file, 1, target, depth);

    reader->current = file->outer;
    yaml_document_delete(&file->document);
    return result;
}

static int read_file(struct yaml_reader *reader, const char *path, struct weir_node *target,
                     int depth)
{
    WEIR_FCLOSE FILE *stream = fopen(path, "re");
    WEIR_FREE char *text = NULL;
    struct yaml_file file = {.path = path, .outer = reader->current};
    size_t size = 0, room = 0;

    if (is_spent(reader))
        return weir_fail(reader->error, ELOOP, "%s: too much is included", path);
    if (!stream || fstat(fileno(stream), &file.info) < 0)
        return weir_fail_errno(reader->error, "%s", path);
    for (const struct yaml_file *outer = file.outer; outer; outer = outer->outer) {
        if (outer->info.st_dev == file.info.st_dev && outer->info.st_ino == file.info.st_ino)
            return weir_fail(reader->error, ELOOP, "%s is within itself; do includes form a loop?",
                             path);
    }
    while (!feof(stream) && !ferror(stream) && size <= FILE_SIZE_MAX) {
        if (size + BUFSIZ >= room && !weir_grow((void *)&text, &room, size + BUFSIZ + 1, 1))
            return no_memory(reader);
        size += fread(text + size, 1, BUFSIZ, stream);
    }
    if (!text || ferror(stream))
        return weir_fail_errno(reader->error, "%s", path);
    text[size] = '\0';
    reader->text += size;

    int result = size > FILE_SIZE_MAX ? weir_fail(reader->error, EBADMSG,
                                                  "%s: not a YAML file of at most 16 MB", path)
                                      : parse(reader, text, size, &file);

    if (!result)
        return read_document(reader, &file, target, depth);
    if (reader->file && (target == reader->top || target->parent == reader->top))
        salvage(reader, path, text, target == reader->top);
    return result;
}

/* Frees the top of the file, and returns its one section. */
static struct weir_node *take_section(struct weir_node *top)
{
    struct weir_node *section =
        top && top->children.count ? top->children.items[--top->children.count] : NULL;

    if (section)
        section->parent = NULL;
    weir_node_free(top);
    return section;
}

int weir_tree_read_section(const char *path, const char *name, struct weir_node **section,
                           struct weir_error *error)
{
    struct weir_node *top = calloc(1, sizeof(*top));
    struct yaml_reader reader = {.error = error, .top = top, .section = name};
    int result = top ? read_file(&reader, path, top, 0) : no_memory(&reader);

    *section = take_section(top);
    if (result < 0) {
        weir_node_free(*section);
        *section = NULL;
    }
    return result;
}

int weir_tree_read(const char *path, struct weir_tree_file *file, struct weir_error *error)
{
    struct weir_node *top = calloc(1, sizeof(*top));
    struct weir_error fault;
    struct yaml_reader reader = {.error = &fault, .top = top, .section = "weir", .file = file};

    *file = (struct weir_tree_file){0};
    if (!top)
        return weir_fail(error, ENOMEM, "out of memory");
    contain(&reader, top, read_file(&reader, path, top, 0));
    file->section = take_section(top);
    return *reader.first_lost.text ? weir_fail(error, EINVAL, "%s", reader.first_lost.text) : 0;
}

int weir_tree_parse(const char *text, const char *origin, struct weir_node **root,
                    struct weir_error *error)
{
    struct yaml_reader reader = {.error = error};
    struct yaml_file file = {.path = origin};

    *root = weir_node_add(NULL, NULL, origin);

    int result = *root ? parse(&reader, text, strlen(text), &file) : no_memory(&reader);

    if (!result)
        result = read_document(&reader, &file, *root, 0);
    if (result < 0) {
        weir_node_free(*root);
        *root = NULL;
    }
    return result;
}
