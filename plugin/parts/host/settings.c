// SPDX-License-Identifier: GPL-2.0-only
#include "parts/host/settings.h"

#include "core/text.h"

#include <stdio.h>
#include <string.h>

#define SECOND 1000LL
#define HOUR (3600 * SECOND)
#define DAY (24 * HOUR)
#define NS_PER_MS 1000000
#define PATTERNS_MAX 2048
#define INTERPRETERS_MAX 256

struct rule {
    const struct weir_node *executable;
    int64_t delay, max_delay;
    struct weir_host_response response;
};

static int read_scope(const struct weir_node *node, const struct weir_field *field, void *value,
                      struct weir_error *error)
{
    static const char *const words[] = {"off", "commands", "cgroups", "host"};
    int scope = node->value ? weir_word_index(node->value, words, WEIR_COUNT(words)) : -1;

    *(enum weir_host_scope *)value = WEIR_MAX(scope, 0);
    return scope < 0 ? weir_node_expected(node, error, "host, cgroups, commands or off") : 0;
}

static int read_action(const struct weir_node *node, const struct weir_field *field, void *value,
                       struct weir_error *error)
{
    static const char *const words[] = {"alert", "stop-exec", "kill"};
    static const uint32_t actions[] = {WEIR_HOST_NO_ACTION, WEIR_HOST_STOP_EXEC, WEIR_HOST_KILL};
    int index = node->value ? weir_word_index(node->value, words, WEIR_COUNT(words)) : -1;

    *(uint32_t *)value = actions[WEIR_MAX(index, 0)];
    return index < 0 ? weir_node_expected(node, error, "alert, stop-exec or kill") : 0;
}

static int read_paths(const struct weir_node *node, const struct weir_field *field, void *value,
                      struct weir_error *error)
{
    int result = weir_field_texts(node, field, value, error);

    if (!result && weir_node_count(node) > PATTERNS_MAX)
        return weir_node_fail(node, error, "has more than %d paths", PATTERNS_MAX);
    for (size_t i = 0; !result && i < weir_node_count(node); i++) {
        const struct weir_node *item = weir_node_item(node, i);

        if (item->value[0] != '/' || strlen(item->value) > WEIR_HOST_PREFIX - 2)
            result = weir_node_expected(item, error, "an absolute path of at most 254 bytes");
        else if (strchr(item->value, '*'))
            result = weir_node_expected(item, error, "a path, or a folder that ends in /");
    }
    return result;
}

static int read_names(const struct weir_node *node, const struct weir_field *field, void *value,
                      struct weir_error *error)
{
    int result = weir_field_texts(node, field, value, error);

    if (!result && weir_node_count(node) > INTERPRETERS_MAX)
        return weir_node_fail(node, error, "has more than %d names", INTERPRETERS_MAX);
    for (size_t i = 0; !result && i < weir_node_count(node); i++) {
        const struct weir_node *item = weir_node_item(node, i);
        size_t length = strlen(item->value);

        if (!length || length >= WEIR_HOST_NAME || strchr(item->value, '/') ||
            item->value[length - 1] <= '9')
            result = weir_node_expected(item, error, "a short file name without its version");
    }
    return result;
}

/* 0 would delete a profile in the moment that an upgrade takes its file away. */
static int read_expiry(const struct weir_node *node, const struct weir_field *field, void *value,
                       struct weir_error *error)
{
    int result = weir_field_duration(node, field, value, error);

    if (!result && *(int64_t *)value != WEIR_FOREVER && *(int64_t *)value < SECOND)
        return weir_node_expected(node, error, "a time of at least 1s, or forever");
    return result;
}

static int read_rule(const struct weir_node *node, struct rule *rule, struct weir_error *error)
{
#define AT(member) offsetof(struct rule, member)
    static const struct weir_field fields[] = {
        {"executable", read_paths, AT(executable), 0, 0},
        {"delay", weir_field_duration, AT(delay), 0, HOUR},
        {"max-delay", weir_field_duration, AT(max_delay), 1, HOUR},
        {"delay-above", weir_field_number, AT(response.delay_above), 0, WEIR_HOST_FRAME - 1},
        {"stop-exec-above", weir_field_number, AT(response.exec_above), 0, WEIR_HOST_FRAME - 1},
        {"kill-above", weir_field_number, AT(response.kill_above), 0, WEIR_HOST_FRAME - 1},
        {"new-fact", read_action, AT(response.on_fact), 0, 0},
    };
#undef AT
    int result;

    *rule = (struct rule){
        .max_delay = 10 * SECOND,
        .response = {.exec_above = WEIR_HOST_NEVER, .kill_above = WEIR_HOST_NEVER},
    };
    result = weir_node_read(node, fields, WEIR_COUNT(fields), rule, error);
    if (!result && !weir_node_count(rule->executable))
        return weir_node_fail(node, error, "needs an executable");
    if (!result && !rule->delay && rule->response.delay_above)
        return weir_node_fail(node, error, "has delay-above, but no delay");
    if (!rule->delay)
        rule->response.delay_above = WEIR_HOST_NEVER;
    rule->response.delay_ns = rule->delay * NS_PER_MS;
    rule->response.max_delay_ns = rule->max_delay * NS_PER_MS;
    return result;
}

#define AT(member) offsetof(struct weir_host_settings, member)
#define FIXED 8 /* the first ones, which `weir host set` leaves alone */
static const struct weir_field fields[] = {
    {"scope", read_scope, AT(scope), 0, 0},
    {"cgroups", read_paths, AT(cgroups), 0, 0},
    {"exclude-cgroups", read_paths, AT(exclude_cgroups), 0, 0},
    {"exclude", read_paths, AT(exclude), 0, 0},
    {"protect", read_paths, AT(protect), 0, 0},
    {"interpreters", read_names, AT(interpreters), 0, 0},
    {"responses", weir_field_node, AT(responses), 0, 0},
    {"max-profiles", weir_field_number, AT(max_profiles), 1, WEIR_HOST_PROFILES},
    {"window", weir_field_number, AT(model.window), 2, WEIR_HOST_WINDOW},
    {"frame", weir_field_number, AT(model.frame), 1, WEIR_HOST_FRAME},
    {"signal-depth", weir_field_number, AT(model.handlers), 0, WEIR_HOST_HANDLERS},
    {"batch", weir_field_number, AT(model.batch), 1, 65536},
    {"freeze-ratio", weir_field_number, AT(model.freeze_ratio), 1, 1000000},
    {"normal-wait", weir_field_duration, AT(normal_wait), 0, 3650 * DAY},
    {"alert-lfc", weir_field_number, AT(model.alert_lfc), 1, WEIR_HOST_FRAME},
    {"wipe-lfc", weir_field_number, AT(model.wipe_lfc), 0, WEIR_HOST_FRAME},
    {"anomaly-limit", weir_field_number, AT(model.anomaly_limit), 0, INT32_MAX},
    {"fold", weir_field_duration, AT(fold), 0, HOUR},
    {"save-interval", weir_field_duration, AT(save_interval), SECOND, 30 * DAY},
    {"sequence-alerts", weir_field_bool, AT(sequence_alerts), 0, 0},
    {"fact-wait", weir_field_duration, AT(fact_wait), 0, 3650 * DAY},
    {"fact-repeat", weir_field_duration, AT(fact_repeat), 0, 30 * DAY},
    {"reads", weir_field_bool, AT(model.reads), 0, 0},
    {"arguments", weir_field_bool, AT(model.arguments), 0, 0},
    {"expire", read_expiry, AT(expire), WEIR_FOREVER, 3650 * DAY},
};
#undef AT

static int finish_model(struct weir_host_settings *host, const struct weir_node *section,
                        struct weir_error *error)
{
    host->model.normal_wait_ns = host->normal_wait * NS_PER_MS;
    host->model.fact_repeat_ns = host->fact_repeat * NS_PER_MS;
    if (host->model.alert_lfc > host->model.frame)
        return weir_node_fail(section, error, "could never alert: alert-lfc is over frame");
    return 0;
}

static int check_scope(struct weir_host_settings *host, const struct weir_node *section,
                       struct weir_error *error)
{
    const struct weir_node *scope = weir_node_get(section, "scope");
    bool listed = weir_node_count(host->cgroups);

    if (listed && !(scope && scope->value))
        host->scope = WEIR_HOST_SCOPE_CGROUPS;
    if (host->scope && listed != (host->scope == WEIR_HOST_SCOPE_CGROUPS))
        return weir_node_fail(scope, error,
                              listed ? "must be cgroups, since cgroups are listed"
                                     : "is cgroups, but no cgroups are listed");
    return 0;
}

static int check_rules(struct weir_host_settings *host, struct weir_error *error)
{
    struct rule rule;

    if (weir_node_count(host->responses) && host->responses->kind != WEIR_NODE_LIST)
        return weir_node_fail(host->responses, error, "must be a list");
    for (size_t i = 0; i < weir_node_count(host->responses); i++) {
        if (read_rule(weir_node_item(host->responses, i), &rule, error) < 0)
            return -EINVAL;
        host->delays |= rule.delay != 0;
    }
    return 0;
}

int weir_host_settings_read(struct weir_host_settings *host, const struct weir_settings *settings,
                            struct weir_error *error)
{
    const struct weir_node *section = weir_node_get(settings->tree, "host");

    *host = (struct weir_host_settings){
        .max_profiles = 1024,
        .model = {.window = WEIR_HOST_WINDOW,
                  .frame = WEIR_HOST_FRAME,
                  .handlers = WEIR_HOST_HANDLERS,
                  .batch = 256,
                  .freeze_ratio = 4,
                  .alert_lfc = 4,
                  .wipe_lfc = 12,
                  .anomaly_limit = 30,
                  .arguments = true},
        .sequence_alerts = true,
        .fact_wait = 12 * HOUR,
        .fact_repeat = 60 * SECOND,
        .expire = 30 * DAY,
        .normal_wait = 7 * DAY,
        .fold = 2 * SECOND,
        .save_interval = 300 * SECOND,
    };
    if (weir_node_read(section, fields, WEIR_COUNT(fields), host, error) < 0 ||
        check_scope(host, section, error) < 0 || check_rules(host, error) < 0)
        return -EINVAL;
    return finish_model(host, section, error);
}

int weir_host_settings_set(struct weir_host_settings *host, const char *name, const char *value,
                           struct weir_error *error)
{
    struct weir_node node = {WEIR_NODE_TEXT, (char *)name, (char *)value, "set", 1, NULL, {0}};
    struct weir_host_settings changed = *host;

    for (size_t i = 0; i < WEIR_COUNT(fields); i++) {
        if (!weir_key_is(name, fields[i].name))
            continue;
        if (i < FIXED)
            return weir_fail(error, EINVAL, "change %s in the file, then run `weir reload`", name);
        if (fields[i].read(&node, &fields[i], (char *)&changed + fields[i].offset, error) < 0 ||
            finish_model(&changed, &node, error) < 0)
            return -EINVAL;
        *host = changed;
        return 0;
    }
    return weir_fail(error, EINVAL, "%s is not a setting of weir.host", name);
}

json_t *weir_host_settings_list(const struct weir_host_settings *host)
{
    json_t *list = json_array();
    char time[WEIR_DURATION_SIZE];

    for (size_t i = FIXED; i < WEIR_COUNT(fields); i++) {
        const void *at = (const char *)host + fields[i].offset;
        json_t *value = fields[i].read == weir_field_number ? json_integer(*(const uint32_t *)at)
                        : fields[i].read == weir_field_bool
                            ? json_string(*(const bool *)at ? "yes" : "no")
                            : json_string(weir_duration_text(*(const int64_t *)at, time));

        json_array_append_new(list, json_pack("{ss so}", "name", fields[i].name, "value", value));
    }
    return list;
}

const char *weir_host_pattern_resolve(const char *pattern, char real[PATH_MAX + 1])
{
    size_t length;

    if (!realpath(pattern, real))
        return pattern;
    length = strlen(real);
    if (pattern[strlen(pattern) - 1] == '/' && length > 1)
        memcpy(real + length, "/", 2);
    return real;
}

/* How much of the path the pattern covers, with its end; 0 if it does not fit. */
static size_t cover(const char *pattern, const char *path)
{
    size_t length = strlen(pattern);

    length += pattern[length - 1] != '/';
    return strncmp(pattern, path, length) != 0 ? 0 : length;
}

static size_t best_cover(const struct weir_node *patterns, const char *path)
{
    char real[PATH_MAX + 1];
    size_t best = 0;

    for (size_t i = 0; i < weir_node_count(patterns); i++) {
        const char *pattern = weir_node_item(patterns, i)->value;
        size_t written = cover(pattern, path);
        size_t resolved = cover(weir_host_pattern_resolve(pattern, real), path);

        best = WEIR_MAX(best, WEIR_MAX(written, resolved));
    }
    return best;
}

bool weir_host_patterns_match(const struct weir_node *patterns, const char *path)
{
    return best_cover(patterns, path);
}

bool weir_host_response_for(const struct weir_host_settings *host, const char *path,
                            struct weir_host_response *response)
{
    struct weir_error checked_before;
    struct rule rule;
    size_t best = 0, length;

    for (size_t i = 0; i < weir_node_count(host->responses); i++) {
        if (read_rule(weir_node_item(host->responses, i), &rule, &checked_before) < 0)
            continue;
        length = best_cover(rule.executable, path);
        if (length > best) {
            best = length;
            *response = rule.response;
        }
    }
    return best && (response->on_fact || weir_host_responds_to_pairs(response));
}
