// SPDX-License-Identifier: GPL-2.0-only
/* The host detector as a part of the daemon. */
#include "core/part.h"
#include "core/log.h"
#include "core/text.h"
#include "parts/host/detector.h"

#include <time.h>

struct running {
    const struct weir_daemon *daemon;
    struct weir_host *host;
};

struct totals {
    json_int_t profiles, states[WEIR_HOST_NORMAL + 1], responding, calls, anomalies, crowded;
    json_int_t fact_states[WEIR_HOST_FACTS_NORMAL + 1], alerting, accepting, facts, overflows;
    int64_t longest_quiet; /* milliseconds, among the facts in training */
    uint64_t next_normal;  /* nanoseconds since 1970, or 0 */
};

static void add_facts(struct totals *totals, const struct weir_host_facts *facts)
{
    const struct weir_host_stage *stage = &facts->stages[0];

    totals->fact_states[stage->state]++;
    totals->facts += facts->count;
    totals->overflows += (json_int_t)facts->overflows;
    totals->accepting += (time_t)(facts->accept_until / 1000000000) >= time(NULL);
    if (stage->state == WEIR_HOST_FACTS_TRAINING)
        totals->longest_quiet = WEIR_MAX(totals->longest_quiet, (int64_t)stage->quiet_ms);
}

static struct totals add_up(const struct weir_host *host)
{
    struct totals totals = {0};

    WEIR_HOST_EACH (profile, &host->profiles) {
        uint32_t state = profile->state;
        uint64_t due = profile->frozen_at + host->settings.model.normal_wait_ns;
        bool facts = profile->facts.stages[0].state == WEIR_HOST_FACTS_NORMAL;
        bool pairs = state == WEIR_HOST_NORMAL;

        add_facts(&totals, &profile->facts);
        totals.alerting += facts || (pairs && host->settings.sequence_alerts);
        totals.profiles++;
        totals.states[state]++;
        totals.responding +=
            profile->responds && ((pairs && weir_host_responds_to_pairs(&profile->response)) ||
                                  (facts && profile->response.on_fact));
        totals.calls += (json_int_t)profile->calls;
        totals.anomalies += (json_int_t)profile->anomalies;
        totals.crowded += profile->ids > WEIR_HOST_SHARED_ID;
        if (state == WEIR_HOST_FROZEN && (!totals.next_normal || due < totals.next_normal))
            totals.next_normal = due;
    }
    return totals;
}

static json_t *list_counters(const struct weir_host *host, const struct totals *totals)
{
    const struct weir_host_control *control = host->kernel.control;
    const struct {
        const char *name;
        uint64_t value;
    } counters[] = {
        {"profiles", totals->profiles},
        {"training", totals->states[WEIR_HOST_TRAINING]},
        {"frozen", totals->states[WEIR_HOST_FROZEN]},
        {"normal", totals->states[WEIR_HOST_NORMAL]},
        {"calls", totals->calls},
        {"anomalies", totals->anomalies},
        {"alerting_profiles", totals->alerting},
        {"facts", totals->facts},
        {"facts_training", totals->fact_states[WEIR_HOST_FACTS_TRAINING]},
        {"facts_normal", totals->fact_states[WEIR_HOST_FACTS_NORMAL]},
        {"new_facts", control->new_facts},
        {"muted_facts", control->muted_facts},
        {"fact_overflows", totals->overflows},
        {"expired_profiles", host->expired},
        {"alerts", host->alerts.written},
        {"delays", control->delays},
        {"stopped_execs", control->stopped_execs},
        {"kills", control->kills},
        {"failed_responses", control->failed_responses},
        {"lost_events", control->lost_events + host->alerts.lost},
        {"missed_hooks", weir_host_kernel_misses(&host->kernel)},
        {"profiles_full", control->profiles_full},
        {"tasks_full", control->tasks_full},
        {"crowded_profiles", totals->crowded},
        {"unloaded_profiles", host->archive.left_out},
        {"failed_saves", host->failed_saves},
    };
    json_t *object = json_object();

    for (size_t i = 0; i < WEIR_COUNT(counters); i++)
        json_object_set_new(object, counters[i].name, json_integer((json_int_t)counters[i].value));
    return object;
}

static void add_troubles(json_t *lines, const json_t *counters)
{
    static const char *const troubles[][2] = {
        {"profiles_full", "starts went unwatched for want of a profile; raise max-profiles"},
        {"unloaded_profiles", "saved profiles are damaged or beyond max-profiles"},
        {"tasks_full", "threads went unwatched for want of memory"},
        {"fact_overflows", "facts found their profile full; see `weir host profiles`"},
        {"muted_facts", "new facts came too fast to raise an alert each"},
        {"lost_events", "events were lost"},
        {"missed_hooks", "hooks were skipped by the kernel"},
        {"failed_responses", "responses failed"},
        {"failed_saves", "saves failed; see the log"},
    };

    for (size_t i = 0; i < WEIR_COUNT(troubles); i++) {
        json_int_t count = json_integer_value(json_object_get(counters, troubles[i][0]));

        if (count)
            json_array_append_new(lines, json_sprintf("%lld %s", count, troubles[i][1]));
    }
}

static json_t *summarize(const struct weir_host *host, const struct totals *totals)
{
    static const char *const scopes[] = {"nothing", "the commands of `weir host run`",
                                         "the listed cgroups", "the whole host"};
    int64_t wait = (int64_t)(totals->next_normal / 1000000000) - time(NULL);
    char text[WEIR_DURATION_SIZE];
    json_t *lines = json_pack(
        "[ooo]",
        json_sprintf("%s %s", host->kernel.control->paused ? "paused; not watching" : "watching",
                     scopes[host->settings.scope]),
        json_sprintf("%lld of %lld profiles can alert; %lld frozen, %lld in training",
                     totals->alerting, totals->profiles, totals->states[WEIR_HOST_FROZEN],
                     totals->states[WEIR_HOST_TRAINING]),
        json_sprintf("%lld calls, %lld anomalies; %lld profiles have a response in force",
                     totals->calls, totals->anomalies, totals->responding));

    json_array_append_new(lines,
                          json_sprintf("%lld profiles alert on new facts, and %lld learn theirs",
                                       totals->fact_states[WEIR_HOST_FACTS_NORMAL],
                                       totals->fact_states[WEIR_HOST_FACTS_TRAINING]));
    if (totals->fact_states[WEIR_HOST_FACTS_TRAINING]) {
        int64_t left = (host->settings.fact_wait - totals->longest_quiet) / 1000;

        json_array_append_new(lines,
                              json_sprintf("the next facts can be normal in %s",
                                           weir_duration_text(WEIR_MAX(left, 1) * 1000, text)));
    }
    if (totals->accepting)
        json_array_append_new(lines,
                              json_sprintf("%lld profiles accept new facts for now, with no alert",
                                           totals->accepting));
    if (totals->next_normal && host->settings.sequence_alerts)
        json_array_append_new(lines,
                              json_sprintf("the next profile can alert in %s",
                                           weir_duration_text(WEIR_MAX(wait, 1) * 1000, text)));
    return lines;
}

static json_t *status(void *state)
{
    static const char *const scopes[] = {"off", "commands", "cgroups", "host"};
    const struct weir_host *host = ((struct running *)state)->host;
    struct totals totals = add_up(host);
    json_t *counters = list_counters(host, &totals), *lines = summarize(host, &totals);

    add_troubles(lines, counters);
    return json_pack("{ss sb si so so}", "scope", scopes[host->settings.scope], "paused",
                     host->kernel.control->paused, "max_profiles", host->profiles.room, "counters",
                     counters, "summary", lines);
}

static int check(const struct weir_settings *settings, struct weir_error *error)
{
    const struct weir_node *section = weir_node_get(settings->tree, "host");
    struct weir_host_settings host;
    int result = weir_host_settings_read(&host, settings, error);

    if (!result && !host.scope && weir_node_count(section) && !weir_node_get(section, "scope"))
        weir_log(WEIR_LOG_WARNING, "the host detector is off, since weir.host has no scope");
    return result < 0 ? result : host.scope != WEIR_HOST_SCOPE_OFF;
}

static int start(const struct weir_daemon *daemon, void **state, struct weir_error *error)
{
    struct running *running = malloc(sizeof(*running));
    int result;

    if (!running)
        return weir_fail(error, ENOMEM, "out of memory");
    running->daemon = daemon;
    result = weir_host_open(&running->host, WEIR_HOST_DAEMON, daemon->settings, daemon->loop,
                            daemon->eve, error);
    if (result < 0)
        free(running);
    else
        *state = running;
    return result;
}

static int reload(void *state, struct weir_error *error)
{
    const struct running *running = state;

    return weir_host_reload(running->host, running->daemon->settings, error);
}

static void stop(void *state)
{
    struct weir_error error;

    if (weir_host_close(((struct running *)state)->host, &error) < 0)
        weir_log(WEIR_LOG_WARNING, "cannot save the profiles: %s", error.text);
    free(state);
}

const struct weir_part weir_host_part = {.name = "host",
                                         .check = check,
                                         .start = start,
                                         .reload = reload,
                                         .stop = stop,
                                         .status = status};
