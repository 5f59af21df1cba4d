// SPDX-License-Identifier: GPL-2.0-only
#include "parts/host/views.h"

#include "bpf/host/model.h"
#include "core/text.h"
#include "parts/host/calls.h"
#include "parts/host/context.h"
#include "parts/host/facts.h"
#include "parts/host/store.h"

#include <string.h>
#include <time.h>

static json_t *view_normal_at(const struct weir_host *host, const struct weir_host_profile *profile)
{
    time_t due = (time_t)((profile->frozen_at + host->settings.model.normal_wait_ns) / 1000000000);

    return profile->state == WEIR_HOST_FROZEN ? weir_host_describe_time(due) : json_null();
}

static json_t *view_fact_states(const struct weir_host_profile *profile)
{
    const struct weir_host_facts *facts = &profile->facts;
    time_t until = (time_t)(facts->accept_until / 1000000000);

    return json_pack("{ss ss si sI so sb}", "fact_state",
                     weir_host_fact_state_name(facts->stages[0].state), "read_state",
                     weir_host_fact_state_name(facts->stages[1].state), "fact_count", facts->count,
                     "fact_overflows", (json_int_t)facts->overflows, "accepting_until",
                     until >= time(NULL) ? weir_host_describe_time(until) : json_null(), "dropped",
                     profile->dropped);
}

static json_t *view_facts(const struct weir_host_facts *facts)
{
    struct weir_host_fact fact;
    json_t *list = json_array();

    for (uint32_t kind = 0; kind < WEIR_HOST_FACT_KINDS; kind++) {
        for (uint32_t at = 0; weir_host_facts_next(facts, &at, &fact);) {
            if (fact.kind == kind)
                json_array_append_new(list, weir_host_fact_words(&fact));
        }
    }
    return list;
}

static json_t *view_responses(const struct weir_host_profile *profile)
{
    static const char *const names[] = {"delay", "stop-exec", "kill"};
    const uint32_t limits[] = {profile->response.delay_above, profile->response.exec_above,
                               profile->response.kill_above};
    json_t *list = json_array();

    for (size_t i = 0; profile->responds && i < WEIR_COUNT(names); i++) {
        if (limits[i] != WEIR_HOST_NEVER || profile->response.on_fact == WEIR_HOST_DELAY + i)
            json_array_append_new(list, json_string(names[i]));
    }
    return list;
}

json_t *weir_host_view_profile(const struct weir_host *host,
                               const struct weir_host_profile *profile)
{
    json_t *view = weir_host_describe_key(&profile->key);
    json_int_t count = (json_int_t)profile->train_count;

    json_object_update_new(
        view,
        json_pack("{ss sI sI sI sI sI si so so}", "state", weir_host_state_name(profile->state),
                  "calls", (json_int_t)profile->calls, "train_count", count, "last_mod_count",
                  WEIR_MAX(count - (json_int_t)profile->modified_at, 0), "anomalies",
                  (json_int_t)profile->anomalies, "starts", (json_int_t)profile->starts, "window",
                  __builtin_popcount(profile->span) + 1, "normal_at", view_normal_at(host, profile),
                  "responses", view_responses(profile)));
    json_object_update_new(view, view_fact_states(profile));
    return view;
}

static json_t *view_calls(const struct weir_host_profile *profile)
{
    json_t *list = json_array();

    for (uint32_t call = 0; call < WEIR_HOST_CALLS; call++) {
        int cell = profile->call[call];

        if (cell)
            json_array_append_new(
                list,
                json_pack("{ss si sb sb sb}", "name", weir_host_call_name(call).text, "number",
                          call % WEIR_HOST_NUMBERS, "compat", call >= WEIR_HOST_COMPAT, "training",
                          cell & WEIR_HOST_TRAINED, "testing", cell & WEIR_HOST_TESTED));
    }
    return list;
}

static json_t *view_distances(unsigned int bits)
{
    json_t *list = json_array();

    for (int distance = 1; distance < WEIR_HOST_WINDOW; distance++) {
        if (bits >> (distance - 1) & 1)
            json_array_append_new(list, json_integer(distance));
    }
    return list;
}

static json_t *view_pairs(const struct weir_host_profile *profile)
{
    struct weir_host_name names[WEIR_HOST_IDS];
    json_t *list = json_array();

    for (uint32_t id = 0; id < WEIR_HOST_IDS; id++)
        names[id] = weir_host_id_name(profile, id);
    for (uint32_t at = 0; at < WEIR_HOST_IDS * WEIR_HOST_IDS; at++) {
        uint32_t current = at / WEIR_HOST_IDS, previous = at % WEIR_HOST_IDS;
        unsigned int cell = profile->pair[current][previous];

        if (cell)
            json_array_append_new(list, json_pack("{ss ss so so}", "current", names[current].text,
                                                  "previous", names[previous].text, "training",
                                                  view_distances(cell), "testing",
                                                  view_distances(cell >> 8)));
    }
    return list;
}

json_t *weir_host_view_tables(const struct weir_host *host, const struct weir_host_profile *profile)
{
    json_t *view = weir_host_view_profile(host, profile), *started = json_array();

    WEIR_HOST_EACH (child, &host->profiles) {
        if (weir_host_has_started(profile, weir_host_slot(&host->profiles, child)))
            json_array_append_new(started,
                                  weir_json_bytes(child->key.path, strlen(child->key.path)));
    }
    json_object_update_new(view, json_pack("{so so so so}", "facts", view_facts(&profile->facts),
                                           "started", started, "syscalls", view_calls(profile),
                                           "pairs", view_pairs(profile)));
    return view;
}

/* A process's first thread comes first. */
static int by_pid(const void *left, const void *right)
{
    const struct weir_host_thread *a = left, *b = right;

    if (a->pid != b->pid)
        return a->pid < b->pid ? -1 : 1;
    return a->tid - a->pid < b->tid - b->pid ? -1 : a->tid != b->tid;
}

static json_t *view_task(const struct weir_host *host, const struct weir_host_thread *first,
                         size_t count, bool apart)
{
    const struct weir_host_profile *profile = &host->profiles.items[first->profile - 1];
    json_t *view = json_pack("{si si sI so so}", "pid", first->pid, apart ? "tid" : "threads",
                             apart ? first->tid : (uint32_t)count, "uid", (json_int_t)first->uid,
                             "user", weir_host_user_name(first->uid), "comm",
                             weir_json_bytes(first->comm, strnlen(first->comm, WEIR_HOST_NAME)));
    uint64_t calls = 0;
    uint32_t lfc = 0;

    for (size_t i = 0; i < count; i++) {
        calls += first[i].calls;
        if (first[i].epoch == profile->epoch)
            lfc = WEIR_MAX(lfc, weir_host_lfc(&host->settings.model, first[i].frame));
    }
    json_object_update_new(view, weir_host_describe_key(&profile->key));
    json_object_update_new(view,
                           json_pack("{ss sI si}", "state", weir_host_state_name(profile->state),
                                     "calls", (json_int_t)calls, "lfc", lfc));
    return view;
}

json_t *weir_host_view_tasks(const struct weir_host *host, weir_host_threads *threads, bool apart)
{
    json_t *list = json_array();

    qsort(threads->items, threads->count, sizeof(*threads->items), by_pid);
    for (size_t at = 0, count; at < threads->count; at += count) {
        const struct weir_host_thread *first = &threads->items[at];

        for (count = 1; !apart && at + count < threads->count && first[count].pid == first->pid;)
            count++;
        if (first->profile)
            json_array_append_new(list, view_task(host, first, count, apart));
    }
    return list;
}
