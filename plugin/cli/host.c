// SPDX-License-Identifier: GPL-2.0-only
#include "cli/host_cli.h"

#include "core/text.h"
#include "parts/host/detector.h"
#include "parts/host/record.h"

#include <string.h>
#include <time.h>

enum operands {
    NOTHING,
    ANY_PROGRAMS,
    SOME_PROGRAMS,
    FILES,
    ALERTS, /* ids, or with a time, programs */
    SETTING
};

struct verb {
    const char *name, *usage, *options; /* the names of those beside -c and --help */
    enum operands operands;
    weir_host_printer *print;
    const char *summary;
};

#define SOME "[--json] EXECUTABLE... | --pid N | --all", "json pid all", SOME_PROGRAMS

static const struct verb verbs[] = {
    {"ps", "[--threads] [--json]", "json threads", NOTHING, weir_host_print_tasks,
     "list the watched processes"},
    {"profiles", "[--json] [EXECUTABLE...]", "json pid", ANY_PROGRAMS, weir_host_print_profiles,
     "list the profiles and their states"},
    {"show", SOME, weir_host_print_tables, "show a profile's facts, calls and pairs"},
    {"alerts", "[--json] [--since TIME] [--until TIME] [EXECUTABLE...]", "json pid since until",
     ANY_PROGRAMS, weir_host_print_alerts, "list the recent alerts"},
    {"accept",
     "[--json] ID... | --since TIME [--until TIME] [EXECUTABLE...] | --for TIME [EXECUTABLE...]",
     "json since until for", ALERTS, weir_host_print_alerts,
     "take what alerts flagged into their profiles"},
    {"normalize", SOME, weir_host_print_profiles,
     "accept what a profile has learned, and alert on the rest"},
    {"tolerize", SOME, weir_host_print_profiles, "return a profile to training"},
    {"sensitize", SOME, weir_host_print_profiles, "wipe a profile's training table"},
    {"reset", SOME, weir_host_print_profiles, "wipe all of a profile"},
    {"forget", SOME, NULL, "delete the profile of a program that does not run"},
    {"export", "[-o FILE] [EXECUTABLE...]", "json pid o", ANY_PROGRAMS, NULL,
     "write profiles, one JSON object a line"},
    {"import", "[--json] FILE...", "json", FILES, weir_host_print_profiles,
     "take in exported profiles, in place of those for the same programs"},
    {"save", "", "", NOTHING, NULL, "save the profiles now"},
    {"pause", "", "", NOTHING, NULL, "stop learning, alerting and responding"},
    {"resume", "", "", NOTHING, NULL, "go on after a pause"},
    {"set", "[--json] [NAME VALUE]", "json", SETTING, weir_host_print_settings,
     "list the model's settings, or change one until the next reload"},
};

struct arguments {
    const char *config, *output;
    bool json;
    json_t *request;
};

static bool has_window(const json_t *request)
{
    return json_object_get(request, "since") || json_object_get(request, "for");
}

/* A time ago, or a date and time in UTC as `weir host alerts` prints it. */
static int read_moment(json_t *request, const char *name, const char *value,
                       struct weir_error *error)
{
    struct tm parts = {0};
    const char *rest = strptime(value, "%Y-%m-%dT%H:%M", &parts);
    int64_t ago;

    if (rest && *rest == ':')
        rest = strptime(rest, ":%S", &parts);
    if (rest && (!*rest || !strcmp(rest, "Z") || !strcmp(rest, "+0000")))
        return json_object_set_new(request, name, json_integer(timegm(&parts)));
    if (!weir_parse_duration(value, &ago) || ago == WEIR_FOREVER)
        return weir_fail(
            error, EINVAL,
            "--%s takes a time ago, such as 30m, or one in UTC, such as 2031-05-04T22:00", name);
    return json_object_set_new(request, name, json_integer((weir_unix_ms() - ago) / 1000));
}

static int read_since(void *request, char *value, struct weir_error *error)
{
    return read_moment(request, "since", value, error);
}

static int read_until(void *request, char *value, struct weir_error *error)
{
    return read_moment(request, "until", value, error);
}

static int read_for(void *request, char *value, struct weir_error *error)
{
    int64_t length;

    if (!weir_parse_duration(value, &length))
        return weir_fail(error, EINVAL, "--for takes a time such as 30m");
    return json_object_set_new(request, "for", json_integer(length));
}

static bool operands_fit(const struct verb *verb, const json_t *request, int count)
{
    bool all = json_object_get(request, "all"), some = count || json_object_get(request, "pid");

    switch (verb->operands) {
    case SOME_PROGRAMS:
        return all != some;
    case FILES:
        return count;
    case ALERTS:
        if (json_object_get(request, "since"))
            return !json_object_get(request, "for");
        return !json_object_get(request, "until") && (count || has_window(request));
    case SETTING:
        return count == 0 || count == 2;
    default:
        return verb->operands == ANY_PROGRAMS || !count;
    }
}

/* Returns -1 to go on, else the exit status. */
static int parse(const struct verb *verb, struct arguments *arguments, int argc, char **argv)
{
    bool threads = false, all = false;
    int64_t pid = 0;
    const struct weir_option options[] = {
        {"threads", 't', .flag = &threads},
        {"pid", .number = &pid, .min = 1, .max = INT_MAX},
        {"all", .flag = &all},
        {"o", 'o', .text = &arguments->output},
        {"since", .read = read_since},
        {"until", .read = read_until},
        {"for", .read = read_for},
        {"json", .flag = &arguments->json},
        {0},
    };
    char help[WEIR_HELP_SIZE];
    const struct weir_syntax syntax = {help, options, verb->options, arguments->request,
                                       WEIR_OPERANDS};

    snprintf(help, sizeof(help),
             "Usage: weir host %s [-c FILE] %s\n\n%c%s.\n\n" WEIR_HOST_CONFIG_HELP "%s%s%s%s%s%s%s",
             verb->name, verb->usage, verb->summary[0] - 'a' + 'A', verb->summary + 1,
             strstr(verb->options, "threads") ? "  --threads    a line for each thread\n" : "",
             strstr(verb->options, "pid") ? "  --pid N      the profile of that process\n" : "",
             strstr(verb->options, "all") ? "  --all        every profile\n" : "",
             strstr(verb->options, " o") ? "  -o FILE      write there\n" : "",
             strstr(verb->options, "since")
                 ? "  --since TIME, --until TIME\n"
                   "               those first seen between these: 30m for a time ago,\n"
                   "               or 2031-05-04T22:00 in UTC\n"
                 : "",
             strstr(verb->options, "for")
                 ? "  --for TIME   learn new facts for so long, with no alert; 0 ends that\n"
                 : "",
             strstr(verb->options, "json") ? "  --json       one JSON object a line\n" : "");

    int status = weir_cli_parse(&syntax, &arguments->config, argc, argv);

    if (status >= 0)
        return status;
    if (threads)
        json_object_set_new(arguments->request, "threads", json_true());
    if (all)
        json_object_set_new(arguments->request, "all", json_true());
    if (pid)
        json_object_set_new(arguments->request, "pid", json_integer(pid));
    return operands_fit(verb, arguments->request, argc - optind) ? -1 : weir_cli_usage(help, false);
}

/* The kernel cuts a long path in the same place. */
static json_t *as_key(const char *path)
{
    struct weir_host_key key = {0};

    memcpy(key.path, path, strnlen(path, sizeof(key.path) - 1));
    return weir_host_record_write_key(&key);
}

static int add_program(json_t *programs, const char *name, struct weir_error *error)
{
    struct weir_host_spellings names;
    int result = weir_host_spell(&names, name, error);

    if (!result && json_array_append_new(
                       programs, json_pack("[oo]", as_key(names.written), as_key(names.real))))
        return weir_fail(error, ENOMEM, "out of memory");
    return result;
}

static int add_operands(const struct verb *verb, json_t *request, int count, char **operands,
                        struct weir_error *error)
{
    json_auto_t *list = json_array();
    int result = 0;

    if (verb->operands == SETTING && count) {
        json_object_set_new(request, "name", weir_json_bytes(operands[0], strlen(operands[0])));
        json_object_set_new(request, "value", weir_json_bytes(operands[1], strlen(operands[1])));
        return 0;
    }
    if (verb->operands == ALERTS && !has_window(request)) {
        for (int i = 0; i < count; i++)
            json_array_append_new(list, weir_json_bytes(operands[i], strlen(operands[i])));
        return json_object_set(request, "ids", list) ? weir_fail(error, ENOMEM, "out of memory")
                                                     : 0;
    }
    if (json_object_set(request, verb->operands == FILES ? "records" : "programs", list))
        return weir_fail(error, ENOMEM, "out of memory");
    for (int i = 0; !result && i < count; i++)
        result = verb->operands == FILES ? weir_host_read_export(list, operands[i], error)
                                         : add_program(list, operands[i], error);
    return result;
}

static json_t *ask_saved(const struct weir_settings *settings, const json_t *request,
                         struct weir_error *error)
{
    enum weir_host_mode mode =
        weir_host_only_reads(request) ? WEIR_HOST_READING : WEIR_HOST_EDITING;
    struct weir_eve *eve = weir_eve_open(settings);
    struct weir_host *host;
    json_t *answer = NULL;

    if (!eve) {
        (void)weir_fail(error, ENOMEM, "out of memory");
        return NULL;
    }
    if (weir_host_open(&host, mode, settings, NULL, eve, error) == 0) {
        answer = weir_host_command(host, request, error);
        weir_host_close(host, error);
    }
    weir_eve_close(eve);
    return answer;
}

static int carry_out(const struct verb *verb, const struct arguments *arguments,
                     const struct weir_settings *settings, struct weir_error *error)
{
    json_auto_t *answer = weir_host_ask(settings, json_incref(arguments->request), error);

    if (!answer && errno == ECONNREFUSED)
        answer = ask_saved(settings, arguments->request, error);
    if (!answer)
        return -EIO;
    if (!strcmp(verb->name, "export"))
        return weir_host_write_export(answer, arguments->output, error);
    for (size_t i = 0; arguments->json && i < json_array_size(answer); i++)
        weir_print_json(json_array_get(answer, i));
    if (!arguments->json && json_object_get(arguments->request, "for"))
        weir_host_print_profiles(answer);
    else if (!arguments->json && verb->print)
        verb->print(answer);
    return 0;
}

static int run_verb(const char *config, int argc, char **argv)
{
    json_auto_t *request = json_pack("{ss}", "command", argv[0]);
    struct arguments arguments = {.config = config, .request = request};
    const struct verb *verb = verbs;
    WEIR_SETTINGS(settings);
    struct weir_error error;
    int status;

    while (strcmp(verb->name, argv[0]) != 0)
        verb++;
    if ((status = parse(verb, &arguments, argc, argv)) >= 0)
        return status;
    if (weir_cli_settings(&settings, arguments.config) < 0)
        return WEIR_EXIT_FAILED;
    if (add_operands(verb, request, argc - optind, argv + optind, &error) < 0 ||
        carry_out(verb, &arguments, &settings, &error) < 0)
        return weir_cli_fail(&error);
    return WEIR_EXIT_DONE;
}

int weir_command_host(const char *config, int argc, char **argv)
{
    struct weir_subcommand table[WEIR_COUNT(verbs) + 2] = {
        {"run", weir_host_command_run, "run a command, and watch it and all that it starts"},
        {"replay", weir_host_command_replay, "score recorded traces"},
    };

    for (size_t i = 0; i < WEIR_COUNT(verbs); i++)
        table[i + 2] = (struct weir_subcommand){verbs[i].name, run_verb, verbs[i].summary};
    return weir_cli_dispatch(table, WEIR_COUNT(table), config, argc, argv);
}
