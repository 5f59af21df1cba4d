/* SPDX-License-Identifier: GPL-2.0-only */
/* An operator's list of who is spared, such as the allow list and ignoreip: prefixes, host names
 * and files of those, each of which may have an expiry. */
#pragma once

#include "core/prefix_set.h"
#include "core/tree.h"

#include <jansson.h>

#define WEIR_DATE_SIZE 32

enum weir_entry_kind {
    WEIR_ENTRY_PREFIX,
    WEIR_ENTRY_NAME,
    WEIR_ENTRY_FILE,
    WEIR_ENTRY_OPTIONAL_FILE, /* which need not exist */
};

struct weir_address_entry {
    enum weir_entry_kind kind;
    struct weir_prefix prefix;
    char *text;    /* the name or path */
    int64_t until; /* Unix milliseconds, or 0 */
};

struct weir_address_list {
    struct weir_address_entry *items;
    size_t count, room;
};

/* These append to the list, which must be freed even if they fail. */

/* Words between blanks or commas, up to a comment. "until DATE" may follow each. */
int weir_address_list_parse(struct weir_address_list *list, const char *text, bool takes_files,
                            struct weir_error *error);
int weir_address_list_read(struct weir_address_list *list, FILE *file, const char *name,
                           struct weir_error *error);
bool weir_address_list_add_file(struct weir_address_list *list, const char *path,
                                enum weir_entry_kind kind);
weir_field_reader weir_field_addresses;

void weir_address_list_free(struct weir_address_list *list);

#define WEIR_ADDRESS_LIST(name)                                                                    \
    __attribute__((cleanup(weir_address_list_free))) struct weir_address_list name = {0}

/* As "until" takes it. */
const char *weir_date_text(int64_t unix_ms, char text[WEIR_DATE_SIZE]);

/* What a list stood for at one time. */
struct weir_address_set {
    struct weir_prefix_set prefixes;
    json_t *names;  /* an object, as a set */
    uint64_t stamp; /* of the files that it was made from */
    int64_t until;  /* the next expiry, or 0 */
};

/* Reads the list's files, and takes its names' addresses from state-dir unless that is NULL. It
 * asks no DNS. After a failure the set keeps its prefixes, and has the names that were found. */
int weir_address_set_fill(struct weir_address_set *set, const struct weir_address_list *list,
                          const char *state_dir, struct weir_error *error);

/* Whether filling it again may give another result. */
bool weir_address_set_is_stale(const struct weir_address_set *set,
                               const struct weir_address_list *list, const char *state_dir);
void weir_address_set_free(struct weir_address_set *set);

#define WEIR_ADDRESS_SET(name)                                                                     \
    __attribute__((cleanup(weir_address_set_free))) struct weir_address_set name = {0}
