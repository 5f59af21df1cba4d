// SPDX-License-Identifier: GPL-2.0-only
#include "cli/host_cli.h"

#include "core/log.h"
#include "parts/host/replay.h"
#include "parts/host/settings.h"

static const char help[] =
    "Usage: weir host replay [-c FILE] [--json] --train FILE --test FILE\n\n"
    "Trains one profile on recorded traces, makes it normal, and scores each process of other\n"
    "traces, with the code that the kernel runs. A line is PID NUMBER; processes may be\n"
    "interleaved. The window, the frame and the LFC of an alert come from the "
    "settings.\n\n" WEIR_HOST_CONFIG_HELP "  --train FILE may be repeated; - is standard input\n"
    "  --test FILE  likewise\n"
    "  --json       {\"pid\": N, \"calls\": N, \"anomalies\": N, \"max_lfc\": N} for each "
    "process\n";

struct replay_plan {
    const char *config;
    bool json;
    WEIR_VECTOR(const char *) train, test;
};

static void print_scores(const struct weir_host_replay *replay, bool json)
{
    if (!json)
        weir_print_line("%10s %10s %10s %7s", "PID", "CALLS", "ANOMALIES", "MAX LFC");
    for (size_t i = 0; i < replay->scores.count; i++) {
        const struct weir_host_score *score = replay->scores.items[i];
        json_int_t pid = score->pid, calls = (json_int_t)score->calls;
        json_int_t anomalies = (json_int_t)score->anomalies;
        json_auto_t *line = json_pack("{sI sI sI si}", "pid", pid, "calls", calls, "anomalies",
                                      anomalies, "max_lfc", score->max_lfc);

        if (json)
            weir_print_json(line);
        else
            weir_print_line("%10lld %10lld %10lld %7u%s", pid, calls, anomalies, score->max_lfc,
                            score->max_lfc >= replay->model.alert_lfc ? "  alert" : "");
    }
}

static int carry_out(const struct replay_plan *plan, const struct weir_settings *settings,
                     struct weir_error *error)
{
    struct weir_host_settings host;
    struct weir_host_replay replay;
    int result = weir_host_settings_read(&host, settings, error);

    if (result < 0)
        return result;
    weir_host_replay_init(&replay, &host.model);
    for (size_t i = 0; !result && i < plan->train.count; i++)
        result = weir_host_replay_file(&replay, plan->train.items[i], false, error);
    if (!result && replay.profile.ids > WEIR_HOST_SHARED_ID)
        weir_log(WEIR_LOG_WARNING,
                 "the traces have %u different calls; all after the first %d "
                 "count as one in pairs",
                 replay.profile.ids, WEIR_HOST_SHARED_ID - 1);
    for (size_t i = 0; !result && i < plan->test.count; i++) {
        if (!(result = weir_host_replay_file(&replay, plan->test.items[i], true, error)))
            print_scores(&replay, plan->json);
    }
    weir_host_replay_free(&replay);
    return result;
}

static int add_train(void *plan, char *path, struct weir_error *error)
{
    return WEIR_PUSH(((struct replay_plan *)plan)->train, path) ? 0 : -ENOMEM;
}

static int add_test(void *plan, char *path, struct weir_error *error)
{
    return WEIR_PUSH(((struct replay_plan *)plan)->test, path) ? 0 : -ENOMEM;
}

static int parse_and_run(struct replay_plan *plan, int argc, char **argv)
{
    const struct weir_option options[] = {
        {"json", .flag = &plan->json},
        {"train", .read = add_train},
        {"test", .read = add_test},
        {0},
    };
    const struct weir_syntax syntax = {help, options, .data = plan};
    WEIR_SETTINGS(settings);
    struct weir_error error;
    int status = weir_cli_parse(&syntax, &plan->config, argc, argv);

    if (status >= 0)
        return status;
    if (!plan->train.count || !plan->test.count)
        return weir_cli_usage(help, false);
    if (weir_cli_settings(&settings, plan->config) < 0)
        return WEIR_EXIT_FAILED;
    return carry_out(plan, &settings, &error) < 0 ? weir_cli_fail(&error) : WEIR_EXIT_DONE;
}

int weir_host_command_replay(const char *config, int argc, char **argv)
{
    struct replay_plan plan = {.config = config};
    int status = parse_and_run(&plan, argc, argv);

    free((void *)plan.train.items);
    free((void *)plan.test.items);
    return status;
}
