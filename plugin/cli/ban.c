// SPDX-License-Identifier: GPL-2.0-only
/* `weir ban`: its commands and their options. */
#include "cli/ban.h"

#include "cli/ask.h"
#include "core/log.h"
#include "parts/ban/settings.h"

#include <string.h>

#define INPUT                                                                                      \
    "  -f, --file FILE  a block list, or - for standard input: an address, prefix or range on\n"   \
    "                   each line, or the lines of `weir ban list --json`\n"
#define PICK_JAIL "  --jail NAME      only this jail's\n"
#define PICK_ORIGIN                                                                                \
    "  --origin NODE    only those that this node of the fleet made; '' for this one\n"
#define PICK_REASON "  --reason TEXT    only those with exactly this reason\n"
#define SHRINK                                                                                     \
    "  --max-shrink N   keep the old list if the new one is over N% shorter (default: 50)\n"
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
        if (weir_status_is_of(status, "ban"))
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
    const char *options; /* the names of those it takes */
    const char *usage, *help;
} commands[] = {
    {"add", "ban addresses or prefixes", weir_ban_add, SOME,
     "file jail time since ports protocols reason failures force replace max-shrink incoming",
     "ADDR[/LEN]... [OPTION...]",
     INPUT "  --jail NAME      the jail that they belong to (default: manual)\n"
           "  --time TIME      such as 90s, 10m or 1h30m (default: forever)\n"
           "  --since SECONDS  the Unix time from which --time counts (default: now)\n"
           "  --ports LIST     only these, such as ssh,1000:2000\n"
           "  --protocols LIST only these, such as tcp,udp\n"
           "  --reason TEXT    for `weir ban check` and the EVE record\n"
           "  --failures N     how many led to it, for the EVE record\n"
           "  --force          even if it is very wide, or covers a gateway or resolver\n"
           "  --incoming       only what opens a connection, so that this host can still call\n"
           "  --replace        make the list all that --jail holds, in one step\n" SHRINK},
    {"refresh", "fetch the block lists of the settings, and resolve allowed names",
     weir_ban_refresh, ANY, "allow max-shrink scheduled", "[LIST...] [OPTION...]",
     "  --allow          only the allow list and ignoreip\n" SHRINK},
    {"del", "lift the bans of exactly these addresses or prefixes", weir_ban_del, SOME,
     "file jail origin if-exists reason", "ADDR[/LEN]... [OPTION...]",
     INPUT PICK_JAIL PICK_ORIGIN PICK_REASON
     "  --if-exists      it is no failure if there is none\n"},
    {"flush", "lift this node's bans, of one jail or of all", weir_ban_flush, NONE,
     "jail origin reason spare-process", "[OPTION...]",
     PICK_JAIL PICK_REASON
     "  --origin NODE    those that this node of the fleet made (default: this one)\n"
     "  --spare-process PID\n"
     "                   not those that began since this process or thread started\n"},
    {"list", "list the bans", weir_ban_list, NONE, "jail origin json", "[OPTION...]",
     PICK_JAIL PICK_ORIGIN JSON},
    {"check", "say why an address is blocked; exit with 1 if it is not", weir_ban_check, ONE,
     "json", "ADDR [--json]", JSON},
    {"allow", "list the allow list, or add to it", weir_ban_allow, ANY, "del json file time",
     "[ADDR[/LEN]|NAME...] [OPTION...]",
     "  -f, --file FILE  addresses, prefixes and host names; - for standard input\n"
     "  --time TIME      such as 90s, 10m or 1h30m (default: forever)\n"
     "  --del            take them off instead\n" JSON},
    {"status", "show where bans are enforced; exit with 1 if not everywhere", weir_ban_status, NONE,
     "json", "[--json]", JSON},
    {"restore", "attach, and enforce the stored bans and the settings", restore, NONE, "", "", ""},
    {"detach", "remove the program and its pins; the bans stay stored", detach, NONE, "", "", ""},
    {"serve", "answer JSON requests on standard input, as for fail2ban", weir_ban_serve, NONE, "",
     "", ""},
};

static int read_file(void *data, char *value, struct weir_error *error)
{
    struct weir_ban_options *options = data;

    if (options->file)
        return -EINVAL;
    options->file = value;
    return 0;
}

/* Until all options are read, expires holds the length of the ban. */
static int read_time(void *data, char *value, struct weir_error *error)
{
    struct weir_ban *ban = &((struct weir_ban_options *)data)->ban;

    if (weir_parse_duration(value, &ban->expires) && ban->expires)
        return 0;
    return weir_fail(error, EINVAL,
                     "--time must be forever, or a time such as 90s, 10m or 1h30m, not \"%s\"",
                     value);
}

static int read_since(void *data, char *value, struct weir_error *error)
{
    if (weir_parse_seconds(value, &((struct weir_ban_options *)data)->ban.since))
        return 0;
    return weir_fail(error, EINVAL, "--since must be a Unix time in seconds, not \"%s\"", value);
}

static int read_failures(void *data, char *value, struct weir_error *error)
{
    int64_t number;

    if (!weir_parse_number(value, 0, UINT32_MAX, &number))
        return weir_fail(error, EINVAL, "--failures must be a number, not \"%s\"", value);
    ((struct weir_ban_options *)data)->ban.failures = number;
    return 0;
}

static int read_process(void *data, char *value, struct weir_error *error)
{
    int64_t pid;

    if (!weir_parse_number(value, 1, INT32_MAX, &pid))
        return weir_fail(error, EINVAL, "--spare-process must be a process id, not \"%s\"", value);
    return weir_process_started_ms((pid_t)pid, &((struct weir_ban_options *)data)->spare_since,
                                   error);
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
    const struct weir_option table[] = {
        {"file", 'f', .read = read_file},
        {"jail", .text = &ban->jail},
        {"origin", .text = &ban->origin},
        {"time", .read = read_time},
        {"since", .read = read_since},
        {"ports", .text = &ban->ports},
        {"protocols", .text = &ban->protocols},
        {"reason", .text = &ban->reason},
        {"failures", .read = read_failures},
        {"spare-process", .read = read_process},
        {"force", .flag = &ban->force},
        {"incoming", .flag = &options->incoming},
        {"replace", .flag = &options->replace},
        {"max-shrink", .number = &options->max_shrink, .max = 100},
        {"allow", .flag = &options->allow},
        {"scheduled", .flag = &options->scheduled},
        {"if-exists", .flag = &options->if_exists},
        {"del", .flag = &options->remove},
        {"json", .flag = &options->json},
        {0},
    };
    char help[WEIR_HELP_SIZE];
    const struct weir_syntax syntax = {help, table, command->options, options, WEIR_OPERANDS};
    struct weir_error error;

    snprintf(
        help, sizeof(help),
        "Usage: weir ban %s %s\n\nTo %s.\n\n%s  -c FILE          weir.yaml, or a suricata.yaml\n",
        command->name, command->usage, command->summary, command->help);
    ban->expires = WEIR_FOREVER;
    options->max_shrink = -1;

    int status = weir_cli_parse(&syntax, config, argc, argv);

    if (status >= 0)
        return status;
    options->words = argv + optind;
    options->word_count = argc - optind;
    ban->since = ban->since ? ban->since : weir_unix_ms();
    if (ban->expires != WEIR_FOREVER)
        ban->expires += ban->since;
    if (options->incoming) {
        snprintf(options->protocols, sizeof(options->protocols), WEIR_INCOMING ",%s",
                 ban->protocols ? ban->protocols : "");
        ban->protocols = options->protocols;
    }
    if (!has_operands(command->operands, options))
        return weir_cli_usage(help, false);
    if (weir_ban_check_fields(ban->jail ? ban->jail : WEIR_MANUAL_JAIL, ban->ports, ban->protocols,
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

/* Comes before the handle is opened, which takes the allow list as it then stands. No ban is added
 * before each allowed name has been tried once. */
static bool resolve_names(const struct command *command, const struct weir_ban_options *options,
                          const struct weir_settings *settings)
{
    bool all = command->run == weir_ban_refresh && (options->allow || !options->word_count);
    struct weir_error error;

    if (command->run != weir_ban_refresh && command->run != weir_ban_add &&
        command->run != weir_ban_allow && command->run != weir_ban_serve)
        return true;

    int failed = weir_ban_resolve_spared(settings, !all, &error);

    if (failed < 0)
        weir_cli_fail(&error);
    /* Each name's cause is logged only when it first fails. */
    if (failed > 0 && all && !options->scheduled)
        weir_log(WEIR_LOG_WARNING, "names that do not resolve: %d; see `weir ban status`", failed);
    return !all || !failed;
}

static struct weir_lock_wait wait_of(const struct command *command)
{
    if (command->run == weir_ban_del || command->run == weir_ban_flush)
        return (struct weir_lock_wait){.seconds = WEIR_LOCK_WAY_OUT_SECONDS, .lifts_anyway = true};
    return (struct weir_lock_wait){
        .seconds = command->run == weir_ban_status ? WEIR_LOCK_STATUS_SECONDS : 0};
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
    options.unresolved = !resolve_names(command, &options, &settings);
    if (command->run != detach &&
        weir_bans_open_waiting(&settings, wait_of(command), &options.bans, &error) < 0)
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
