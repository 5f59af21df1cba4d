// SPDX-License-Identifier: GPL-2.0-only
#include "cli/jail_alerts.h"

#include "cli/cli.h"
#include "core/prefix_set.h"
#include "core/rule_text.h"
#include "parts/ban/blocklist.h"
#include "parts/jail/nodes.h"
#include "parts/sids.h"
#include "sources/alert.h"
#include "worker/filter/log_file.h"

#include <string.h>
#include <time.h>

#define CLASSES_FILE "/etc/suricata/classification.config"
#define NESTING_MAX 8

struct alert_run {
    const struct weir_alert_trial *trial;
    struct weir_alert_settings settings;
    struct weir_prefix_set home[2]; /* what HOME_NET lists, and what it excludes */
    json_t *classes;                /* their names, by the description that EVE has */
    size_t lines, refused, failures, counters[WEIR_MAX_SOURCE_COUNTERS];
};

static void release_run(struct alert_run *run)
{
    weir_suricata_source.release(&run->settings);
    free(run->home[0].list.items);
    free(run->home[1].list.items);
    json_decref(run->classes);
}

static int take_prefix(size_t line, const struct weir_ban *ban, void *set, struct weir_error *error)
{
    return WEIR_PUSH(((struct weir_prefix_set *)set)->list, ban->prefix)
               ? 0
               : weir_fail(error, ENOMEM, "out of memory");
}

static void pass_over(size_t line, const char *why, void *set)
{
}

static int add_addresses(struct weir_prefix_set *set, const char *word, struct weir_error *error)
{
    const struct weir_blocklist_reader reader = {&(struct weir_ban){.jail = ""}, take_prefix,
                                                 pass_over, set};
    size_t before = set->list.count;
    int result = weir_blocklist_take_word(&reader, word, error);

    return result < 0 || set->list.count > before
               ? result
               : weir_fail(error, EINVAL, "HOME_NET: cannot read \"%.80s\"; give --home-net", word);
}

/* Reads Suricata's list of addresses up to its closing bracket, and moves the text past that. */
static int read_home(struct alert_run *run, const struct weir_node *groups, const char **text,
                     bool negated, int depth, struct weir_error *error)
{
    int result = depth > NESTING_MAX ? weir_fail(error, ELOOP, "HOME_NET is nested too deeply") : 0;

    while (!result && *(*text += strspn(*text, " \t\n,")) && **text != ']') {
        bool excluded = negated != (**text == '!');
        char word[128];

        *text += **text == '!';
        snprintf(word, sizeof(word), "%.*s", (int)strcspn(*text, " \t\n,[]"), *text);

        const struct weir_node *group = *word == '$' ? weir_node_get(groups, word + 1) : NULL;
        const char *inner = !strcmp(word, "any") ? "0.0.0.0/0,::/0" : group ? group->value : NULL;
        bool opens = **text == '[';

        *text += opens + strlen(word);
        result = opens || inner
                     ? read_home(run, groups, opens ? text : &inner, excluded, depth + 1, error)
                     : add_addresses(&run->home[excluded], word, error);
    }
    *text += **text == ']';
    return result;
}

static int load_home(struct alert_run *run, const char *suricata_yaml, struct weir_error *error)
{
    WEIR_NODE struct weir_node *vars = NULL;

    weir_tree_read_section(suricata_yaml, "vars", &vars, error);

    const struct weir_node *groups = weir_node_get(vars, "address-groups");
    const struct weir_node *node = weir_node_get(groups, "HOME_NET");
    const char *text = run->trial->home_net ? run->trial->home_net : node ? node->value : NULL;
    int result = text ? read_home(run, groups, &text, false, 0, error)
                      : weir_fail(error, ENOENT, "%s gives no HOME_NET; use -c or --home-net",
                                  suricata_yaml);

    weir_prefix_set_sort(&run->home[0]);
    weir_prefix_set_sort(&run->home[1]);
    return result;
}

static int load_classes(struct alert_run *run, const char *suricata_yaml, struct weir_error *error)
{
    WEIR_NODE struct weir_node *node = NULL;
    char line[1024], name[64], description[512];

    weir_tree_read_section(suricata_yaml, "classification-file", &node, error);

    const char *path = node && node->value ? node->value : CLASSES_FILE;
    WEIR_FCLOSE FILE *file = fopen(path, "re");

    if (!file)
        return weir_fail_errno(error, "EVE does not name an alert's class, so it needs %s", path);
    run->classes = json_object();
    while (fgets(line, sizeof(line), file)) {
        if (sscanf(line, " config classification : %63[^, ] , %511[^,]", name, description) == 2)
            json_object_set_new(run->classes, description, json_string(name));
    }
    return 0;
}

static const char *text_of(const json_t *object, const char *key)
{
    const char *text = json_string_value(json_object_get(object, key));

    return text ? text : "";
}

static json_int_t number_of(const json_t *object, const char *key)
{
    return json_integer_value(json_object_get(object, key));
}

static bool has_address(const json_t *record, const char *key)
{
    const char *text = text_of(record, key);
    struct weir_prefix prefix;

    return !strchr(text, '/') && weir_prefix_parse(text, strlen(text), &prefix);
}

static struct weir_alert_end end_of(const struct alert_run *run, const json_t *record,
                                    const char *key)
{
    const json_t *target = json_object_get(json_object_get(record, "alert"), "target");
    struct weir_alert_end end = {.ip = text_of(record, key)};
    struct weir_prefix prefix;

    end.home = weir_prefix_parse(end.ip, strlen(end.ip), &prefix) &&
               (!run->home[0].list.count || weir_prefix_set_covering(&run->home[0], &prefix)) &&
               !weir_prefix_set_covering(&run->home[1], &prefix);
    end.target = !strcmp(text_of(target, "ip"), end.ip);
    return end;
}

/* The rule's text, if EVE has it, tells more than the record's other fields. */
static json_t *labels_of(const struct alert_run *run, const json_t *details)
{
    json_t *labels = weir_rule_labels(text_of(details, "rule")), *values, *value;
    const char *key;
    size_t i;

    if (json_object_get(details, "rule"))
        return labels;
    json_object_set(labels, "class", json_object_get(run->classes, text_of(details, "category")));
    json_object_foreach (json_object_get(details, "metadata"), key, values) {
        json_array_foreach (values, i, value)
            json_array_append_new(
                json_object_get(labels, "metadata"),
                json_sprintf("%s %s", key, json_is_string(value) ? json_string_value(value) : ""));
    }
    return labels;
}

static const char *action_of(const json_t *details)
{
    const char *rule = text_of(details, "rule");

    if (!strncmp(rule, "reject", strlen("reject")))
        return "reject";
    return !strncmp(rule, "drop", strlen("drop")) || !strcmp(text_of(details, "action"), "blocked")
               ? "drop"
               : "alert";
}

static void print_failure(const struct alert_run *run, const json_t *record,
                          const struct weir_rule_alert *alert, const char *ip)
{
    const char *date = text_of(record, "timestamp");
    struct tm parts = {0};
    const char *rest = strptime(date, "%Y-%m-%dT%H:%M:%S", &parts);
    bool dated = rest && strptime(rest + strspn(rest, ".0123456789"), "%z", &parts);
    long offset = parts.tm_gmtoff;
    json_auto_t *failure =
        json_pack("{s:I, s:s, s:i, s:o, s:s, s:I}", "line", (json_int_t)run->lines, "ip", ip,
                  "count", 1, "time", dated ? json_integer(timegm(&parts) - offset) : json_null(),
                  "host", ip, "sid", alert->sid);

    if (run->trial->json)
        weir_print_json(failure);
    else if (!run->trial->quiet)
        weir_print_line("line %zu: %s, %s, sid %lld: %s", run->lines, date, ip, alert->sid,
                        alert->message);
}

static void try_alert(struct alert_run *run, const json_t *record, const json_t *details)
{
    const json_t *flow = json_object_get(record, "flow");
    json_auto_t *labels = labels_of(run, details);
    const struct weir_rule_alert alert = {
        .sid = number_of(details, "signature_id"),
        .severity = number_of(details, "severity"),
        .class = text_of(labels, "class"),
        .action = action_of(details),
        .message = text_of(details, "signature"),
        .metadata = json_object_get(labels, "metadata"),
        /* EVE does not say whether the handshake was whole, so it is taken from the counts. */
        .handshake = !strcmp(text_of(record, "proto"), "TCP") &&
                     number_of(flow, "pkts_toserver") > 1 && number_of(flow, "pkts_toclient") > 0,
        .tunnel = json_object_get(record, "tunnel") != NULL,
        .client = json_object_get(flow, "src_ip")
                      ? strcmp(text_of(flow, "src_ip"), text_of(record, "src_ip")) != 0
                      : !strcmp(text_of(record, "direction"), "to_client"),
        .ends = {end_of(run, record, "src_ip"), end_of(run, record, "dest_ip")},
    };
    enum weir_alert_counter cause = WEIR_ALERT_COUNT_NO_OUTSIDE_END;
    bool chosen = weir_alert_is_chosen(run->settings.choices, &alert);
    /* An alert on a frame that is not IP has no ends. */
    bool has_ends = has_address(record, "src_ip") && has_address(record, "dest_ip");
    const char *ip =
        chosen && has_ends ? weir_alert_offender(run->settings.choices, &alert, &cause) : NULL;

    run->counters[WEIR_ALERT_COUNT_ALL]++;
    run->counters[WEIR_ALERT_COUNT_CHOSEN] += chosen;
    run->counters[cause] += chosen && !ip;
    run->failures += ip != NULL;
    if (ip)
        print_failure(run, record, &alert, ip);
    else if (run->trial->missed && !run->trial->json)
        weir_print_line("line %zu missed: sid %lld: %s", run->lines, alert.sid,
                        chosen ? weir_suricata_source.counters[cause] : "not chosen");
}

static void try_line(void *context, const char *text, size_t length)
{
    struct alert_run *run = context;
    json_auto_t *record = json_loadb(text, length, JSON_ALLOW_NUL, NULL);
    const json_t *details = json_object_get(record, "alert");
    uint64_t own =
        (uint64_t)number_of(details, "signature_id") - run->trial->settings->eve.sid_base;

    run->lines++;
    run->refused += length && !record;
    if (details && own >= WEIR_SIDS && !strcmp(text_of(record, "event_type"), "alert"))
        try_alert(run, record, details);
}

static void print_totals(const struct alert_run *run)
{
    const char *const *remarks = weir_suricata_source.remarks;

    printf("Lines: %zu (%zu alerts, %zu chosen, %zu not JSON or too long)\n", run->lines,
           run->counters[WEIR_ALERT_COUNT_ALL], run->counters[WEIR_ALERT_COUNT_CHOSEN],
           run->refused);
    for (size_t i = 0; i < WEIR_COUNT(run->counters); i++) {
        if (run->counters[i] && remarks[i])
            printf("%zu %s\n", run->counters[i], remarks[i]);
    }
    printf("Failures: %zu\n", run->failures);
}

int weir_try_alerts(const struct weir_alert_trial *trial, struct weir_error *error)
{
    __attribute__((cleanup(release_run))) struct alert_run run = {.trial = trial};
    const struct weir_source_setup setup = {&(struct weir_subscriber){.value = trial->choice}, 1,
                                            .run_dir = ""};
    const char *suricata_yaml =
        *trial->settings->suricata_file ? trial->settings->suricata_file : WEIR_SURICATA_YAML;
    int result = weir_suricata_source.configure(&run.settings, &setup, error);

    if (!result)
        result = load_home(&run, suricata_yaml, error);
    if (!result && weir_node_count(run.settings.choices->classes))
        result = load_classes(&run, suricata_yaml, error);
    if (!result)
        result = weir_log_file_read(trial->path, try_line, &run, error);
    if (!result && !trial->json)
        print_totals(&run);
    return result;
}
