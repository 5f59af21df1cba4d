// SPDX-License-Identifier: GPL-2.0-only
/* `weir action test`, and the process that the daemon starts for each try of an action. */
#include "cli/cli.h"
#include "core/log.h"
#include "parts/action/service.h"
#include "worker/action/perform.h"

#include <string.h>

#define TEST_BAN_MS 600000

static const char help[] =
    "Usage: weir action test [-c FILE] [--unban] NAME ADDRESS\n\n"
    "Runs an action once, as its user, for a made-up ban of the address in the jail \"test\".\n"
    "Nothing is banned here, but the action really sends its mail, report or rule.\n\n"
    "  --unban   for the end of that ban\n"
    "  -c FILE   weir.yaml, or a suricata.yaml\n";

int weir_command_action_worker(const char *config, int argc, char **argv)
{
    json_auto_t *job = json_loadf(stdin, 0, NULL);

    return weir_action_perform(job);
}

static void on_ended(void *loop, int status, const char *why)
{
    if (status)
        weir_log(WEIR_LOG_WARNING, "the action failed: %s", why);
    sd_event_exit(loop, status ? WEIR_EXIT_FAILED : WEIR_EXIT_DONE);
}

static int try_once(const struct weir_action *action, const struct weir_prefix *prefix,
                    bool is_unban)
{
    int64_t now = weir_unix_ms();
    const struct weir_history_entry entry = {.ban = {.prefix = *prefix,
                                                     .jail = "test",
                                                     .reason = "weir action test",
                                                     .since = now,
                                                     .expires = now + TEST_BAN_MS},
                                             .source = *prefix};
    json_auto_t *job = json_pack("{s:O, s:o}", "setup", action->setup, "event",
                                 weir_action_event(&entry, is_unban));
    __attribute__((cleanup(sd_event_unrefp))) sd_event *loop = NULL;
    struct weir_action_process process;
    struct weir_error error = {"cannot make an event loop"};

    if (sd_event_new(&loop) < 0 ||
        weir_action_process_start(&process, loop, job, on_ended, loop, &error) < 0)
        return weir_cli_fail(&error);
    if (sd_event_loop(loop))
        return WEIR_EXIT_FAILED;
    weir_print_line("the action %s has worked", action->name);
    return WEIR_EXIT_DONE;
}

static int command_test(const char *config, int argc, char **argv)
{
    WEIR_SETTINGS(settings);
    WEIR_ACTIONS(actions);
    struct weir_prefix prefix;
    struct weir_error error;
    bool is_unban = false;
    const struct weir_option options[] = {{"unban", .flag = &is_unban}, {0}};
    const struct weir_syntax syntax = {help, options, .operands = WEIR_OPERANDS};
    int status = weir_cli_parse(&syntax, &config, argc, argv);

    if (status >= 0)
        return status;
    if (argc - optind != 2)
        return weir_cli_usage(help, false);
    if (weir_prefix_read(argv[optind + 1], &prefix, &error) < 0) {
        weir_cli_fail(&error);
        return WEIR_EXIT_USAGE;
    }
    if (weir_cli_settings(&settings, config) < 0)
        return WEIR_EXIT_FAILED;
    if (weir_actions_read(&actions, settings.tree, &error) < 0)
        return weir_cli_fail(&error);
    (void)weir_fail(&error, ENOENT, "there is no action named \"%.80s\"", argv[optind]);
    for (size_t i = 0; i < actions.count; i++) {
        const struct weir_action *action = &actions.items[i];

        if (!weir_key_is(argv[optind], action->name))
            continue;
        if (is_unban ? action->on_unban : action->on_ban)
            return try_once(action, &prefix, is_unban);
        (void)weir_fail(&error, EINVAL, "the action %s does not run on %s", action->name,
                        is_unban ? "unbans" : "bans; add --unban");
    }
    return weir_cli_fail(&error);
}

int weir_command_action(const char *config, int argc, char **argv)
{
    static const struct weir_subcommand commands[] = {
        {"test", command_test, "run an action once, for a made-up ban"},
    };

    return weir_cli_dispatch(commands, WEIR_COUNT(commands), config, argc, argv);
}
