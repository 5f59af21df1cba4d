// SPDX-License-Identifier: GPL-2.0-only
#include "cli/cli.h"
#include "core/address.h"
#include "core/log.h"
#include "core/text.h"
#include "parts/jail/settings.h"
#include "worker/filter/filter.h"
#include "worker/filter/log_file.h"

#include <string.h>
#include <sys/socket.h>
#include <time.h>

#define VERDICTS (WEIR_VERDICT_TOO_COSTLY + 1)
#define LINES_PER_PROGRESS (1 << 20)

static const char test_help[] =
    "Usage: weir jail test [-c FILE] --jail NAME [OPTION...] LOG\n"
    "       weir jail test --regex FAILREGEX [--datepattern PATTERN] [OPTION...] LOG\n\n"
    "Shows the failures that a jail's filter finds in a log, and bans nobody.\n"
    "LOG may be compressed with gzip, and - is standard input.\n\n"
    "  --jail NAME      a jail in the settings, enabled or not, or a preset\n"
    "  --regex TEXT     an expression to try; give it again for more\n"
    "  --json           one object for each failure, and nothing else\n"
    "  --quiet          only the totals\n"
    "  --missed         also print the lines that did not match\n"
    "  --ignored        also print the lines that ignoreregex matched\n"
    "  --no-dates       look for no date, as in text from the journal\n"
    "  --now SECONDS    the Unix time by which to place dates that have no year\n";

struct trial {
    const char *config, *jail, *path;
    json_t *given; /* a filter from the command line */
    bool json, quiet, missed, ignored, no_dates;
    int64_t now;

    struct weir_filter *filter;
    struct weir_matcher *matcher;
    struct weir_filter_state *state;
    size_t lines, verdicts[VERDICTS], failures, undated;
    WEIR_VECTOR(size_t) hits; /* for each expression */
};

static void release_trial(struct trial *trial)
{
    json_decref(trial->given);
    weir_filter_free(trial->filter);
    weir_matcher_free(trial->matcher);
    weir_filter_state_free(trial->state);
    free(trial->hits.items);
}

static int add_to_filter(struct trial *trial, const char *key, const char *text)
{
    if (!trial->given)
        trial->given = json_pack("{s[]s[]}", "failregex", "datepattern");
    return json_array_append_new(json_object_get(trial->given, key), json_string(text));
}

static int add_regex(void *trial, char *text, struct weir_error *error)
{
    return add_to_filter(trial, "failregex", text);
}

static int add_datepattern(void *trial, char *text, struct weir_error *error)
{
    return add_to_filter(trial, "datepattern", text);
}

static int load_filter(struct trial *trial)
{
    WEIR_SETTINGS(settings);
    WEIR_FREE char *text = trial->given ? json_dumps(trial->given, 0) : NULL;
    struct weir_error error;
    int result;

    if (text) {
        result = weir_tree_parse(text, "command line", &settings.tree, &error);
        if (result == 0)
            result = weir_filter_compile(&trial->filter, settings.tree, &error);
    } else if (weir_cli_settings(&settings, trial->config) < 0) {
        return WEIR_EXIT_FAILED;
    } else {
        result = weir_jail_load_filter(&trial->filter, settings.tree, trial->jail, &error);
    }
    return result < 0 ? weir_cli_fail(&error) : WEIR_EXIT_DONE;
}

/* NULL if the failure has no address. */
static const char *address_text(const struct weir_failure *failure, char text[WEIR_PREFIX_SIZE])
{
    if (failure->family == AF_UNSPEC)
        return NULL;

    struct weir_prefix prefix = weir_prefix_of(failure->family, failure->address);

    weir_prefix_cut(&prefix, failure->prefix + (failure->family == AF_INET ? WEIR_IPV4_AT : 0));
    return weir_prefix_text(&prefix, text);
}

static void print_json(size_t line, const struct weir_failure *failure)
{
    char address[WEIR_PREFIX_SIZE];
    json_auto_t *record = json_pack(
        "{sI ss? sI so so so* sI}", "line", (json_int_t)line, "ip", address_text(failure, address),
        "count", (json_int_t)failure->count, "time",
        failure->undated ? json_null() : json_integer(failure->time), "host",
        weir_json_bytes(failure->id.start, failure->id.length), "user",
        failure->user.length ? weir_json_bytes(failure->user.start, failure->user.length) : NULL,
        "expression", (json_int_t)failure->expression + 1);

    weir_print_json(record);
}

static void print_text(size_t line, const struct weir_failure *failure)
{
    char buffer[WEIR_PREFIX_SIZE], date[32] = "no date", times[24] = "";
    const char *address = address_text(failure, buffer);
    time_t seconds = failure->time;
    struct tm local;

    if (!failure->undated && localtime_r(&seconds, &local))
        strftime(date, sizeof(date), "%F %T", &local);
    if (failure->count > 1)
        snprintf(times, sizeof(times), ", %u times", failure->count);
    weir_print_line("line %zu: %s, %.*s%s%s%.*s%s", line, date,
                    (int)(address ? strlen(address) : failure->id.length),
                    address ?: failure->id.start, address ? "" : " (no address, never banned)",
                    failure->user.length ? ", user " : "", (int)failure->user.length,
                    failure->user.start, times);
}

static void note_failure(struct trial *trial, const struct weir_failure *failure)
{
    trial->failures += failure->count;
    trial->undated += failure->undated;
    if (WEIR_RESERVE(trial->hits, failure->expression + 1U))
        trial->hits.items[failure->expression] += failure->count;
    if (trial->json)
        print_json(trial->lines, failure);
    else if (!trial->quiet)
        print_text(trial->lines, failure);
}

static void try_line(void *context, const char *text, size_t length)
{
    struct trial *trial = context;
    struct weir_filter_line line = {text, length, trial->now, trial->no_dates ? trial->now : 0};
    struct weir_failure failure;
    enum weir_verdict verdict =
        weir_filter_match(trial->filter, trial->matcher, trial->state, &line, &failure);

    trial->lines++;
    trial->verdicts[verdict]++;
    if (verdict == WEIR_VERDICT_FAILURE)
        note_failure(trial, &failure);
    else if (verdict == WEIR_VERDICT_TOO_LONG || verdict == WEIR_VERDICT_TOO_COSTLY)
        weir_log(WEIR_LOG_WARNING, "%s:%zu: refused, as too %s", trial->path, trial->lines,
                 verdict == WEIR_VERDICT_TOO_LONG ? "long" : "costly to match");
    else if (verdict == WEIR_VERDICT_MISS && trial->missed && !trial->json)
        weir_print_line("line %zu missed: %.*s", trial->lines, (int)length, text);
    else if (verdict == WEIR_VERDICT_IGNORED && trial->ignored && !trial->json)
        weir_print_line("line %zu ignored: %.*s", trial->lines, (int)length, text);
    if (trial->lines % LINES_PER_PROGRESS == 0 && isatty(STDERR_FILENO))
        fprintf(stderr, "%zu lines\r", trial->lines);
}

static void print_totals(const struct trial *trial)
{
    const size_t *verdicts = trial->verdicts;

    for (size_t i = 0; i < trial->hits.room; i++) {
        if (trial->hits.items[i])
            weir_print_line("%8zu by failregex %zu: %s", trial->hits.items[i], i + 1,
                            weir_filter_expression(trial->filter, i));
    }
    printf("Lines: %zu (%zu matched, %zu noted, %zu ignored, %zu missed, %zu refused)\n",
           trial->lines, verdicts[WEIR_VERDICT_FAILURE], verdicts[WEIR_VERDICT_NOTED],
           verdicts[WEIR_VERDICT_IGNORED], verdicts[WEIR_VERDICT_MISS],
           verdicts[WEIR_VERDICT_TOO_LONG] + verdicts[WEIR_VERDICT_TOO_COSTLY]);
    printf("Failures: %zu\n", trial->failures);
    if (trial->undated)
        printf("Matched with no date: %zu (see datepattern)\n", trial->undated);
}

static int run_trial(struct trial *trial)
{
    struct weir_error error;
    int result;

    if (load_filter(trial) != WEIR_EXIT_DONE)
        return WEIR_EXIT_FAILED;
    trial->matcher = weir_matcher_new();
    trial->state = weir_filter_state_new();
    result = trial->matcher && trial->state
                 ? weir_log_file_read(trial->path, try_line, trial, &error)
                 : weir_fail(&error, ENOMEM, "out of memory");
    if (result == 0 && !trial->json)
        print_totals(trial);
    if (result == 0 && (fflush(stdout) != 0 || ferror(stdout)))
        result = weir_fail_errno(&error, "cannot write the results");
    return result < 0 ? weir_cli_fail(&error) : WEIR_EXIT_DONE;
}

static int command_test(const char *config, int argc, char **argv)
{
    __attribute__((cleanup(release_trial))) struct trial trial = {config, .now = time(NULL)};
    const struct weir_option options[] = {
        {"jail", .text = &trial.jail},
        {"regex", .read = add_regex},
        {"datepattern", .read = add_datepattern},
        {"now", .number = &trial.now, .min = 1, .max = INT64_C(99999999999)},
        {"json", .flag = &trial.json},
        {"quiet", 'q', .flag = &trial.quiet},
        {"missed", .flag = &trial.missed},
        {"ignored", .flag = &trial.ignored},
        {"no-dates", .flag = &trial.no_dates},
        {0},
    };
    const struct weir_syntax syntax = {test_help, options, NULL, &trial, WEIR_OPERANDS};
    int status = weir_cli_parse(&syntax, &trial.config, argc, argv);

    if (status >= 0)
        return status;
    if (optind != argc - 1 || !trial.jail == !trial.given)
        return weir_cli_usage(test_help, false);
    trial.path = argv[optind];
    return run_trial(&trial);
}

int weir_command_jail(const char *config, int argc, char **argv)
{
    static const struct weir_subcommand commands[] = {
        {"test", command_test, "show the failures that a jail finds in a log"},
    };

    return weir_cli_dispatch(commands, WEIR_COUNT(commands), config, argc, argv);
}
