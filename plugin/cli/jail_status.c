// SPDX-License-Identifier: GPL-2.0-only
/* `weir jail status`. */
#include "cli/cli.h"
#include "core/control.h"
#include "core/log.h"
#include "parts/ban/ban.h"

#include <time.h>

static const char help[] =
    "Usage: weir jail status [-c FILE] [--top N] [--json] [JAIL]\n\n"
    "Shows what each running jail reads, how many lines, failures and bans it has had since the\n"
    "daemon started, and which addresses have how many failures so far.\n\n"
    "  --top N   list so many addresses, those with the most failures (default: 10)\n"
    "  --json    one object for each jail\n"
    "  -c FILE   the weir.yaml or suricata.yaml that names run-dir\n";

static long long number(const json_t *object, const char *key)
{
    return json_integer_value(json_object_get(object, key));
}

static const char *text(const json_t *object, const char *key)
{
    return json_string_value(json_object_get(object, key));
}

static void print_setting(const char *kind, const json_t *setting)
{
    WEIR_FREE char *dumped = json_is_object(setting) ? json_dumps(setting, 0) : NULL;
    const json_t *item;
    size_t i;

    json_array_foreach (setting, i, item)
        print_setting(i ? "" : kind, item);
    if (dumped || json_is_string(setting))
        weir_print_line("  %-9s %s", kind, dumped ? dumped : json_string_value(setting));
}

static void print_alerts(const json_t *source)
{
    const json_t *counters = json_object_get(source, "counters"), *remark;
    size_t i;

    if (!counters)
        return;
    weir_print_line("  alerts    %lld chosen of %lld", number(counters, "chosen"),
                    number(counters, "alerts"));
    if (!number(counters, "connected"))
        weir_print_line("  problem   no Suricata with weir.so is connected");
    json_array_foreach (json_object_get(source, "remarks"), i, remark)
        weir_print_line("  %-9s %s", "", json_string_value(remark));
}

static void print_sources(json_t *sources)
{
    const char *kind, *subject;
    json_t *source, *problem;

    json_object_foreach (sources, kind, source) {
        print_setting(kind, json_object_get(source, "setting"));
        print_alerts(source);
        json_object_foreach (json_object_get(source, "problems"), subject, problem)
            weir_print_line("  problem   %s: %s", subject, json_string_value(problem));
    }
}

static void print_addresses(const json_t *jail)
{
    const json_t *addresses = json_object_get(jail, "addresses"), *address;
    long long rest = number(jail, "failing") - (long long)json_array_size(addresses);
    char ago[WEIR_DURATION_SIZE];
    size_t i;

    json_array_foreach (addresses, i, address)
        weir_print_line(
            "  %-9s %-24s %lld of %lld, the last %s ago", i ? "" : "failing",
            text(address, "address"), number(address, "failures"), number(jail, "maxretry"),
            weir_duration_text(WEIR_MAX(time(NULL) - number(address, "last"), 0) * 1000, ago));
    if (rest)
        weir_print_line("  %-9s and %lld more; see --top", "", rest);
}

static void print_jail(const json_t *jail)
{
    char findtime[WEIR_DURATION_SIZE], bantime[WEIR_DURATION_SIZE];
    bool dry = json_is_true(json_object_get(jail, "dry_run"));
    bool ends = json_is_integer(json_object_get(jail, "bantime"));

    weir_print_line("%s: bans at %lld failures in %s, for %s%s", text(jail, "jail"),
                    number(jail, "maxretry"),
                    weir_duration_text(number(jail, "findtime") * 1000, findtime),
                    ends ? weir_duration_text(number(jail, "bantime") * 1000, bantime) : "ever",
                    dry ? " (dry run)" : "");
    if (text(jail, "reason"))
        weir_print_line("  off       %s", text(jail, "reason"));
    print_sources(json_object_get(jail, "sources"));
    weir_print_line("  lines     %lld", number(jail, "lines"));
    weir_print_line("  failures  %lld, and %lld of ignored addresses", number(jail, "failures"),
                    number(jail, "ignored_addresses"));
    if (dry)
        weir_print_line("  bans      %lld only reported", number(jail, "dry_bans"));
    else if (json_is_null(json_object_get(jail, "banned")))
        weir_print_line("  bans      %lld made, %lld refused", number(jail, "bans"),
                        number(jail, "failed_bans"));
    else
        weir_print_line("  bans      %lld made, %lld refused, %lld in force", number(jail, "bans"),
                        number(jail, "failed_bans"), number(jail, "banned"));
    print_addresses(jail);
}

static int go_on(const struct weir_ban *ban, void *data)
{
    return 0;
}

static int count_bans(const struct weir_settings *settings, json_t *jails, struct weir_error *error)
{
    struct weir_bans *bans;
    int result = weir_bans_open_waiting(
        settings, (struct weir_lock_wait){.seconds = WEIR_LOCK_STATUS_SECONDS}, &bans, error);

    for (size_t i = 0; (result >= 0 || result == -ENOLCK) && i < json_array_size(jails); i++) {
        json_t *jail = json_array_get(jails, i);
        const struct weir_ban_filter filter = {.jail = text(jail, "jail"), .origin = ""};

        result = weir_bans_list(bans, &filter, go_on, NULL, error);
        json_object_set_new(jail, "banned", result < 0 ? json_null() : json_integer(result));
    }
    weir_bans_close(bans);
    return result == -ENOLCK ? 0 : result;
}

static int show(const struct weir_settings *settings, json_t *request, bool as_json)
{
    struct weir_error error;
    json_auto_t *jails = weir_control_call(settings->run_dir, "jail", request, &error);
    const json_t *jail;
    size_t i;

    if (!jails || count_bans(settings, jails, &error) < 0)
        return weir_cli_fail(&error);
    json_array_foreach (jails, i, jail) {
        if (as_json)
            weir_print_json(jail);
        else
            print_jail(jail);
    }
    return text(json_array_get(jails, 0), "reason") ? WEIR_EXIT_FAILED : WEIR_EXIT_DONE;
}

int weir_command_jail_status(const char *config, int argc, char **argv)
{
    WEIR_SETTINGS(settings);
    bool as_json = false;
    int64_t top = 10;
    const struct weir_option options[] = {
        {"top", .number = &top, .max = 100000}, {"json", .flag = &as_json}, {0}};
    const struct weir_syntax syntax = {help, options, .operands = WEIR_OPERANDS};
    int status = weir_cli_parse(&syntax, &config, argc, argv);

    if (status >= 0)
        return status;
    if (argc - optind > 1)
        return weir_cli_usage(help, false);
    if (weir_cli_settings(&settings, config) < 0)
        return WEIR_EXIT_FAILED;
    return show(&settings,
                json_pack("{s:o, s:I}", "jail", weir_json_text(optind < argc ? argv[optind] : NULL),
                          "top", (json_int_t)top),
                as_json);
}
