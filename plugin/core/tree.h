/* SPDX-License-Identifier: GPL-2.0-only */
/* Settings as a tree that remembers where each was written, and tables that read a mapping. */
#pragma once

#include "core/util.h"

#include <jansson.h>

#include <net/if.h>

#define WEIR_NAMES_MAX 32

enum weir_node_kind {
    WEIR_NODE_EMPTY, /* a key with no value */
    WEIR_NODE_TEXT,
    WEIR_NODE_LIST,
    WEIR_NODE_MAP,
    WEIR_NODE_FAULT, /* a section that could not be read; its value says why */
};

struct weir_node {
    enum weir_node_kind kind;
    char *key;   /* as written, and NULL in a list. A dotted key becomes a node for each name. */
    char *value; /* of a text, else NULL */
    char *file;
    size_t line; /* 0 if it is not known */
    struct weir_node *parent;
    WEIR_VECTOR(struct weir_node *) children;
};

struct weir_tree_file {
    struct weir_node *section; /* weir:, or NULL if there is none */
    bool is_suricatas;         /* it has one of Suricata's main sections */
    struct weir_error unread;  /* why some of it, with no sign of weir's settings, is left out */
};

/* Reads the weir: section of a file, following includes, and goes on after a fault. Fails if that
 * section as a whole is unreadable. Of text that is not YAML, it still takes the folders. */
int weir_tree_read(const char *path, struct weir_tree_file *file, struct weir_error *error);

/* Reads one of Suricata's own sections, which is NULL if there is none or after any fault. */
int weir_tree_read_section(const char *path, const char *name, struct weir_node **section,
                           struct weir_error *error);

/* Reads a whole YAML text. Messages call it origin. */
int weir_tree_parse(const char *text, const char *origin, struct weir_node **root,
                    struct weir_error *error);

/* Makes an empty node. parent and key may be NULL. Returns NULL if memory ran out. */
struct weir_node *weir_node_add(struct weir_node *parent, const char *key, const char *file);
void weir_node_free(struct weir_node *node);

/* The functions below take a NULL node as an empty one. */

/* As in Suricata, _ and - in a key are the same. */
bool weir_key_is(const char *key, const char *name);
const struct weir_node *weir_node_get(const struct weir_node *map, const char *name);

/* The items of a list, or the pairs of a mapping. A text counts as a list of itself. */
size_t weir_node_count(const struct weir_node *node);
const struct weir_node *weir_node_item(const struct weir_node *node, size_t index);

/* Fails with EINVAL and "FILE:LINE: NAME " before the text. */
int weir_node_fail(const struct weir_node *node, struct weir_error *error, const char *format, ...)
    __attribute__((format(printf, 3, 4)));

/* The same, with the text: is "VALUE", but must be EXPECTED. */
int weir_node_expected(const struct weir_node *node, struct weir_error *error,
                       const char *expected);

/* The same for a name that no table has. */
int weir_node_unknown(const struct weir_node *node, struct weir_error *error);

struct weir_field;
typedef int weir_field_reader(const struct weir_node *node, const struct weir_field *field,
                              void *value, struct weir_error *error);

struct weir_field {
    const char *name;
    weir_field_reader *read; /* NULL for a key that something else reads */
    size_t offset;
    int64_t min, max; /* for numbers and durations */
};

/* Reads a mapping into target. Absent and empty keys leave their fields alone, and a key that is
 * not in the table is an error. Fails for the first fault, but still reads the other keys. */
int weir_node_read(const struct weir_node *map, const struct weir_field *fields, size_t count,
                   void *target, struct weir_error *error);

struct weir_names {
    char items[WEIR_NAMES_MAX][IF_NAMESIZE];
    size_t count;
};

bool weir_names_has(const struct weir_names *names, const char *name);

weir_field_reader weir_field_interfaces; /* struct weir_names */
weir_field_reader weir_field_path;       /* char[PATH_MAX] */
weir_field_reader weir_field_bool;       /* bool */
weir_field_reader weir_field_number;     /* uint32_t */
weir_field_reader weir_field_duration; /* int64_t milliseconds; a min of WEIR_FOREVER allows that */
weir_field_reader weir_field_text;     /* const char *, which lives as long as the tree */
weir_field_reader weir_field_texts;    /* const struct weir_node *, each item of which is a text */
weir_field_reader weir_field_node;     /* const struct weir_node *, of any kind */

#ifdef __clang_analyzer__
#define weir_node_fail(...) (weir_node_fail(__VA_ARGS__), -1)
#define weir_node_expected(...) (weir_node_expected(__VA_ARGS__), -1)
#endif

/* The values under a node, as texts, lists and objects. Takes NULL. */
json_t *weir_node_json(const struct weir_node *node);
