// SPDX-License-Identifier: GPL-2.0-only
/* `weir ban serve`: a JSON request on each line of input, and an answer to each. */
#include "cli/ban.h"

#include "core/text.h"

#include <string.h>

static void keep_refusal(size_t index, int code, const char *why, void *error)
{
    (void)weir_fail((struct weir_error *)error, -code, "%s", why);
}

static int add(struct weir_bans *bans, const json_t *request, struct weir_error *error)
{
    struct weir_ban ban = {
        .jail = WEIR_MANUAL_JAIL,
        .expires = WEIR_FOREVER,
        .force = json_is_true(json_object_get(request, "force")),
    };
    int result = weir_ban_from_json(request, &ban, error);

    ban.origin = NULL;
    if (!result)
        result = weir_bans_add(bans, &ban, 1, keep_refusal, error, error);
    return result ? result : -EPERM;
}

/* Never touches the bans of other jails or nodes. */
static int lift(struct weir_bans *bans, const json_t *request, bool whole_jail,
                struct weir_error *error)
{
    struct weir_ban ban = {0};
    struct weir_ban_filter filter = {
        .prefix = whole_jail ? NULL : &ban.prefix,
        .jail = json_string_value(json_object_get(request, "jail")),
        .origin = "",
        .reason = json_string_value(json_object_get(request, "only_reason")),
        .only_endless = json_is_true(json_object_get(request, "only_endless")),
    };
    int result = whole_jail ? 0 : weir_ban_from_json(request, &ban, error);

    if (!filter.jail)
        return weir_fail(error, EINVAL, "the request names no jail");
    if (!weir_ban_read_time(request, "spare_since", &filter.spare_since, 0))
        return weir_fail(error, EINVAL, "spare_since must be a Unix time in seconds");
    return result < 0 ? result : weir_bans_remove(bans, &filter, 1, NULL, error);
}

/* Returns how many bans it concerned. */
static int answer(struct weir_bans *bans, const json_t *request, struct weir_error *error)
{
    const char *verb = json_string_value(json_object_get(request, "do"));

    if (verb && !strcmp(verb, "add"))
        return add(bans, request, error);
    if (verb && (!strcmp(verb, "del") || !strcmp(verb, "flush")))
        return lift(bans, request, *verb == 'f', error);
    if (verb && !strcmp(verb, "restore"))
        return weir_bans_restore(bans, error);
    return weir_fail(error, EINVAL,
                     "expected an object whose \"do\" is add, del, flush or restore");
}

/* fail2ban keeps this process for months, and it would refuse every ban until then. */
static void take_corrected_settings(struct weir_ban_options *options)
{
    WEIR_SETTINGS(settings);
    struct weir_bans *fresh;
    struct weir_error ignored;

    if (weir_bans_check_settings(options->bans, &ignored) == 0 ||
        weir_settings_read(&settings, options->config, &ignored) < 0 ||
        weir_bans_open(&settings, &fresh, &ignored) < 0)
        return;
    weir_bans_close(options->bans);
    options->bans = fresh;
}

int weir_ban_serve(struct weir_ban_options *options)
{
    WEIR_FREE char *line = NULL;
    size_t room = 0;

    while (getline(&line, &room, stdin) > 0) {
        take_corrected_settings(options);

        json_auto_t *request = json_loads(line, 0, NULL);
        struct weir_error error;
        int result = answer(options->bans, request, &error);
        json_auto_t *reply = result < 0 ? json_pack("{s:o}", "error", weir_json_text(error.text))
                                        : json_pack("{s:i}", "count", result);

        weir_print_json(reply);
        if (fflush(stdout) < 0)
            return WEIR_EXIT_FAILED;
    }
    return WEIR_EXIT_DONE;
}
