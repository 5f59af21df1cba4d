// SPDX-License-Identifier: GPL-2.0-only
#include "core/address_list.h"

#include "core/host_names.h"
#include "core/state_file.h"

#include <ctype.h>
#include <fcntl.h>
#include <string.h>
#include <time.h>

#define SEPARATORS " \t\r\n,"
#define BOM "\xef\xbb\xbf"
#define LINE_SIZE 8192
#define FILE_SIZE_MAX (16 << 20)
#define NAME_SIZE_MAX 254
#define DATE_FORM "%Y-%m-%dT%H:%M:%SZ"

static int no_memory(struct weir_error *error)
{
    return weir_fail(error, ENOMEM, "out of memory");
}

/* A mistyped address or keyword must not pass for a name, so a name needs a dot and a letter at the
 * start of its last label. */
static bool is_host_name(const char *word)
{
    size_t size = strlen(word), digits = strspn(word, "0123456789.");
    const char *last = memrchr(word, '.', size - 1);
    int dots = 0;

    for (size_t i = 0; i < size; i++) {
        if (!isalnum((unsigned char)word[i]) && !strchr("-_.", word[i]))
            return false;
        dots += i < digits && word[i] == '.';
    }
    if (size > NAME_SIZE_MAX || *word == '.' || strstr(word, "..") || (dots >= 3 && size < 16))
        return false;
    return isalpha((unsigned char)(last ? last[1] : *word)) &&
           (strchr(word, '.') || !strcmp(word, "localhost"));
}

static bool parse_date(const char *word, int64_t *unix_ms)
{
    static const char *const forms[] = {"%Y-%m-%d", "%Y-%m-%dT%H:%M", "%Y-%m-%dT%H:%M:%S"};

    for (size_t i = 0; word && i < WEIR_COUNT(forms); i++) {
        struct tm parts = {0};
        const char *rest = strptime(word, forms[i], &parts);
        int day = parts.tm_mday;

        if (rest && (!*rest || !strcmp(rest, "Z")))
            return (*unix_ms = timegm(&parts) * INT64_C(1000)) > 0 && parts.tm_mday == day;
    }
    return false;
}

const char *weir_date_text(int64_t unix_ms, char text[WEIR_DATE_SIZE])
{
    time_t seconds = (unix_ms + 999) / 1000;
    struct tm parts;

    strftime(text, WEIR_DATE_SIZE, DATE_FORM, gmtime_r(&seconds, &parts));
    return text;
}

static bool add_text(struct weir_address_list *list, const char *text, enum weir_entry_kind kind)
{
    return WEIR_PUSH(*list, (struct weir_address_entry){.kind = kind}) &&
           (list->items[list->count - 1].text = strdup(text));
}

bool weir_address_list_add_file(struct weir_address_list *list, const char *path,
                                enum weir_entry_kind kind)
{
    return add_text(list, path, kind);
}

static int add_word(struct weir_address_list *list, char *word, bool takes_files,
                    struct weir_error *error)
{
    struct weir_address_entry entry = {.kind = WEIR_ENTRY_PREFIX};

    if (weir_prefix_parse(word, strlen(word), &entry.prefix))
        return WEIR_PUSH(*list, entry) ? 0 : no_memory(error);
    if (takes_files && *word == '/' && !isdigit((unsigned char)word[1]))
        return add_text(list, word, WEIR_ENTRY_FILE) ? 0 : no_memory(error);
    if (!is_host_name(word))
        return weir_fail(error, EINVAL, "\"%.80s\" is not an address, a prefix%s", word,
                         takes_files ? ", a host name with a dot or an absolute path"
                                     : " or a host name with a dot");
    for (char *at = word; *at; at++)
        *at = (char)tolower((unsigned char)*at);
    return add_text(list, word, WEIR_ENTRY_NAME) ? 0 : no_memory(error);
}

int weir_address_list_parse(struct weir_address_list *list, const char *text, bool takes_files,
                            struct weir_error *error)
{
    WEIR_FREE char *copy = strdup(text);
    size_t before = list->count;
    char *rest = NULL;
    int result = 0;

    if (!copy)
        return no_memory(error);
    for (char *at = copy; (at = strpbrk(at, "#;"));)
        memset(at, ' ', strcspn(at, "\r\n"));
    for (char *word = strtok_r(copy, SEPARATORS, &rest); !result && word;
         word = strtok_r(NULL, SEPARATORS, &rest)) {
        if (strcmp(word, "until") != 0 || list->count == before)
            result = add_word(list, word, takes_files, error);
        else if (!parse_date(strtok_r(NULL, SEPARATORS, &rest),
                             &list->items[list->count - 1].until))
            result = weir_fail(error, EINVAL,
                               "\"until\" needs a date such as 2031-03-09 or 2031-03-09T17:00");
    }
    return result;
}

int weir_address_list_read(struct weir_address_list *list, FILE *file, const char *name,
                           struct weir_error *error)
{
    char text[LINE_SIZE];
    struct weir_error why;

    for (size_t line = 1; fgets(text, sizeof(text), file); line++) {
        size_t mark = strncmp(text, BOM, strlen(BOM)) ? 0 : strlen(BOM);

        if (!strchr(text, '\n') && !feof(file))
            return weir_fail(error, EINVAL, "%s: line %zu is too long, or not UTF-8", name, line);
        if (weir_address_list_parse(list, text + mark, false, &why) < 0)
            return weir_fail(error, EINVAL, "%s: line %zu: %s", name, line, why.text);
    }
    return ferror(file) ? weir_fail_errno(error, "%s", name) : 0;
}

int weir_field_addresses(const struct weir_node *node, const struct weir_field *field, void *value,
                         struct weir_error *error)
{
    const struct weir_node *list;
    int result = weir_field_texts(node, field, (void *)&list, error);
    struct weir_error why;

    for (size_t i = 0; !result && i < weir_node_count(node); i++) {
        const struct weir_node *item = weir_node_item(node, i);

        if (weir_address_list_parse(value, item->value, true, &why) < 0)
            return weir_node_fail(item, error, "is \"%.80s\", but %s", item->value, why.text);
    }
    return result;
}

void weir_address_list_free(struct weir_address_list *list)
{
    for (size_t i = 0; i < list->count; i++)
        free(list->items[i].text);
    free(list->items);
    *list = (struct weir_address_list){0};
}

static int read_file(struct weir_address_list *list, const struct weir_address_entry *entry,
                     struct weir_error *error)
{
    struct stat info;

    if (stat(entry->text, &info) < 0)
        return errno == ENOENT && entry->kind == WEIR_ENTRY_OPTIONAL_FILE
                   ? 0
                   : weir_fail_errno(error, "%s", entry->text);
    if (!S_ISREG(info.st_mode) || info.st_size > FILE_SIZE_MAX)
        return weir_fail(error, EINVAL, "%s: not a plain file of at most 16 MB", entry->text);

    WEIR_FCLOSE FILE *file = fopen(entry->text, "re");

    return file ? weir_address_list_read(list, file, entry->text, error)
                : weir_fail_errno(error, "%s", entry->text);
}

/* Goes on after a failure, and returns the first. */
static int expand(struct weir_address_set *set, const struct weir_address_list *list, int64_t now,
                  struct weir_error *error)
{
    struct weir_error later;
    int first = 0;

    for (size_t i = 0; i < list->count; i++) {
        const struct weir_address_entry *entry = &list->items[i];
        struct weir_error *cause = first ? &later : error;
        WEIR_ADDRESS_LIST(inner);
        int result = 0;

        if (entry->until && entry->until <= now)
            continue;
        if (entry->until && (!set->until || entry->until < set->until))
            set->until = entry->until;
        if (entry->kind == WEIR_ENTRY_PREFIX)
            result = WEIR_PUSH(set->prefixes.list, entry->prefix) ? 0 : no_memory(cause);
        else if (entry->kind == WEIR_ENTRY_NAME)
            json_object_set_new(set->names, entry->text, json_null());
        else if (!(result = read_file(&inner, entry, cause)))
            result = expand(set, &inner, now, cause);
        first = first ? first : result;
    }
    return first;
}

static bool add_resolved(struct weir_address_set *set, const char *state_dir)
{
    json_auto_t *known = weir_cache_read(state_dir, WEIR_NAMES_FILE);
    struct weir_prefix prefix;

    for (void *at = json_object_iter(set->names); at; at = json_object_iter_next(set->names, at)) {
        const json_t *name = json_object_get(known, json_object_iter_key(at)), *address;
        size_t i;

        json_array_foreach (json_object_get(name, "addresses"), i, address) {
            if (json_is_string(address) &&
                weir_prefix_parse(json_string_value(address), json_string_length(address),
                                  &prefix) &&
                !WEIR_PUSH(set->prefixes.list, prefix))
                return false;
        }
    }
    return true;
}

static uint64_t stamp_of_files(const struct weir_address_list *list)
{
    uint64_t stamp = 0;

    for (size_t i = 0; i < list->count; i++) {
        if (list->items[i].kind >= WEIR_ENTRY_FILE)
            stamp += weir_file_stamp(list->items[i].text);
    }
    return stamp;
}

static uint64_t stamp_of_names(const struct weir_address_set *set, const char *state_dir)
{
    char path[PATH_MAX];

    return state_dir && json_object_size(set->names)
               ? weir_file_stamp(weir_state_path(state_dir, WEIR_NAMES_FILE, path))
               : 0;
}

int weir_address_set_fill(struct weir_address_set *set, const struct weir_address_list *list,
                          const char *state_dir, struct weir_error *error)
{
    /* Each stamp is taken before the reading, so that no change is missed. */
    struct weir_address_set fresh = {.names = json_object(), .stamp = stamp_of_files(list)};
    int result = expand(&fresh, list, weir_unix_ms(), error);

    fresh.stamp += stamp_of_names(&fresh, state_dir);
    if (!result && state_dir && json_object_size(fresh.names) && !add_resolved(&fresh, state_dir))
        result = no_memory(error);
    weir_prefix_set_sort(&fresh.prefixes);
    if (result < 0) {
        struct weir_prefix_set partial = fresh.prefixes;

        fresh.prefixes = set->prefixes;
        set->prefixes = partial;
    }
    weir_address_set_free(set);
    *set = fresh;
    return result;
}

bool weir_address_set_is_stale(const struct weir_address_set *set,
                               const struct weir_address_list *list, const char *state_dir)
{
    return !set->names || (set->until && set->until <= weir_unix_ms()) ||
           set->stamp != stamp_of_files(list) + stamp_of_names(set, state_dir);
}

void weir_address_set_free(struct weir_address_set *set)
{
    free(set->prefixes.list.items);
    json_decref(set->names);
    *set = (struct weir_address_set){0};
}
