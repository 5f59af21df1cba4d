// SPDX-License-Identifier: GPL-2.0-only
#include "cli/host_cli.h"

#include "core/control.h"
#include "core/text.h"
#include "parts/host/detector.h"
#include "parts/host/record.h"

#include <getopt.h>
#include <string.h>

enum operands {
    NOTHING,
    ANY_PROGRAMS,
    SOME_PROGRAMS,
    FILES,
    SETTING
};

struct verb {
    const char *name, *usage, *options; /* the letters of those beside -c and --help */
    enum operands operands;
    weir_host_printer *print;
    const char *summary;
};

#define SOME "[--json] EXECUTABLE... | --pid N | --all", "jpa", SOME_PROGRAMS

static const struct verb verbs[] = {
    {"ps", "[--threads] [--json]", "jt", NOTHING, weir_host_print_tasks,
     "list the watched processes"},
    {"profiles", "[--json] [EXECUTABLE...]", "jp", ANY_PROGRAMS, weir_host_print_profiles,
     "list the profiles and their states"},
    {"show", SOME, weir_host_print_tables, "show a profile's calls and pairs"},
    {"normalize", SOME, weir_host_print_profiles,
     "accept what a profile has learned, and alert on the rest"},
    {"tolerize", SOME, weir_host_print_profiles, "return a profile to training"},
    {"sensitize", SOME, weir_host_print_profiles, "wipe a profile's training table"},
    {"reset", SOME, weir_host_print_profiles, "wipe all of a profile"},
    {"forget", SOME, NULL, "delete the profile of a program that does not run"},
    {"export", "[-o FILE] [EXECUTABLE...]", "jpo", ANY_PROGRAMS, NULL,
     "write profiles, one JSON object a line"},
    {"import", "[--json] FILE...", "j", FILES, weir_host_print_profiles,
     "take in exported profiles, in place of those for the same programs"},
    {"save", "", "", NOTHING, NULL, "save the profiles now"},
    {"pause", "", "", NOTHING, NULL, "stop learning, alerting and responding"},
    {"resume", "", "", NOTHING, NULL, "go on after a pause"},
    {"set", "[--json] [NAME VALUE]", "j", SETTING, weir_host_print_settings,
     "list the model's settings, or change one until the next reload"},
};

struct arguments {
    const char *config, *output;
    bool json;
    json_t *request;
};

static int usage(const struct verb *verb, bool asked)
{
    static const char *const options[] = {
        "t  --threads    a line for each thread\n", "p  --pid N      the profile of that process\n",
        "a  --all        every profile\n",          "o  -o FILE      write there\n",
        "j  --json       one JSON object a line\n",
    };
    FILE *out = asked ? stdout : stderr;

    fprintf(out, "Usage: weir host %s [-c FILE] %s\n\n%c%s.\n\n" WEIR_HOST_CONFIG_HELP, verb->name,
            verb->usage, verb->summary[0] - 'a' + 'A', verb->summary + 1);
    for (size_t i = 0; i < WEIR_COUNT(options); i++) {
        if (strchr(verb->options, options[i][0]))
            fputs(options[i] + 1, out);
    }
    return asked ? WEIR_EXIT_DONE : WEIR_EXIT_USAGE;
}

/* Returns -1 at their end, or the option that is wrong or asks for help. */
static int read_options(const struct verb *verb, struct arguments *arguments, int argc, char **argv)
{
    static const struct option options[] = {
        {"help", no_argument, NULL, 'h'},      {"json", no_argument, NULL, 'j'},
        {"threads", no_argument, NULL, 't'},   {"all", no_argument, NULL, 'a'},
        {"pid", required_argument, NULL, 'p'}, {0},
    };
    int64_t pid;
    int option;

    while ((option = getopt_long(argc, argv, "c:hto:", options, NULL)) != -1) {
        if (option == 'c')
            arguments->config = optarg;
        else if (!strchr(verb->options, option))
            break;
        else if (option == 'j')
            arguments->json = true;
        else if (option == 'o')
            arguments->output = optarg;
        else if (option != 'p')
            json_object_set_new(arguments->request, option == 'a' ? "all" : "threads", json_true());
        else if (!weir_parse_number(optarg, 1, INT_MAX, &pid) ||
                 json_object_set_new(arguments->request, "pid", json_integer(pid)))
            return '?';
    }
    return option;
}

static bool operands_fit(const struct verb *verb, const json_t *request, int count)
{
    bool all = json_object_get(request, "all"), some = count || json_object_get(request, "pid");

    switch (verb->operands) {
    case SOME_PROGRAMS:
        return all != some;
    case FILES:
        return count;
    case SETTING:
        return count == 0 || count == 2;
    default:
        return verb->operands == ANY_PROGRAMS || !count;
    }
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
    if (json_object_set(request, verb->operands == FILES ? "records" : "programs", list))
        return weir_fail(error, ENOMEM, "out of memory");
    for (int i = 0; !result && i < count; i++)
        result = verb->operands == FILES ? weir_host_read_export(list, operands[i], error)
                                         : add_program(list, operands[i], error);
    return result;
}

json_t *weir_host_ask(const struct weir_settings *settings, json_t *request,
                      struct weir_error *error)
{
    char folder[PATH_MAX + NAME_MAX];

    snprintf(folder, sizeof(folder), "%s" WEIR_HOST_SOCKET_FOLDER, settings->run_dir);
    return weir_control_call(folder, "host", request, error);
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
    if (strchr(verb->options, 'o'))
        return weir_host_write_export(answer, arguments->output, error);
    for (size_t i = 0; arguments->json && i < json_array_size(answer); i++)
        weir_print_json(json_array_get(answer, i));
    if (!arguments->json && verb->print)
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
    int option;

    while (strcmp(verb->name, argv[0]) != 0)
        verb++;
    option = read_options(verb, &arguments, argc, argv);
    if (option != -1 || !operands_fit(verb, request, argc - optind))
        return usage(verb, option == 'h');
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
