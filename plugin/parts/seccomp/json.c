// SPDX-License-Identifier: GPL-2.0-only
#include "parts/seccomp/json.h"

#include <inttypes.h>
#include <stdarg.h>
#include <stdio.h>
#include <string.h>

#define DIGITS "0123456789"

/* Whether the text is a number that fits 64 bits, but not Jansson's signed ones. */
static bool is_wide(const char *text, size_t length, uint64_t *value)
{
    if (strspn(text, DIGITS) != length)
        return false;
    errno = 0;
    *value = strtoull(text, NULL, 10);
    return !errno && *value > INT64_MAX;
}

/* The length of the string, number or other character at the start of text. */
static size_t token_length(const char *text)
{
    size_t length = 1;

    if (*text != '"')
        return WEIR_MAX(strspn(text, DIGITS "+-.eE"), 1);
    while (text[length] && text[length] != '"')
        length += text[length] == '\\' && text[length + 1] ? 2 : 1;
    return text[length] ? length + 1 : length;
}

/* Masks often have their top bit set. Such numbers are put in quotes to get them past Jansson. */
static void quote_wide_numbers(char *out, const char *text)
{
    for (size_t length; *text; text += length) {
        uint64_t value;
        bool wide = is_wide(text, length = token_length(text), &value);

        out = mempcpy(out, "\"", wide);
        out = mempcpy(out, text, length);
        out = mempcpy(out, "\"", wide);
    }
    *out = '\0';
}

json_t *weir_seccomp_json_parse(const char *text, struct weir_error *error)
{
    WEIR_FREE char *quoted = malloc(2 * strlen(text) + 1);
    json_error_t problem;
    json_t *root;

    if (!quoted) {
        (void)weir_fail(error, ENOMEM, "out of memory");
        return NULL;
    }
    quote_wide_numbers(quoted, text);
    root = json_loads(quoted, 0, &problem);
    if (!root)
        (void)weir_fail(error, EINVAL, "not a JSON profile: line %d: %s", problem.line,
                        problem.text);
    return root;
}

void weir_seccomp_json_fail(struct weir_seccomp_reader *reader, const char *key, const char *format,
                            ...)
{
    char what[256];
    va_list args;

    if (reader->result)
        return;
    va_start(args, format);
    vsnprintf(what, sizeof(what), format, args);
    va_end(args);
    reader->result = weir_fail(reader->error, EINVAL, "%s%s: %s", reader->place, key, what);
}

void weir_seccomp_json_expect(struct weir_seccomp_reader *reader, const json_t *object,
                              const char *const *known)
{
    const char *key;
    json_t *value;

    json_object_foreach ((json_t *)object, key, value) {
        const char *const *name = known;

        while (*name && strcasecmp(*name, key) != 0)
            name++;
        if (!*name)
            json_object_set_new(reader->ignored, key, json_null());
    }
}

static const json_t *member(const json_t *object, const char *wanted)
{
    const json_t *found = NULL;
    const char *key;
    json_t *value;

    json_object_foreach ((json_t *)object, key, value) {
        if (!strcasecmp(key, wanted))
            found = value;
    }
    return json_is_null(found) ? NULL : found;
}

static const char *type_name(json_type type)
{
    if (type == JSON_STRING)
        return "a string";
    return type == JSON_ARRAY ? "a list" : "an object";
}

const json_t *weir_seccomp_json_get(struct weir_seccomp_reader *reader, const json_t *object,
                                    const char *key, json_type type)
{
    const json_t *value = member(object, key);

    if (!value || json_typeof(value) == type)
        return value;
    weir_seccomp_json_fail(reader, key, "must be %s", type_name(type));
    return NULL;
}

const json_t *weir_seccomp_json_list(struct weir_seccomp_reader *reader, const json_t *object,
                                     const char *key, json_type item_type)
{
    const json_t *list = weir_seccomp_json_get(reader, object, key, JSON_ARRAY);
    const json_t *item;
    size_t i;

    json_array_foreach (list, i, item) {
        if (json_typeof(item) != item_type) {
            weir_seccomp_json_fail(reader, key, "item %zu must be %s", i, type_name(item_type));
            return NULL;
        }
    }
    return list;
}

const char *weir_seccomp_json_text(struct weir_seccomp_reader *reader, const json_t *object,
                                   const char *key)
{
    const json_t *value = weir_seccomp_json_get(reader, object, key, JSON_STRING);

    return value ? json_string_value(value) : "";
}

uint64_t weir_seccomp_json_number(struct weir_seccomp_reader *reader, const json_t *object,
                                  const char *key, uint64_t absent, uint64_t highest)
{
    const json_t *value = member(object, key);
    uint64_t number = json_integer_value(value);
    bool whole = json_is_integer(value) && number <= INT64_MAX;

    if (!value)
        return absent;
    if (json_is_string(value))
        whole = is_wide(json_string_value(value), json_string_length(value), &number);
    if (whole && number <= highest)
        return number;
    weir_seccomp_json_fail(reader, key, "must be a whole number from 0 to %" PRIu64, highest);
    return absent;
}
