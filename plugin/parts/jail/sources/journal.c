// SPDX-License-Identifier: GPL-2.0-only
#include "parts/jail/sources/journal.h"

#include "core/text.h"
#include "parts/jail/sources/log_settings.h"

#include <string.h>

#define BLANKS " \t\n"

size_t weir_journal_next_word(const char **text)
{
    *text += strspn(*text, BLANKS);
    return strcspn(*text, BLANKS);
}

static bool is_match(const char *word)
{
    size_t name = strspn(word, "ABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789_");

    return name > 0 && word[name] == '=' && strncmp(word, "__", 2) != 0;
}

static bool are_matches(const char *text)
{
    size_t words = 0;

    for (size_t size; (size = weir_journal_next_word(&text)); text += size, words++) {
        if (!(size == 1 && *text == '+') && !is_match(text))
            return false;
    }
    return words;
}

static int read_settings(struct weir_journal_jail *jail, const struct weir_node *node,
                         struct weir_error *error)
{
    static const struct weir_field fields[] = {
        {"match", weir_field_texts, offsetof(struct weir_journal_jail, matches), 0, 0},
        {"fallback", weir_field_bool, offsetof(struct weir_journal_jail, fallback), 0, 0},
        {"prefix", weir_field_bool, offsetof(struct weir_journal_jail, prefix), 0, 0},
    };
    int result = 0;
    bool all;

    if (node->kind == WEIR_NODE_MAP)
        result = weir_node_read(node, fields, WEIR_COUNT(fields), jail, error);
    else if (!node->value || !weir_parse_bool(node->value, &all))
        result = weir_field_texts(node, NULL, (void *)&jail->matches, error);
    for (size_t i = 0; result >= 0 && i < weir_node_count(jail->matches); i++) {
        node = weir_node_item(jail->matches, i);
        if (!are_matches(node->value))
            return weir_node_expected(node, error, "journal matches such as _COMM=sshd");
    }
    return result;
}

bool weir_journal_is_fallback(const struct weir_node *jail)
{
    const struct weir_node *node = weir_node_get(jail, weir_journal_source.key);
    struct weir_journal_jail settings = {0};
    struct weir_error reported_by_configure;

    return node && read_settings(&settings, node, &reported_by_configure) >= 0 && settings.fallback;
}

static int configure(void *self, const struct weir_source_setup *setup, struct weir_error *error)
{
    struct weir_journal_settings *settings = self;

    for (size_t i = 0; i < setup->count; i++) {
        const struct weir_subscriber *jail = &setup->subscribers[i];

        settings->jails[i] = (struct weir_journal_jail){jail->jail, jail->name, .prefix = true};
        if (read_settings(&settings->jails[i], jail->value, error) < 0)
            return -EINVAL;
    }
    settings->count = setup->count;
    return weir_shared_path(weir_node_get(setup->shared, "journal-directory"), &settings->directory,
                            error);
}

const struct weir_source_kind weir_journal_source = {
    .key = "journal",
    .shared_keys = (const char *const[]){"journal-directory", NULL},
    .counters = (const char *const[]){"received", NULL},
    .group = "systemd-journal",
    .size = sizeof(struct weir_journal_settings),
    .configure = configure,
};
