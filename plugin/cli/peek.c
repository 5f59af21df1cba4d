// SPDX-License-Identifier: GPL-2.0-only
/* `weir peek`: one JSON object for plugin/cli/weir/probe.py. Each subject has a process of its own,
 * so that one which hangs holds up no other. */
#include "cli/ask.h"
#include "cli/cli.h"
#include "core/text.h"
#include "parts/ban/ban.h"
#include "parts/ban/stats.h"

#include <string.h>

/* A part that hangs slows the live view of the others by this much. */
#define PROMPT_SECONDS 2

static const char help[] = "Usage: weir [-c FILE] peek parts|prompt-parts|bans|census\n\n"
                           "For weir's own commands only; it may change.\n";

static int ask_parts(const struct weir_settings *settings, double seconds, json_t *answer,
                     struct weir_error *error)
{
    json_t *parts = json_array();

    json_object_set_new(answer, "parts", parts);
    weir_add_damage_status(settings->state_dir, parts);
    return weir_ask_parts(settings->run_dir, seconds, parts, error);
}

static int peek_parts(const struct weir_settings *settings, json_t *answer,
                      struct weir_error *error)
{
    return ask_parts(settings, WEIR_ANSWER_SECONDS, answer, error);
}

static int peek_prompt_parts(const struct weir_settings *settings, json_t *answer,
                             struct weir_error *error)
{
    return ask_parts(settings, PROMPT_SECONDS, answer, error);
}

/* As `weir ban status`, but it makes no store and brings no edited setting into force. */
static int peek_bans(const struct weir_settings *settings, json_t *answer, struct weir_error *error)
{
    struct weir_settings folders = *settings;
    /* The mirror ports are not stored with the ban settings. */
    struct weir_node *offload = (struct weir_node *)weir_node_get(settings->tree, "offload");
    struct weir_node tree = {.kind = WEIR_NODE_MAP, .children = {&offload, offload ? 1 : 0, 1}};
    const struct weir_lock_wait wait = {.seconds = WEIR_LOCK_STATUS_SECONDS};
    struct weir_bans *bans;

    folders.tree = &tree;
    folders.incomplete = true;

    int result = weir_ban_stats_check(settings->state_dir, error);

    if (result < 0 || (result = weir_bans_open_waiting(&folders, wait, &bans, error)) < 0)
        return result == -ENOENT ? 0 : result;

    json_t *status = weir_bans_status(bans, error);

    weir_bans_close(bans);
    return status ? json_object_set_new(answer, "status", status) : -EIO;
}

static int peek_census(const struct weir_settings *settings, json_t *answer,
                       struct weir_error *error)
{
    int result = weir_ban_stats_read(settings->state_dir, answer, error);

    return result == -ENOENT ? 0 : result;
}

int weir_command_peek(const char *config, int argc, char **argv)
{
    static const char *const names[] = {"parts", "prompt-parts", "bans", "census"};
    static typeof(peek_parts) *const peeks[] = {peek_parts, peek_prompt_parts, peek_bans,
                                                peek_census};
    int subject = argc == 2 ? weir_word_index(argv[1], names, WEIR_COUNT(names)) : -1;
    WEIR_SETTINGS(settings);
    struct weir_error error;

    if (subject < 0)
        return weir_cli_usage(help, false);

    int result = weir_cli_settings(&settings, config);

    /* As for `weir status`, a wrong setting is reported and the others count. */
    if (result < 0 && result != -EINVAL)
        return WEIR_EXIT_FAILED;

    json_auto_t *answer = json_pack("{s:f, s:s, s:o}", "at", weir_monotonic_seconds(), "version",
                                    WEIR_VERSION, "run_dir", weir_json_text(settings.run_dir));

    if (peeks[subject](&settings, answer, &error) < 0)
        return weir_cli_fail(&error);
    weir_print_json(answer);
    return WEIR_EXIT_DONE;
}
