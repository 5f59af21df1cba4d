// SPDX-License-Identifier: GPL-2.0-only
/* `weir ban`: its commands and their options. */
#include "cli/ban.h"

#include "cli/ask.h"
#include "core/log.h"

#include <getopt.h>
#include <string.h>

#define INPUT                                                                                      \
    "  -f, --file FILE  a block list, or - for standard input: an address, prefix or range on\n"   \
    "                   each line, or the lines of `weir ban list --json`\n"
#define PICK_JAIL "  --jail NAME      only this jail's\n"
#define PICK_ORIGIN                                                                                \
    "  --origin NODE    only those that this node of the fleet made; '' for this one\n"
#define PICK_REASON "  --reason TEXT    only those with exactly this reason\n"
#define JSON "  --json           one object a line\n"

static int restore(struct weir_ban_options *options)
{
    struct weir_error error;

    if (weir_bans_restore(options->bans, &error) < 0)
        return weir_cli_fail(&error);
    return weir_bans_check_settings(options->bans, &error) < 0 ? WEIR_EXIT_FAILED : WEIR_EXIT_DONE;
}

static int detach(struct weir_ban_options *options)
{
    struct weir_error error;
    json_auto_t *statuses = json_array();
    const json_t *status;
    size_t i;

    weir_ask_parts(options->settings->run_dir, WEIR_ANSWER_SECONDS, statuses, &error);
    json_array_foreach (statuses, i, status) {
        const char *part = json_string_value(json_object_get(status, "part"));

        if (part && !strcmp(part, "ban"))
            return weir_cli_fail(
                &(struct weir_error){"stop the daemon first; it would attach again"});
    }

    int found = weir_bans_detach(options->settings, &error);

    if (found)
        return found < 0 ? weir_cli_fail(&error) : WEIR_EXIT_DONE;
    /* A misspelt `weir:` hides the folders, and is no fault that weir can see. */
    weir_log(WEIR_LOG_WARNING, "nothing is pinned in %s; is that your pin-dir?",
             options->settings->pin_dir);
    return options->folders_in_doubt ? WEIR_EXIT_FAILED : WEIR_EXIT_DONE;
}

enum operands {
    NONE,
    ONE,
    ANY,
    SOME, /* or a file */
};

static const struct command {
    const char *name, *summary;
    weir_ban_command *run;
    enum operands operands;
    const char *options; /* the letters of those it takes */
    const char *usage, *help;
} commands[] = {
    {"add", "ban addresses or prefixes", weir_ban_add, SOME, "fJtsPprnF",
     "ADDR[/LEN]... [OPTION...]",
     INPUT "  --jail NAME      the jail that they belong to (default: manual)\n"
           "  --time TIME      such as 90s, 10m or 1h30m (default: forever)\n"
           "  --since SECONDS  the Unix time from which --time counts (default: now)\n"
           "  --ports LIST     only these, such as ssh,1000:2000\n"
           "  --protocols LIST only these, such as tcp,udp\n"
           "  --reason TEXT    for `weir ban check` and the EVE record\n"
           "  --failures N     how many led to it, for the EVE record\n"
           "  --force          even if it is very wide, or covers a gateway or resolver\n"},
    {"del", "lift the bans of exactly these addresses or prefixes", weir_ban_del, SOME, "fJoer",
     "ADDR[/LEN]... [OPTION...]",
     INPUT PICK_JAIL PICK_ORIGIN PICK_REASON
     "  --if-exists      it is no failure if there is none\n"},
    {"flush", "lift this node's bans, of one jail or of all", weir_ban_flush, NONE, "Jor",
     "[OPTION...]",
     PICK_JAIL PICK_REASON
     "  --origin NODE    those that this node of the fleet made (default: this one)\n"},
    {"list", "list the bans", weir_ban_list, NONE, "Joj", "[OPTION...]",
     PICK_JAIL PICK_ORIGIN JSON},
    {"check", "say why an address is blocked; exit with 1 if it is not", weir_ban_check, ONE, "j",
     "ADDR [--json]", JSON},
    {"allow", "list the allow list, or add to it", weir_ban_allow, ANY, "dj",
     "[ADDR[/LEN]...] [OPTION...]", "  --del            take them off instead\n" JSON},
    {"status", "show where bans are enforced; exit with 1 if not everywhere", weir_ban_status, NONE,
     "j", "[--json]", JSON},
    {"restore", "attach, and enforce the stored bans and the settings", restore, NONE, "", "", ""},
    {"detach", "remove the program and its pins; the bans stay stored", detach, NONE, "", "", ""},
    {"serve", "answer JSON requests on standard input, as for fail2ban", weir_ban_serve, NONE, "",
     "", ""},
};

static const struct option long_options[] = {
    {"help", no_argument, NULL, 'h'},
    {"file", required_argument, NULL, 'f'},
    {"jail", required_argument, NULL, 'J'},
    {"origin", required_argument, NULL, 'o'},
    {"time", required_argument, NULL, 't'},
    {"since", required_argument, NULL, 's'},
    {"ports", required_argument, NULL, 'P'},
    {"protocols", required_argument, NULL, 'p'},
    {"reason", required_argument, NULL, 'r'},
    {"failures", required_argument, NULL, 'n'},
    {"force", no_argument, NULL, 'F'},
    {"if-exists", no_argument, NULL, 'e'},
    {"del", no_argument, NULL, 'd'},
    {"json", no_argument, NULL, 'j'},
    {0},
};

static int usage(const struct command *command, bool asked)
{
    fprintf(asked ? stdout : stderr, "Usage: weir ban %s %s\n\nTo %s.\n\n", command->name,
            command->usage, command->summary);
    fputs(command->help, asked ? stdout : stderr);
    return weir_cli_usage("  -c FILE          weir.yaml, or a suricata.yaml\n", asked);
}

/* Returns NULL, or what the option's value should have been. */
static const char *take_value(int option, struct weir_ban *ban, int64_t *time)
{
    int64_t number;

    if (option == 't' && (!weir_parse_duration(optarg, time) || !*time))
        return "--time must be forever, or a time such as 90s, 10m or 1h30m";
    if (option == 's' && (!weir_parse_seconds(optarg, &ban->since)))
        return "--since must be a Unix time in seconds";
    if (option == 'n' && !weir_parse_number(optarg, 0, UINT32_MAX, &number))
        return "--failures must be a number";
    ban->failures = option == 'n' ? number : ban->failures;
    ban->jail = option == 'J' ? optarg : ban->jail;
    ban->origin = option == 'o' ? optarg : ban->origin;
    ban->ports = option == 'P' ? optarg : ban->ports;
    ban->protocols = option == 'p' ? optarg : ban->protocols;
    ban->reason = option == 'r' ? optarg : ban->reason;
    return NULL;
}

static bool has_operands(enum operands operands, const struct weir_ban_options *options)
{
    int count = options->word_count;

    return operands == SOME ? count || options->file
                            : operands == ANY || count == (operands == ONE);
}

/* Returns -1 to go on, else the exit status. */
static int parse(const struct command *command, const char **config, int argc, char **argv,
                 struct weir_ban_options *options)
{
    struct weir_ban *ban = &options->ban;
    int64_t time = WEIR_FOREVER;
    struct weir_error error;

    for (int option; (option = getopt_long(argc, argv, "c:f:h", long_options, NULL)) != -1;) {
        if ((option != 'c' && !strchr(command->options, option)) ||
            (option == 'f' && options->file))
            return usage(command, option == 'h');

        const char *fault = take_value(option, ban, &time);

        if (fault) {
            weir_log(WEIR_LOG_WARNING, "%s, not \"%s\"", fault, optarg);
            return WEIR_EXIT_USAGE;
        }
        *config = option == 'c' ? optarg : *config;
        options->file = option == 'f' ? optarg : options->file;
        options->json |= option == 'j';
        options->if_exists |= option == 'e';
        options->remove |= option == 'd';
        ban->force |= option == 'F';
    }
    options->words = argv + optind;
    options->word_count = argc - optind;
    ban->since = ban->since ? ban->since : weir_unix_ms();
    ban->expires = time == WEIR_FOREVER ? time : ban->since + time;
    if (!has_operands(command->operands, options))
        return usage(command, false);
    if (weir_ban_check_terms(ban->jail ? ban->jail : WEIR_MANUAL_JAIL, ban->ports, ban->protocols,
                             &error) == 0)
        return -1;
    weir_cli_fail(&error);
    return WEIR_EXIT_USAGE;
}

static bool holds(const char *folder, const char *entry)
{
    char path[PATH_MAX];

    return (size_t)snprintf(path, sizeof(path), "%s/%s", folder, entry) < sizeof(path) &&
           access(path, F_OK) == 0;
}

/* A folder whose name is misspelt or wrongly indented is still known by what it holds. */
static void find_folder(char folder[PATH_MAX], const char *entry, const struct weir_node *node)
{
    if (node->kind == WEIR_NODE_TEXT && *node->value == '/' && holds(node->value, entry))
        snprintf(folder, PATH_MAX, "%s", node->value);
    for (size_t i = 0; i < node->children.count; i++)
        find_folder(folder, entry, node->children.items[i]);
}

/* No fault in the settings stops a command that lifts bans. */
static int read_settings(const struct command *command, const char *config,
                         struct weir_settings *settings, struct weir_ban_options *options)
{
    int result = weir_cli_settings(settings, config);

    if (command->run != weir_ban_del && command->run != weir_ban_flush && command->run != detach)
        return WEIR_MIN(result, 0);
    options->folders_in_doubt = result == -EINVAL;
    if (settings->tree && !weir_node_get(settings->tree, "state-dir"))
        find_folder(settings->state_dir, "bans.db", settings->tree);
    if (settings->tree && !weir_node_get(settings->tree, "pin-dir"))
        find_folder(settings->pin_dir, "ban/state", settings->tree);
    return options->folders_in_doubt ? 0 : WEIR_MIN(result, 0);
}

static int run(const char *config, int argc, char **argv)
{
    const struct command *command = commands;
    struct weir_ban_options options = {0};
    WEIR_SETTINGS(settings);
    struct weir_error error;

    while (strcmp(command->name, argv[0]) != 0)
        command++;

    int status = parse(command, &config, argc, argv, &options);

    if (status >= 0)
        return status;
    if (read_settings(command, config, &settings, &options) < 0)
        return WEIR_EXIT_FAILED;
    if (command->run != detach && weir_bans_open(&settings, &options.bans, &error) < 0)
        return weir_cli_fail(&error);
    if (options.bans && weir_bans_check_settings(options.bans, &error) < 0 &&
        command->run != weir_ban_add)
        weir_log(WEIR_LOG_WARNING, "%s; using the stored settings", error.text);
    options.settings = &settings;
    options.config = config;
    status = command->run(&options);
    weir_bans_close(options.bans);
    return status;
}

int weir_command_ban(const char *config, int argc, char **argv)
{
    struct weir_subcommand table[WEIR_COUNT(commands)];

    for (size_t i = 0; i < WEIR_COUNT(commands); i++)
        table[i] = (struct weir_subcommand){commands[i].name, run, commands[i].summary};
    return weir_cli_dispatch(table, WEIR_COUNT(table), config, argc, argv);
}
