// SPDX-License-Identifier: GPL-2.0-only
/* `weir ban list`, `check` and `status`. */
#include "cli/ban.h"

#include "cli/ban_history.h"
#include "core/log.h"
#include "core/text.h"

#include <string.h>
#include <time.h>

#define ROW "%-24s %-16s %-12s %10s  %s%s"

/* In whole seconds, or WEIR_FOREVER. */
static int64_t remaining_ms(const struct weir_ban *ban)
{
    return ban->expires == WEIR_FOREVER
               ? WEIR_FOREVER
               : WEIR_MAX(ban->expires - weir_unix_ms() + 999, 0) / 1000 * 1000;
}

struct listing {
    const struct weir_prefix_set *allowed;
    size_t rows;
};

/* Such a ban drops nothing. The listing may be NULL. */
static bool is_allowed(const struct listing *listing, const struct weir_ban *ban)
{
    return listing && weir_prefix_set_covering(listing->allowed, &ban->prefix);
}

static json_t *listed_json(const struct weir_ban *ban, const struct listing *listing)
{
    json_t *object = weir_ban_json(ban);
    int64_t left = remaining_ms(ban);

    json_object_set_new(object, "remaining",
                        left == WEIR_FOREVER ? json_null() : json_integer(left / 1000));
    json_object_set_new(object, "drops", json_integer((json_int_t)ban->drops));
    if (is_allowed(listing, ban))
        json_object_set_new(object, "allowed", json_true());
    return object;
}

static int print_json(const struct weir_ban *ban, void *listing)
{
    json_auto_t *object = listed_json(ban, listing);

    weir_print_json(object);
    return 0;
}

static const char *scope_text(const struct weir_ban *ban, char text[WEIR_LINE_SIZE])
{
    snprintf(text, WEIR_LINE_SIZE, "%s%s%s", ban->protocols,
             *ban->protocols && *ban->ports ? " " : "", ban->ports);
    return *text ? text : "all";
}

static int print_row(const struct weir_ban *ban, void *listing)
{
    char address[WEIR_PREFIX_SIZE], left[WEIR_DURATION_SIZE], drops[24], scope[WEIR_LINE_SIZE];
    char jail[2 * WEIR_JAIL_SIZE];

    if (!((struct listing *)listing)->rows++)
        weir_print_line(ROW, "ADDRESS", "JAIL", "REMAINING", "DROPS", "PORTS", "");
    snprintf(drops, sizeof(drops), "%llu", (unsigned long long)ban->drops);
    snprintf(jail, sizeof(jail), "%s%s%s", ban->jail, *ban->origin ? "@" : "", ban->origin);
    weir_print_line(ROW, weir_prefix_text(&ban->prefix, address), jail,
                    weir_duration_text(remaining_ms(ban), left), drops, scope_text(ban, scope),
                    is_allowed(listing, ban) ? "  (allowed)" : "");
    return 0;
}

struct names {
    json_t *jails, *origins; /* objects, as sets */
};

static int note_names(const struct weir_ban *ban, void *data)
{
    struct names *names = data;

    json_object_set_new(names->jails, ban->jail, json_null());
    if (*ban->origin)
        json_object_set_new(names->origins, ban->origin, json_null());
    return 0;
}

static void warn_if_unknown(const char *kind, const char *name, json_t *known)
{
    char others[WEIR_LINE_SIZE] = "";

    if (!name || !*name || json_object_get(known, name))
        return;
    for (void *at = json_object_iter(known); at; at = json_object_iter_next(known, at))
        snprintf(others + strlen(others), sizeof(others) - strlen(others), "%s%s",
                 *others ? ", " : "; these do: ", json_object_iter_key(at));
    weir_log(WEIR_LOG_WARNING, "no %s named \"%s\" has bans%s", kind, name, others);
}

/* Only a warning: a jail of fail2ban is unknown here while it has no ban, and so is a node. */
static int explain_empty_list(const struct weir_ban_options *options, struct weir_error *error)
{
    const struct weir_node *configured = weir_node_get(options->settings->tree, "jails");
    const char *jail = options->ban.jail;
    json_auto_t *jails = json_object(), *origins = json_object();
    int result = weir_bans_list(options->bans, &(struct weir_ban_filter){0}, note_names,
                                &(struct names){jails, origins}, error);

    if (result < 0)
        return result;
    if (jail && strcmp(jail, WEIR_MANUAL_JAIL) != 0 && !weir_node_get(configured, jail))
        warn_if_unknown("jail", jail, jails);
    warn_if_unknown("node", options->ban.origin, origins);
    return 0;
}

int weir_ban_list(struct weir_ban_options *options)
{
    const struct weir_ban_filter filter = {.jail = options->ban.jail,
                                           .origin = options->ban.origin};
    struct weir_error error;
    struct listing listing = {weir_bans_allowed(options->bans), 0};
    int result = weir_bans_list(options->bans, &filter, options->json ? print_json : print_row,
                                &listing, &error);

    if (!result && (filter.jail || filter.origin))
        result = explain_empty_list(options, &error);
    return result < 0 ? weir_cli_fail(&error) : WEIR_EXIT_DONE;
}

static int print_cause(const struct weir_ban *ban, void *history)
{
    json_auto_t *lines = weir_ban_history_take_lines(history, ban);
    char address[WEIR_PREFIX_SIZE], left[WEIR_DURATION_SIZE], scope[WEIR_LINE_SIZE], date[32] = "";
    time_t end = ban->expires / 1000;
    struct tm parts;

    weir_print_line("%s is banned by jail %s%s%s", weir_prefix_text(&ban->prefix, address),
                    ban->jail, *ban->origin ? " of node " : "", ban->origin);
    if (*ban->reason)
        weir_print_line("  reason   %s", ban->reason);
    weir_print_line("  ports    %s", scope_text(ban, scope));
    if (ban->expires != WEIR_FOREVER &&
        strftime(date, sizeof(date), "%F %T UTC", gmtime_r(&end, &parts)))
        weir_print_line("  expires  %s, in %s", date, weir_duration_text(remaining_ms(ban), left));
    else
        weir_print_line("  expires  never");
    weir_print_line("  drops    %llu", (unsigned long long)ban->drops);
    weir_ban_history_print_lines(lines);
    return 0;
}

static int print_cause_json(const struct weir_ban *ban, void *history)
{
    json_auto_t *object = listed_json(ban, NULL), *earlier = json_array();
    json_t *entry;
    size_t i;

    json_object_set_new(object, "lines", weir_ban_history_take_lines(history, ban));
    json_array_foreach ((json_t *)history, i, entry) {
        if (json_equal(json_object_get(entry, "jail"), json_object_get(object, "jail")))
            json_array_append(earlier, entry);
    }
    json_object_set(object, "earlier", earlier);
    weir_print_json(object);
    return 0;
}

static bool is_enforced(struct weir_bans *bans)
{
    struct weir_error error;
    json_auto_t *status = weir_bans_status(bans, &error);
    const char *reason = status ? json_string_value(json_object_get(status, "reason")) : error.text;

    if (reason)
        weir_log(WEIR_LOG_WARNING, "but %s", reason);
    return json_is_true(json_object_get(status, "enforced"));
}

int weir_ban_check(struct weir_ban_options *options)
{
    char text[WEIR_PREFIX_SIZE], other[WEIR_PREFIX_SIZE];
    struct weir_prefix prefix;
    struct weir_error error;

    if (weir_prefix_read(options->words[0], &prefix, &error) < 0) {
        weir_cli_fail(&error);
        return WEIR_EXIT_USAGE;
    }

    const struct weir_prefix *exemption = weir_bans_exemption(options->bans, &prefix);
    json_auto_t *history = weir_ban_history_read(options->settings, &prefix);
    FILE *verdicts = options->json ? stderr : stdout;
    int count = exemption ? 0
                          : weir_bans_covering(options->bans, &prefix,
                                               options->json ? print_cause_json : print_cause,
                                               history, &error);

    if (count < 0)
        return weir_cli_fail(&error);
    weir_prefix_text(&prefix, text);
    if (exemption)
        fprintf(verdicts, "%s is not blocked: %s is allowed\n", text,
                weir_prefix_text(exemption, other));
    else if (!count)
        fprintf(verdicts, "%s is not banned\n", text);
    if (!options->json)
        weir_ban_history_print(history);
    return count && is_enforced(options->bans) ? WEIR_EXIT_DONE : WEIR_EXIT_FAILED;
}

int weir_ban_status(struct weir_ban_options *options)
{
    struct weir_error error;
    json_auto_t *status = weir_bans_status(options->bans, &error);
    const char *reason = json_string_value(json_object_get(status, "reason"));
    const json_t *line;
    size_t i;

    if (!status)
        return weir_cli_fail(&error);
    if (options->json)
        weir_print_json(status);
    json_array_foreach (options->json ? NULL : json_object_get(status, "summary"), i, line)
        weir_print_line("%s", json_string_value(line));
    if (reason)
        weir_log(WEIR_LOG_WARNING, "%s", reason);
    return reason ? WEIR_EXIT_FAILED : WEIR_EXIT_DONE;
}
