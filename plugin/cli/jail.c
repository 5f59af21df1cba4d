// SPDX-License-Identifier: GPL-2.0-only
#include "cli/cli.h"
#include "cli/jail_alerts.h"
#include "core/address.h"
#include "core/log.h"
#include "core/text.h"
#include "parts/jail/nodes.h"
#include "parts/jail/sources.h"
#include "parts/jail/sources/suricata.h"
#include "sources/journal_entry.h"
#include "worker/filter/filter.h"
#include "worker/filter/log_file.h"

#include <string.h>
#include <sys/socket.h>
#include <time.h>

#define VERDICTS (WEIR_VERDICT_TOO_COSTLY + 1)
#define LINES_PER_PROGRESS (1 << 20)

static const char test_help[] =
    "Usage: weir jail test [-c FILE] --jail NAME [OPTION...] LOG|--journal\n"
    "       weir jail test --regex FAILREGEX [--datepattern PATTERN] [OPTION...] LOG\n\n"
    "Shows the failures that a jail's filter finds in a log, and bans nobody.\n"
    "LOG may be compressed with gzip, and - is standard input.\n"
    "For a jail on Suricata's alerts, it is an eve.json.\n\n"
    "  --jail NAME      a jail in the settings, enabled or not, or a preset\n"
    "  --regex TEXT     an expression to try; give it again for more\n"
    "  --journal        read the journal, with the jail's matches\n"
    "  --home-net LIST  for alerts, in place of the HOME_NET of suricata.yaml\n"
    "  --json           one object for each failure, and nothing else\n"
    "  --quiet          only the totals\n"
    "  --missed         also print the lines that did not match\n"
    "  --ignored        also print the lines that ignoreregex matched\n"
    "  --no-dates       look for no date, as in text from the journal\n"
    "  --now SECONDS    the Unix time by which to place dates that have no year\n";

struct trial {
    const char *config, *jail, *path, *home_net;
    json_t *given; /* a filter from the command line */
    bool json, quiet, missed, ignored, no_dates, journal;
    int64_t now;

    struct weir_settings settings;
    struct weir_node *tree;
    const struct weir_node *node; /* the jail's, in that tree */
    struct weir_line_pieces pieces;
    struct weir_filter *filter;
    struct weir_matcher *matcher;
    struct weir_filter_state *state;
    size_t lines, verdicts[VERDICTS], failures, undated;
    WEIR_VECTOR(size_t) hits; /* for each expression */
};

static void release_trial(struct trial *trial)
{
    json_decref(trial->given);
    weir_settings_free(&trial->settings);
    weir_node_free(trial->tree);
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

/* Leaves the filter NULL for a jail that reads only alerts. */
static int load_filter(struct trial *trial, struct weir_error *error)
{
    WEIR_FREE char *text = trial->given ? json_dumps(trial->given, 0) : NULL;

    if (text)
        return weir_tree_parse(text, "command line", &trial->tree, error) < 0
                   ? -EINVAL
                   : weir_filter_compile(&trial->filter, trial->tree, error);
    if (!(trial->node = weir_jail_find(&trial->tree, trial->settings.tree, trial->jail, error)))
        return -EINVAL;
    if (weir_node_get(trial->node, "filter"))
        return weir_filter_compile(&trial->filter, weir_node_get(trial->node, "filter"), error);
    return weir_source_named(trial->node, &weir_suricata_source) && !trial->journal
               ? 0
               : weir_fail(error, EINVAL, "the jail %.80s has no filter", trial->jail);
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

static void try_text(struct trial *trial, const char *text, size_t length, int64_t time)
{
    struct weir_filter_line line = {text, length, trial->now, time,
                                    weir_line_is_piece(&trial->pieces, text, length)};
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

static void try_line(void *context, const char *text, size_t length)
{
    struct trial *trial = context;

    try_text(trial, text, length, trial->no_dates ? trial->now : 0);
}

static void try_entry(struct trial *trial, sd_journal *journal, bool prefix)
{
    static char text[WEIR_FILTER_MAX_LINE + 2];
    struct weir_journal_names names;
    struct weir_log_entry entry = weir_journal_entry(journal, &names);
    int size = !prefix ? 0
                       : snprintf(text, sizeof(text), "%.*s %.*s%s%.*s%s: ", (int)entry.host.length,
                                  entry.host.start, (int)entry.program.length, entry.program.start,
                                  entry.pid.length ? "[" : "", (int)entry.pid.length,
                                  entry.pid.start, entry.pid.length ? "]" : "");
    size_t length = WEIR_MIN(entry.message.length, sizeof(text) - size);

    memcpy(text + size, entry.message.start, length);
    try_text(trial, text, size + length, prefix ? entry.time : 0);
}

static int try_journal(struct trial *trial, struct weir_error *error)
{
    const struct weir_node *own = weir_source_named(trial->node, &weir_journal_source);
    const struct weir_source_setup setup = {&(struct weir_subscriber){.value = own}, own != NULL,
                                            weir_node_get(trial->settings.tree, "log"), ""};
    struct weir_journal_settings settings = {.jails[0].prefix = true};
    __attribute__((cleanup(sd_journal_closep))) sd_journal *journal = NULL;
    int result = weir_journal_source.configure(&settings, &setup, error);

    if (result < 0)
        return result;
    result = weir_journal_open(&journal, settings.directory, settings.jails);
    while (result >= 0 && (result = sd_journal_next(journal)) > 0)
        try_entry(trial, journal, settings.jails->prefix);
    return result < 0 ? weir_fail(error, -result, "cannot read the journal: %s", strerror(-result))
                      : 0;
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

static int try_filter(struct trial *trial, struct weir_error *error)
{
    trial->matcher = weir_matcher_new();
    trial->state = weir_filter_state_new();
    if (!trial->matcher || !trial->state)
        return weir_fail(error, ENOMEM, "out of memory");

    int result = trial->journal ? try_journal(trial, error)
                                : weir_log_file_read(trial->path, try_line, trial, error);

    if (result == 0 && !trial->json)
        print_totals(trial);
    return result;
}

static int try_alerts(const struct trial *trial, struct weir_error *error)
{
    return weir_try_alerts(
        &(struct weir_alert_trial){
            &trial->settings, weir_source_named(trial->node, &weir_suricata_source), trial->path,
            trial->home_net, trial->json, trial->quiet, trial->missed},
        error);
}

static int run_trial(struct trial *trial)
{
    struct weir_error error;

    if ((!trial->given || trial->journal) && weir_cli_settings(&trial->settings, trial->config) < 0)
        return WEIR_EXIT_FAILED;

    int result = load_filter(trial, &error);

    if (result == 0)
        result = trial->filter ? try_filter(trial, &error) : try_alerts(trial, &error);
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
        {"journal", .flag = &trial.journal},
        {"home-net", .text = &trial.home_net},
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
    if (optind != argc - !trial.journal || !trial.jail == !trial.given)
        return weir_cli_usage(test_help, false);
    trial.path = trial.journal ? "the journal" : argv[optind];
    return run_trial(&trial);
}

int weir_command_jail(const char *config, int argc, char **argv)
{
    static const struct weir_subcommand commands[] = {
        {"status", weir_command_jail_status, "show what the jails read, and who is failing"},
        {"test", command_test, "show the failures that a jail finds in a log"},
    };

    return weir_cli_dispatch(commands, WEIR_COUNT(commands), config, argc, argv);
}
