// SPDX-License-Identifier: GPL-2.0-only
/* `weir ban allow`. */
#include "cli/ban.h"

#include "core/host_names.h"
#include "core/log.h"
#include "core/state_file.h"
#include "parts/ban/settings.h"

#include <string.h>

/* Returns the host name of each address that has one. */
static json_t *find_names(const struct weir_ban_options *options, json_t *timed)
{
    const struct weir_node *ban = weir_node_get(options->settings->tree, "ban");
    json_auto_t *known = weir_cache_read(options->settings->state_dir, WEIR_NAMES_FILE);
    json_t *names = json_object(), *state, *address;
    struct weir_error ignored;
    WEIR_ADDRESS_LIST(list);
    WEIR_ADDRESS_SET(set);
    const char *name;
    size_t i;

    weir_field_addresses(weir_node_get(ban, "allow"), NULL, &list, &ignored);
    weir_address_set_fill(&set, &list, NULL, &ignored);
    json_object_foreach (known, name, state) {
        json_t *addresses = json_object_get(state, "addresses");

        if (!json_object_get(timed, name) && !json_object_get(set.names, name))
            continue;
        if (!json_array_size(addresses))
            weir_log(WEIR_LOG_WARNING, "%s is allowed, but has no address", name);
        json_array_foreach (addresses, i, address)
            json_object_set_new(names, json_string_value(address), json_string(name));
    }
    return names;
}

static int list_allowed(const struct weir_ban_options *options)
{
    const struct weir_prefixes *allowed = &weir_bans_allowed(options->bans)->list;
    struct weir_error error;
    json_auto_t *timed = weir_bans_timed_entries(options->bans, &error);
    json_auto_t *names = find_names(options, timed);

    for (size_t i = 0; i < allowed->count; i++) {
        char text[WEIR_PREFIX_SIZE], date[WEIR_DATE_SIZE];
        const char *name =
            json_string_value(json_object_get(names, weir_prefix_text(&allowed->items[i], text)));
        json_int_t until = json_integer_value(json_object_get(timed, name ? name : text));
        json_auto_t *object = json_pack("{s:s, s:s*, s:o*}", "address", text, "name", name,
                                        "expires", until ? json_integer(until / 1000) : NULL);

        if (options->json)
            weir_print_json(object);
        else
            weir_print_line("%s%s%s%s%s", text, until ? " until " : "",
                            until ? weir_date_text(until, date) : "", name ? " # " : "",
                            name ? name : "");
    }
    return timed ? WEIR_EXIT_DONE : weir_cli_fail(&error);
}

static void on_refusal(size_t index, int code, const char *why, void *status)
{
    weir_log(WEIR_LOG_WARNING, "%s", why);
    *(int *)status = WEIR_EXIT_FAILED;
}

static int read_file(const char *path, struct weir_address_list *list, struct weir_error *error)
{
    if (!strcmp(path, "-"))
        return weir_address_list_read(list, stdin, "standard input", error);

    WEIR_FCLOSE FILE *file = fopen(path, "re");

    return file ? weir_address_list_read(list, file, path, error)
                : weir_fail_errno(error, "%s", path);
}

/* Gives the entries their expiry, and the names their addresses. Returns an exit status. */
static int prepare(const struct weir_ban_options *options, struct weir_address_list *list)
{
    json_auto_t *names = json_object();
    struct weir_error error;

    for (struct weir_address_entry *entry = list->items; entry < list->items + list->count;
         entry++) {
        if (!entry->until && options->ban.expires != WEIR_FOREVER)
            entry->until = options->ban.expires;
        if (entry->text)
            json_object_set_new(names, entry->text, json_null());
    }

    int failed = weir_resolve_names(options->settings->state_dir, names, false, &error);

    if (failed > 0)
        (void)weir_fail(&error, ENOENT,
                        "%d names do not resolve now; they are kept, and tried again", failed);
    return failed ? weir_cli_fail(&error) : WEIR_EXIT_DONE;
}

int weir_ban_allow(struct weir_ban_options *options)
{
    WEIR_ADDRESS_LIST(list);
    struct weir_error error;
    int status = WEIR_EXIT_DONE;

    if (!options->word_count && !options->file)
        return list_allowed(options);
    if (options->file && read_file(options->file, &list, &error) < 0)
        return weir_cli_fail(&error);
    for (int i = 0; i < options->word_count; i++) {
        /* The entry before it would else be allowed for ever. */
        if (!strcmp(options->words[i], "until"))
            return weir_cli_fail(&(struct weir_error){"give --time, or quote 'ENTRY until DATE'"});
        if (weir_address_list_parse(&list, options->words[i], false, &error) < 0)
            status = weir_cli_fail(&error);
    }
    if (list.count && !options->remove)
        status |= prepare(options, &list);
    if (list.count &&
        weir_bans_allow(options->bans, &list, !options->remove, on_refusal, &status, &error) < 0)
        status = weir_cli_fail(&error);
    return status;
}
