// SPDX-License-Identifier: GPL-2.0-only
/* The answers of `weir host`, for a terminal. */
#include "cli/host_cli.h"

#include "bpf/host/host.h"

#include <string.h>

struct cell_text {
    char text[WEIR_HOST_PATH * 3 + 256];
};

static const char *text(const json_t *object, const char *name)
{
    const char *value = json_string_value(json_object_get(object, name));

    return value ? value : "-";
}

static json_int_t number(const json_t *object, const char *name)
{
    return json_integer_value(json_object_get(object, name));
}

static struct cell_text title(const json_t *view)
{
    const char *interpreter = json_string_value(json_object_get(view, "interpreter"));
    const char *image = json_string_value(json_object_get(view, "image"));
    struct cell_text words;

    snprintf(words.text, sizeof(words.text), "%s%s%s%s%s", text(view, "executable"),
             interpreter ? " under " : "", interpreter ? interpreter : "", image ? " image " : "",
             image ? image : "");
    return words;
}

/* Of a short list of numbers or names. */
static struct cell_text joined(const json_t *object, const char *name)
{
    const json_t *list = json_object_get(object, name);
    struct cell_text words = {"-"};
    char *end = words.text;

    for (size_t i = 0; i < WEIR_MIN(json_array_size(list), WEIR_HOST_WINDOW); i++) {
        const json_t *item = json_array_get(list, i);

        end += json_is_string(item)
                   ? sprintf(end, "%s%.16s", i ? "," : "", json_string_value(item))
                   : sprintf(end, "%s%lld", i ? "," : "", json_integer_value(item));
    }
    return words;
}

void weir_host_print_tasks(const json_t *answer)
{
    bool apart = json_object_get(json_array_get(answer, 0), "tid");
    const json_t *task;
    size_t i;

    weir_print_line("%7s %7s %-10s %-8s %12s %3s  %s", "PID", apart ? "TID" : "THREADS", "USER",
                    "STATE", "CALLS", "LFC", "EXECUTABLE");
    json_array_foreach (answer, i, task)
        weir_print_line("%7lld %7lld %-10s %-8s %12lld %3lld  %s", number(task, "pid"),
                        number(task, apart ? "tid" : "threads"), text(task, "user"),
                        text(task, "state"), number(task, "calls"), number(task, "lfc"),
                        title(task).text);
}

static void print_heading(void)
{
    weir_print_line("%-8s %12s %12s %9s %-16s %-13s %-9s %s", "STATE", "CALLS", "UNCHANGED",
                    "ANOMALIES", "NORMAL AT (UTC)", "FACTS", "RESPONSES", "EXECUTABLE");
}

static void print_profile(const json_t *profile)
{
    const char *state = json_is_string(json_object_get(profile, "accepting_until"))
                            ? "accepting"
                            : text(profile, "fact_state");

    weir_print_line("%-8s %12lld %12lld %9lld %-16.16s %-9s %3lld %-9s %s%s%s",
                    text(profile, "state"), number(profile, "calls"),
                    number(profile, "last_mod_count"), number(profile, "anomalies"),
                    text(profile, "normal_at"), state, number(profile, "fact_count"),
                    joined(profile, "responses").text, title(profile).text,
                    json_is_true(json_object_get(profile, "dropped")) ? " (dropped)" : "",
                    number(profile, "fact_overflows") ? " (too many facts)" : "");
}

void weir_host_print_profiles(const json_t *answer)
{
    print_heading();
    for (size_t i = 0; i < json_array_size(answer); i++)
        print_profile(json_array_get(answer, i));
}

static const char *yes(const json_t *object, const char *name)
{
    return json_is_true(json_object_get(object, name)) ? "yes" : "-";
}

static void print_tables(const json_t *profile)
{
    const json_t *item;
    size_t i;

    print_heading();
    print_profile(profile);
    json_array_foreach (json_object_get(profile, "facts"), i, item)
        weir_print_line("%s", json_string_value(item));
    json_array_foreach (json_object_get(profile, "started"), i, item)
        weir_print_line("started %s", json_string_value(item));
    printf("\n%-24s %-24s %-16s %s\n", "CALL", "NUMBER", "TRAINING", "TESTING");
    json_array_foreach (json_object_get(profile, "syscalls"), i, item)
        weir_print_line("%-24s %-24lld %-16s %s", text(item, "name"), number(item, "number"),
                        yes(item, "training"), yes(item, "testing"));
    printf("\n%-24s %-24s %-16s %s\n", "CALL", "AFTER", "TRAINING", "TESTING");
    json_array_foreach (json_object_get(profile, "pairs"), i, item)
        weir_print_line("%-24s %-24s %-16s %s", text(item, "current"), text(item, "previous"),
                        joined(item, "training").text, joined(item, "testing").text);
}

void weir_host_print_tables(const json_t *answer)
{
    for (size_t i = 0; i < json_array_size(answer); i++) {
        if (i)
            putchar('\n');
        print_tables(json_array_get(answer, i));
    }
}

static void print_alert(const json_t *alert)
{
    static const char *const details[] = {"path",      "address", "sequence", "program",
                                          "arguments", "parents", "unit",     "container"};

    weir_print_line("%-12s %-19.19s %5lld %-9s %s %s", text(alert, "id"), text(alert, "last"),
                    number(alert, "count"), text(alert, "status"), title(alert).text,
                    json_object_get(alert, "fact") ? text(alert, "fact") : "makes unusual calls");
    for (size_t i = 0; i < WEIR_COUNT(details); i++) {
        if (json_object_get(alert, details[i]))
            weir_print_line("%13s%-10s %s", "", details[i], text(alert, details[i]));
    }
    if (strcmp(text(alert, "response"), "none") != 0)
        weir_print_line("%13s%-10s %s", "", "response", text(alert, "response"));
}

void weir_host_print_alerts(const json_t *answer)
{
    weir_print_line("%-12s %-19s %5s %-9s %s", "ID", "LAST (UTC)", "COUNT", "STATUS", "ALERT");
    for (size_t i = 0; i < json_array_size(answer); i++)
        print_alert(json_array_get(answer, i));
}

void weir_host_print_settings(const json_t *answer)
{
    const json_t *setting;
    size_t i;

    json_array_foreach (answer, i, setting) {
        if (json_is_string(json_object_get(setting, "value")))
            weir_print_line("%s: %s", text(setting, "name"), text(setting, "value"));
        else
            weir_print_line("%s: %lld", text(setting, "name"), number(setting, "value"));
    }
}
