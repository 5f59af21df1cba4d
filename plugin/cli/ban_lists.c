// SPDX-License-Identifier: GPL-2.0-only
/* `weir ban add --replace` and `weir ban refresh`. */
#include "cli/ban.h"

#include "cli/list_reader.h"
#include "core/log.h"
#include "parts/ban/list_state.h"

#include <string.h>

#define COMPLAINTS_MAX 10

static void on_refusal(size_t index, int code, const char *why, void *data)
{
    const struct weir_ban_list *list = data;

    if (list->refusals < COMPLAINTS_MAX)
        weir_log(WEIR_LOG_WARNING, "list %s: %s", list->terms.jail, why);
}

static int replace(const struct weir_ban_options *options, struct weir_ban_list *list,
                   const struct weir_list_settings *source, struct weir_error *error)
{
    const char *name = list->terms.jail;
    struct weir_prefix_set prefixes = {0};
    int faults = weir_list_fetch(source, &prefixes, error);

    list->prefixes = &prefixes;
    list->refused = on_refusal;
    list->data = list;

    int result = faults < 0 ? faults : weir_bans_replace(options->bans, list, error);

    list->prefixes = NULL;
    free(prefixes.list.items);
    if (result < 0)
        weir_log(WEIR_LOG_WARNING, "list %s: %s%s", name, error->text,
                 faults < 0 || result == -ERANGE ? "; the old list stays" : "");
    else if (!options->scheduled || list->added || list->removed)
        weir_print_line("list %s: %zu prefixes, %zu added, %zu removed, %zu refused", name,
                        list->count, list->added, list->removed, list->refusals + faults);
    return result;
}

int weir_ban_replace(struct weir_ban_options *options)
{
    struct weir_ban_list list = {.terms = options->ban,
                                 .max_shrink = options->max_shrink < 0 ? WEIR_MAX_SHRINK
                                                                       : options->max_shrink};
    bool piped = options->word_count == 1 && !strcmp(options->words[0], "-") && !options->file;
    const struct weir_node *jails = weir_node_get(options->settings->tree, "jails");
    struct weir_error error;

    if (!list.terms.jail || list.terms.reason || (options->word_count && !piped)) {
        weir_log(WEIR_LOG_WARNING, "--replace needs --jail and a list, from --file or -, and takes "
                                   "no --reason");
        return WEIR_EXIT_USAGE;
    }
    if (weir_node_get(jails, list.terms.jail))
        return weir_cli_fail(&(struct weir_error){"that jail makes its own bans; name another"});
    if (weir_ban_end(&list.terms) <= weir_unix_ms())
        return weir_cli_fail(&(struct weir_error){"these bans would have expired already"});

    struct weir_list_settings source = {.file = piped ? "-" : options->file};

    snprintf(source.name, sizeof(source.name), "%s", list.terms.jail);
    return replace(options, &list, &source, &error) < 0 ? WEIR_EXIT_FAILED : WEIR_EXIT_DONE;
}

/* The daemon need not hear of a failure that has been noted, since the note delays the next try. */
static int refresh_list(const struct weir_ban_options *options,
                        const struct weir_list_settings *own)
{
    char protocols[WEIR_LINE_SIZE], terms[WEIR_LIST_TERMS_SIZE];
    struct weir_ban_list list = {.terms = {.jail = own->name,
                                           .ports = own->ports,
                                           .protocols = protocols,
                                           .expires = WEIR_FOREVER,
                                           .force = own->force},
                                 .max_shrink = options->max_shrink < 0 ? own->max_shrink
                                                                       : options->max_shrink};
    struct weir_error why, error;

    snprintf(protocols, sizeof(protocols), "%s%s", own->incoming ? WEIR_INCOMING "," : "",
             own->protocols ? own->protocols : "");
    weir_list_terms(own, terms);

    int result = replace(options, &list, own, &why);
    bool stored = !result || result == -ENETDOWN;

    if (weir_list_state_save(options->settings->state_dir, own, terms, list.count,
                             stored ? NULL : why.text, &error) < 0)
        return weir_cli_fail(&error);
    return result < 0 && !options->scheduled ? WEIR_EXIT_FAILED : WEIR_EXIT_DONE;
}

static int refresh_named(const struct weir_ban_options *options, const struct weir_lists *lists,
                         const char *name)
{
    for (size_t i = 0; i < lists->count; i++) {
        if (!strcmp(lists->items[i].name, name))
            return refresh_list(options, &lists->items[i]);
    }
    weir_log(WEIR_LOG_WARNING, "weir.ban.lists has no list named \"%s\"", name);
    return WEIR_EXIT_FAILED;
}

/* Opening the handle has brought the allow list up to date. */
int weir_ban_refresh(struct weir_ban_options *options)
{
    __attribute__((cleanup(weir_ban_settings_free))) struct weir_ban_settings settings;
    int status = options->unresolved ? WEIR_EXIT_FAILED : WEIR_EXIT_DONE;
    struct weir_error error;

    if (weir_ban_settings_read(options->settings, &settings, &error) < 0)
        return WEIR_EXIT_FAILED;
    for (int i = 0; i < options->word_count; i++)
        status |= refresh_named(options, &settings.lists, options->words[i]);
    for (size_t i = 0; !options->word_count && !options->allow && i < settings.lists.count; i++)
        status |= refresh_list(options, &settings.lists.items[i]);
    return status;
}
