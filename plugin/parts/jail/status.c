// SPDX-License-Identifier: GPL-2.0-only
#include "parts/jail/status.h"

#include "core/reason.h"
#include "core/text.h"
#include "parts/ban/ban.h"

static const char *const counter_names[WEIR_JAIL_COUNTERS] = {
    [WEIR_COUNT_LINES] = "lines",
    [WEIR_COUNT_IGNORED_LINES] = "ignored_lines",
    [WEIR_COUNT_TOO_LONG] = "too_long",
    [WEIR_COUNT_TOO_COSTLY] = "too_costly",
    [WEIR_COUNT_FAILURES] = "failures",
    [WEIR_COUNT_IGNORED_ADDRESSES] = "ignored_addresses",
    [WEIR_COUNT_TOO_OLD] = "too_old",
    [WEIR_COUNT_HOST_NAMES] = "host_names",
    [WEIR_COUNT_BANS] = "bans",
    [WEIR_COUNT_DRY_BANS] = "dry_bans",
    [WEIR_COUNT_ALREADY_BANNED] = "already_banned",
    [WEIR_COUNT_FAILED_BANS] = "failed_bans",
};

/* What the terminal shows besides lines, failures and bans, if there was any. */
static const char *const remarks[][2] = {
    {"too_long", "lines were refused as too long"},
    {"too_costly", "lines took too much work to match"},
    {"host_names", "failures named a host and no address"},
    {"failed_bans", "bans were refused or could not be stored"},
    {"evicted", "addresses were forgotten early; raise max-tracked"},
};

static json_int_t number(const json_t *counters, const char *name)
{
    return json_integer_value(json_object_get(counters, name));
}

/* The worker's counters may hold anything. */
static void add(json_t *counters, const char *name, uint64_t value)
{
    value += (uint64_t)number(counters, name);
    json_object_set_new(counters, name, json_integer((json_int_t)(value & INT64_MAX)));
}

static void add_counters(json_t *counters, const struct weir_jail_state *jail,
                         const uint64_t *matched)
{
    for (size_t i = 0; i < WEIR_JAIL_COUNTERS; i++) {
        if (counter_names[i])
            add(counters, counter_names[i],
                jail->counters[i] + (i < WEIR_MATCH_COUNTERS ? matched[i] : 0));
    }
    add(counters, "tracked", jail->offenders.count);
    add(counters, "evicted", jail->offenders.evicted);
}

static void summarize(json_t *summary, const struct weir_jail *jail, const json_t *counters)
{
    json_array_append_new(summary,
                          json_sprintf("%s: %lld lines, %lld failures, %lld bans%s", jail->name,
                                       number(counters, "lines"), number(counters, "failures"),
                                       number(counters, jail->dry_run ? "dry_bans" : "bans"),
                                       jail->dry_run ? " (dry run)" : ""));
    for (size_t i = 0; i < WEIR_COUNT(remarks); i++) {
        json_int_t count = number(counters, remarks[i][0]);

        if (count)
            json_array_append_new(summary,
                                  json_sprintf("%s: %lld %s", jail->name, count, remarks[i][1]));
    }
}

static json_t *describe_jails(const struct weir_supervisor *supervisor, json_t *totals,
                              json_t *summary)
{
    const struct weir_jails_state *state = &supervisor->counter->state;
    json_t *jails = json_object();

    for (size_t i = 0; i < state->jails.count; i++) {
        const struct weir_jail_state *jail = &state->items[i];
        json_t *described = json_pack("{s:b, s:o}", "dry_run", jail->settings->dry_run,
                                      "latest_host_names", json_copy(jail->host_names));

        add_counters(described, jail, supervisor->child.counters->jails[i]);
        add_counters(totals, jail, supervisor->child.counters->jails[i]);
        summarize(summary, jail->settings, described);
        json_object_set_new(jails, jail->settings->name, described);
    }
    return jails;
}

static json_t *describe_source(const struct weir_supervisor *supervisor, size_t index,
                               json_t *totals, json_t *summary)
{
    const struct weir_source_kind *kind = weir_source_kinds[index];
    json_t *problems = supervisor->reports.problems[index], *problem;
    json_t *described =
        json_pack("{s:o}", "problems", problems ? json_copy(problems) : json_object());
    const char *subject;

    for (size_t i = 0; kind->counters && kind->counters[i]; i++) {
        uint64_t value = supervisor->child.counters->kinds[index][i];
        char name[128];

        snprintf(name, sizeof(name), "%s_%s", kind->key, kind->counters[i]);
        add(described, kind->counters[i], value);
        add(totals, name, value);
        if (value && kind->remarks && kind->remarks[i])
            json_array_append_new(summary, json_sprintf("%s: %lld %s", kind->key,
                                                        number(described, kind->counters[i]),
                                                        kind->remarks[i]));
    }
    json_object_foreach (problems, subject, problem)
        json_array_append_new(summary, json_sprintf("%s: %s", subject, json_string_value(problem)));
    return described;
}

static struct weir_reason find_trouble(const struct weir_supervisor *supervisor)
{
    const struct weir_failure_counter *counter = supervisor->counter;
    struct weir_reason why = {0};

    if (!supervisor->child.pid)
        weir_reason_set(&why, "worker-down", "%s", supervisor->down.text);
    else if (counter->pending_bans.count &&
             weir_monotonic_seconds() - counter->waiting_since >= WEIR_LOCK_LONG_SECONDS)
        weir_reason_set(&why, "lock-held", "%zu bans are waiting: %s", counter->pending_bans.count,
                        counter->waiting_for.text);
    return why;
}

json_t *weir_jails_status(const struct weir_supervisor *supervisor)
{
    const struct weir_error *unsaved = &supervisor->counter->state.unsaved;
    json_t *totals = json_object(), *summary = json_array(), *sources = json_object();
    json_t *jails = describe_jails(supervisor, totals, summary);
    struct weir_reason trouble = find_trouble(supervisor);
    pid_t worker = supervisor->child.pid;

    for (size_t i = 0; weir_source_kinds[i]; i++) {
        if (supervisor->sources.used[i])
            json_object_set_new(sources, weir_source_kinds[i]->key,
                                describe_source(supervisor, i, totals, summary));
    }
    add(totals, "worker_restarts", supervisor->restarts);
    if (*unsaved->text)
        json_array_append_new(summary, weir_json_text(unsaved->text));

    json_t *status =
        json_pack("{s:b, s:o*, s:b, s:o, s:o, s:o, s:o}", "active", !trouble.code, "worker_pid",
                  worker ? json_integer(worker) : NULL, "saved", !*unsaved->text, "summary",
                  summary, "counters", totals, "jails", jails, "sources", sources);

    return trouble.code ? weir_reason_put(status, trouble.code, trouble.error.text) : status;
}
