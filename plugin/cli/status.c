// SPDX-License-Identifier: GPL-2.0-only
#include "cli/ask.h"
#include "cli/cli.h"
#include "core/log.h"
#include "suricata/offload/settings.h"

#include <string.h>

#define LEAST_PERCENT 0.1

static const char help[] =
    "Usage: weir status [-c FILE] [--json]\n\n"
    "Shows each part of the daemon, and each Suricata that has loaded weir: what it skipped, or\n"
    "why the offload is off. Exits with 1 if nothing runs, or if something is off that should\n"
    "be on.\n\n"
    "  -c FILE   the weir.yaml or suricata.yaml that names run-dir\n"
    "  --json    one object a line\n";

static const char *text(const json_t *object, const char *key)
{
    const char *value = json_string_value(json_object_get(object, key));

    return value ? value : "";
}

static long long number(const json_t *object, const char *key)
{
    return json_integer_value(json_object_get(object, key));
}

static double percent(long long packets, const json_t *counters)
{
    return 100 * (double)packets / (double)WEIR_MAX(number(counters, "seen_packets"), 1LL);
}

static void print_rest(const json_t *counters, long long rest)
{
    static const char *const causes[][2] = {
        {"kept_start", "flow starts"}, {"kept_parsed", "parsed protocols"},
        {"kept_loss", "loss"},         {"kept_rule", "a rule"},
        {"kept_setting", "a setting"}, {"kept_paused", "a pause"},
        {"kept_other", "other"},
    };

    for (size_t i = 0; i < WEIR_COUNT(causes); i++) {
        long long packets = number(counters, causes[i][0]);

        rest -= packets;
        if (packets)
            weir_print_line("            %5.1f%% %s", percent(packets, counters), causes[i][1]);
    }
    if (percent(rest, counters) >= LEAST_PERCENT)
        weir_print_line("            %5.1f%% dropped by Suricata's capture, or not read yet",
                        percent(rest, counters));
}

static void print_interface(const json_t *interface, bool audit)
{
    const json_t *counters = json_object_get(interface, "counters");
    long long seen = number(counters, "seen_packets");
    long long skipped = number(counters, audit ? "would_skip_packets" : "skipped_packets");

    weir_print_line("  %-9s %s%s%s", text(interface, "name"), text(interface, "attach"),
                    *text(interface, "reason") ? ": " : "", text(interface, "reason"));
    if (!seen)
        return;
    weir_print_line("            %5.1f%% of all %lld packets %s", percent(skipped, counters), seen,
                    audit ? "would be skipped" : "skipped");
    print_rest(counters, seen - skipped);
}

static void print_culprits(const json_t *since_reload)
{
    const json_t *item;
    size_t i;

    json_array_foreach (json_object_get(since_reload, "kept_by"), i, item) {
        double share = percent(number(item, "packets"), since_reload);
        const char *label = i ? "" : "kept by";

        if (share < LEAST_PERCENT)
            break;
        if (number(item, "sid"))
            weir_print_line("  %-9s %5.1f%% sid %lld", label, share, number(item, "sid"));
        else if (json_object_get(item, "over_budget"))
            weir_print_line("  %-9s %5.1f%% scans that cost too much", label, share);
        else
            weir_print_line("  %-9s %5.1f%% %s%s%s", label, share, text(item, "setting"),
                            *text(item, "interface") ? " of " : "", text(item, "interface"));
    }
}

static void print_counters(const json_t *counters)
{
    weir_print_line("  skipped   %lld packets, %.1f MB", number(counters, "skipped_packets"),
                    (double)number(counters, "skipped_bytes") / 1e6);
    weir_print_line("  scanned   %lld packets, with %lld hits", number(counters, "scanned_packets"),
                    number(counters, "hits"));
    weir_print_line("  flows     %lld in the kernel now, %lld handed over, %lld given up",
                    number(counters, "flows"), number(counters, "flows_handed_over"),
                    number(counters, "flows_given_up"));
    if (number(counters, "map_full"))
        weir_print_line("  full map  %lld hand-overs refused; see weir.offload.max-flows",
                        number(counters, "map_full"));
}

static void print_offload(const json_t *status)
{
    const json_t *item;
    size_t i;

    weir_print_line("%s in process %lld: on, %s mode, Suricata %s", text(status, "part"),
                    number(status, "pid"), text(status, "mode"), text(status, "built_for"));
    json_array_foreach (json_object_get(status, "interfaces"), i, item)
        print_interface(item, !strcmp(text(status, "mode"), weir_mode_name(WEIR_MODE_AUDIT)));
    print_culprits(json_object_get(status, "since_reload"));
    print_counters(json_object_get(status, "counters"));
    json_array_foreach (json_object_get(status, "costliest_rules"), i, item)
        weir_print_line("  %-9s sid %lld: %lld", i ? "" : "most hits", number(item, "sid"),
                        number(item, "hits"));
}

static void print_status(const json_t *status)
{
    const char *part = text(status, "part"), *silent = text(status, "silent_part");
    const json_t *line;
    size_t i;

    if (!json_object_get(status, "pid"))
        weir_print_line("%s: %s", *silent ? silent : part, text(status, "reason"));
    else if (json_is_true(json_object_get(status, "partial")))
        weir_print_line("%s in process %lld: on, but %s", part, number(status, "pid"),
                        text(status, "reason"));
    else if (!json_is_true(json_object_get(status, "active")))
        weir_print_line("%s in process %lld: off: %s", part, number(status, "pid"),
                        text(status, "reason"));
    else if (!strcmp(part, "offload"))
        print_offload(status);
    else
        weir_print_line("%s in process %lld: on", part, number(status, "pid"));
    json_array_foreach (json_object_get(status, "summary"), i, line)
        weir_print_line("  %s", json_is_string(line) ? json_string_value(line) : "");
}

/* A plugin that does not fit is a fault in any mode, since it passes no alerts to the jails. */
static bool is_as_wanted(const json_t *status)
{
    return json_is_true(json_object_get(status, "active")) ||
           (!strcmp(text(status, "mode"), weir_mode_name(WEIR_MODE_OFF)) &&
            !json_is_false(json_object_get(status, "fits")));
}

static bool lacks_a_socket(const json_t *status)
{
    const json_t *interface;
    size_t i;

    json_array_foreach (json_object_get(status, "interfaces"), i, interface) {
        if (!strcmp(text(interface, "reason_code"), WEIR_NO_SOCKET))
            return true;
    }
    return false;
}

static int show(const struct weir_settings *settings, bool as_json)
{
    json_auto_t *statuses = json_array();
    struct weir_error error;
    const char *reload_error = "";
    const json_t *status;
    size_t i;

    if (weir_ask_parts(settings->run_dir, WEIR_ANSWER_SECONDS, statuses, &error) < 0)
        return weir_cli_fail(&error);

    bool all_on = json_array_size(statuses);

    if (!all_on)
        weir_log(WEIR_LOG_WARNING,
                 "no daemon and no Suricata with weir.so in its plugins has reported to %s",
                 settings->run_dir);
    weir_add_damage_status(settings->state_dir, statuses);
    json_array_foreach (statuses, i, status) {
        all_on &= is_as_wanted(status) && !json_is_true(json_object_get(status, "partial")) &&
                  !lacks_a_socket(status);
        reload_error = *reload_error ? reload_error : text(status, "reload_error");
        if (!as_json)
            print_status(status);
        else
            weir_print_json(status);
    }
    if (*reload_error && !as_json)
        weir_print_line("the daemon's last reload failed: %s", reload_error);
    return all_on ? WEIR_EXIT_DONE : WEIR_EXIT_FAILED;
}

int weir_command_status(const char *config, int argc, char **argv)
{
    WEIR_SETTINGS(settings);
    bool as_json = false;
    const struct weir_option options[] = {{"json", .flag = &as_json}, {0}};
    int status =
        weir_cli_parse(&(struct weir_syntax){help, .options = options}, &config, argc, argv);

    if (status >= 0)
        return status;

    int result = weir_cli_settings(&settings, config);

    /* A wrong setting is a likely reason for asking, so it does not end the answer. */
    if (result < 0 && result != -EINVAL)
        return WEIR_EXIT_FAILED;
    return show(&settings, as_json) || result ? WEIR_EXIT_FAILED : WEIR_EXIT_DONE;
}
