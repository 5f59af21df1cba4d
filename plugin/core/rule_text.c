// SPDX-License-Identifier: GPL-2.0-only
#include "core/rule_text.h"

#include "core/text.h"

#include <string.h>

#define BLANKS " \t"

/* As in Suricata's parser, an option ends at a semicolon that follows no backslash. */
static const char *next_option(const char *at)
{
    while ((at = strchr(at + 1, ';')) && at[-1] == '\\')
        continue;
    return at;
}

/* NULL if the option has another name. */
static const char *value_of(const char *option, const char *name)
{
    option += strspn(option, BLANKS);
    if (strncasecmp(option, name, strlen(name)) != 0)
        return NULL;
    option += strlen(name);
    option += strspn(option, BLANKS);
    return *option == ':' ? option + 1 : NULL;
}

/* Takes the text up to the next comma or semicolon, without the blanks around it. */
static json_t *take_item(const char **at)
{
    const char *start = *at + strspn(*at, BLANKS);
    size_t size = strcspn(start, ",;");

    *at = start + size;
    while (size && strchr(BLANKS, start[size - 1]))
        size--;
    return weir_json_bytes(start, size);
}

json_t *weir_rule_labels(const char *rule)
{
    json_t *labels = json_pack("{s:s, s:[]}", "class", "", "metadata");

    for (const char *at = rule ? strchr(rule, '(') : NULL; at; at = next_option(at)) {
        const char *value = value_of(at + 1, "classtype");

        if (value)
            json_object_set_new(labels, "class", take_item(&value));
        for (value = value_of(at + 1, "metadata"); value; value = *value == ',' ? value + 1 : NULL)
            json_array_append_new(json_object_get(labels, "metadata"), take_item(&value));
    }
    return labels;
}
