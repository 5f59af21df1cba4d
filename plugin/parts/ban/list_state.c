// SPDX-License-Identifier: GPL-2.0-only
#include "parts/ban/list_state.h"

#include "core/host_names.h"
#include "core/log.h"
#include "core/state_file.h"
#include "core/text.h"

#include <inttypes.h>
#include <string.h>
#include <time.h>

#define LISTS_FILE "lists.json"
#define FIRST_RETRY_SECONDS INT64_C(15)
#define MAX_DOUBLINGS 8

static json_int_t number(const json_t *object, const char *key)
{
    return json_integer_value(json_object_get(object, key));
}

const char *weir_list_terms(const struct weir_list_settings *list, char text[WEIR_LIST_TERMS_SIZE])
{
    const char *texts[] = {list->url, list->file, list->ports, list->protocols};
    uint64_t facts[3 + WEIR_COUNT(texts)] = {list->file ? weir_file_stamp(list->file) : 0,
                                             list->max_shrink, 2 * list->incoming + list->force};

    for (size_t i = 0; i < WEIR_COUNT(texts); i++)
        facts[3 + i] = texts[i] ? weir_hash(texts[i], strlen(texts[i])) : 0;
    /* So that a new certificate is tried at once. */
    facts[0] += list->ca_file ? weir_file_stamp(list->ca_file) : 0;
    snprintf(text, WEIR_LIST_TERMS_SIZE, "%" PRIx64, weir_hash(facts, sizeof(facts)));
    return text;
}

int weir_list_state_save(const char *state_dir, const struct weir_list_settings *list,
                         const char *terms, size_t prefixes, const char *failure,
                         struct weir_error *error)
{
    json_auto_t *all = weir_cache_read(state_dir, LISTS_FILE);
    const json_t *old = json_object_get(all, list->name);
    const char *old_terms = json_string_value(json_object_get(old, "terms"));
    json_int_t now = time(NULL);
    /* Changed settings begin again with the shortest pause. */
    json_int_t failures = old_terms && !strcmp(old_terms, terms) ? number(old, "failures") : 0;
    json_auto_t *update =
        json_pack("{s:{s:I, s:s, s:I, s:I, s:I, s:o}}", list->name, "tried", now, "terms", terms,
                  "refreshed", failure ? number(old, "refreshed") : now, "prefixes",
                  failure ? number(old, "prefixes") : (json_int_t)prefixes, "failures",
                  failure ? failures + 1 : 0, "error", weir_json_text(failure));

    return weir_cache_update(state_dir, LISTS_FILE, update, error);
}

static bool is_due(const struct weir_list_settings *list, const json_t *state)
{
    const char *terms = json_string_value(json_object_get(state, "terms"));
    int64_t failures = number(state, "failures"), pause = list->refresh_ms / 1000;
    int64_t age = time(NULL) - number(state, "tried");
    char text[WEIR_LIST_TERMS_SIZE];

    if (failures > 0)
        pause = WEIR_MIN(pause, FIRST_RETRY_SECONDS << WEIR_MIN(failures - 1, MAX_DOUBLINGS));
    return !terms || age < 0 || age >= pause || strcmp(terms, weir_list_terms(list, text)) != 0;
}

const struct weir_list_settings *weir_lists_find_due(const char *state_dir,
                                                     const struct weir_lists *lists, size_t from)
{
    json_auto_t *all = lists->count ? weir_cache_read(state_dir, LISTS_FILE) : NULL;

    for (size_t i = 0; i < lists->count; i++) {
        const struct weir_list_settings *list = &lists->items[(from + i) % lists->count];

        if (is_due(list, json_object_get(all, list->name)))
            return list;
    }
    return NULL;
}

static void describe_list(const char *name, const json_t *state, json_t *status)
{
    const char *error = json_string_value(json_object_get(state, "error"));
    json_int_t refreshed = number(state, "refreshed"), prefixes = number(state, "prefixes");
    char age[WEIR_DURATION_SIZE], held[128] = "never loaded";

    if (refreshed)
        snprintf(held, sizeof(held), "%lld prefixes, as of %s ago", prefixes,
                 weir_duration_text(WEIR_MAX(time(NULL) - refreshed, 1) * 1000, age));
    json_array_append_new(json_object_get(status, "summary"),
                          json_sprintf("list      %s: %s%s%s", name, held,
                                       error ? "; the last refresh failed: " : "",
                                       error ? error : ""));
    json_object_set_new(json_object_get(status, "lists"), name,
                        json_pack("{s:I, s:o, s:s?}", "prefixes", prefixes, "refreshed",
                                  refreshed ? json_integer(refreshed) : json_null(), "error",
                                  error));
}

const char *weir_lists_describe(const char *state_dir, const struct weir_ban_settings *settings,
                                json_t *status)
{
    json_auto_t *lists = settings->lists.count ? weir_cache_read(state_dir, LISTS_FILE) : NULL;
    json_auto_t *names = weir_cache_read(state_dir, WEIR_NAMES_FILE);
    const json_t *state;
    const char *name, *unloaded = NULL;

    if (lists)
        json_object_set_new(status, "lists", json_object());
    for (size_t i = 0; i < settings->lists.count; i++) {
        name = settings->lists.items[i].name;
        state = json_object_get(lists, name);
        describe_list(name, state, status);
        unloaded = number(state, "failures") && !number(state, "refreshed") ? name : unloaded;
    }
    json_object_foreach (names, name, state) {
        const char *error = json_string_value(json_object_get(state, "error"));

        /* A name that is no longer tried is no longer listed anywhere. */
        if (error && time(NULL) - number(state, "tried") <= 2 * settings->resolve_ms / 1000 + 1)
            json_array_append_new(
                json_object_get(status, "summary"),
                json_sprintf("name      %s: %s; it stands for %zu addresses", name, error,
                             json_array_size(json_object_get(state, "addresses"))));
    }
    return unloaded;
}
