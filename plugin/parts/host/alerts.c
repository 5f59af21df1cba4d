// SPDX-License-Identifier: GPL-2.0-only
#include "parts/host/alerts.h"

#include "core/text.h"
#include "parts/host/calls.h"
#include "parts/host/context.h"
#include "parts/sids.h"

#include <string.h>

#define PROCESSES_APART 8 /* of one program, in one fold; the rest share the last one's record */

/* The first four are in the order of enum weir_host_action. */
enum sid {
    SID_ANOMALY,
    SID_DELAYED,
    SID_EXEC_STOPPED,
    SID_KILLED,
    SID_RETRAINING,
    SID_FULL,
};

#define SID_FACT 10 /* and on, in the order of enum weir_host_fact_kind */

static const struct {
    const char *signature, *response;
    int severity;
} kinds[] = {
    {"WEIR HOST Anomalous system calls", "none", 2},
    {"WEIR HOST Anomalous system calls, process delayed", "delay", 1},
    {"WEIR HOST Anomalous system calls, exec stopped", "stop-exec", 1},
    {"WEIR HOST Anomalous system calls, process killed", "kill", 1},
    {"WEIR HOST Profile returned to training", NULL, 3},
    {"WEIR HOST No room for more profiles", NULL, 3},
    [SID_FACT] = {"WEIR HOST New program started", "none", 1},
    {"WEIR HOST Program ran a file that it wrote", "none", 1},
    {"WEIR HOST Program ran a file from memory", "none", 1},
    {"WEIR HOST New port connected to", "none", 1},
    {"WEIR HOST New port listened on", "none", 1},
    {"WEIR HOST New folder written in", "none", 1},
    {"WEIR HOST New folder read in", "none", 1},
};

/* One string, oldest call first: some readers sort the values of a list, or drop repeats. */
static json_t *describe_sequence(const struct weir_host_profile *profile,
                                 const struct weir_host_event *event)
{
    char text[WEIR_HOST_WINDOW * (sizeof(struct weir_host_name) + 1)], *end = text;

    for (int back = WEIR_HOST_WINDOW - 2; back >= 0; back--) {
        if (event->window.filled >> back & 1)
            end += sprintf(end, "%s ",
                           weir_host_id_name(profile, event->window.ids >> 8 * back & 0xff).text);
    }
    sprintf(end, "%s", weir_host_call_name(event->call).text);
    return json_string(text);
}

static void write_alert(struct weir_host_alerts *alerts, unsigned int sid, uint32_t action,
                        json_t *metadata)
{
    weir_eve_alert(alerts->eve, &(struct weir_alert){
                                    .sid = WEIR_SID_HOST + sid,
                                    .signature = kinds[sid].signature,
                                    .category = kinds[sid].response ? "Potentially Bad Traffic"
                                                                    : "Misc activity",
                                    .severity = kinds[sid].severity,
                                    .blocked = action > WEIR_HOST_DELAY,
                                    .metadata = metadata,
                                });
    alerts->written++;
}

static void write_burst(struct weir_host_alerts *alerts, const struct weir_host_burst *burst,
                        const weir_host_odd_calls *calls)
{
    json_t *metadata = weir_host_describe_key(&burst->profile->key);

    json_object_update_new(metadata, weir_host_describe_process(&burst->worst));
    json_object_update_new(
        metadata, json_pack("{si sI sI so so ss}", "lfc", burst->lfc, "anomalies",
                            (json_int_t)burst->anomalies, "processes", (json_int_t)burst->processes,
                            "sequence", describe_sequence(burst->profile, &burst->worst),
                            "first_sequence", describe_sequence(burst->profile, &burst->first),
                            "response", kinds[burst->action].response));
    if (burst->worst.delay_ns)
        json_object_set_new(metadata, "delay_ms",
                            json_integer((json_int_t)(burst->worst.delay_ns / 1000000)));
    weir_host_recent_add(
        alerts->recent, &burst->profile->key, NULL,
        weir_host_pairs_write(burst->profile, burst->first.slot, calls, &burst->episodes),
        metadata);
    write_alert(alerts, burst->action, burst->action, metadata);
}

void weir_host_alerts_fact(struct weir_host_alerts *alerts,
                           const struct weir_host_profiles *profiles,
                           const struct weir_host_event *event)
{
    const struct weir_host_key *key = &profiles->items[event->slot].key;
    json_t *metadata = weir_host_describe_key(key);

    json_object_update_new(metadata, weir_host_describe_act(event));
    if (event->program)
        json_object_set_new(metadata, "program",
                            weir_json_text(profiles->items[event->program - 1].key.path));
    json_object_update_new(metadata, weir_host_describe_process(event));
    json_object_set_new(metadata, "response", json_string(kinds[event->action].response));
    weir_host_recent_add(alerts->recent, key, &event->fact, NULL, metadata);
    write_alert(alerts, SID_FACT + event->fact.kind - WEIR_HOST_STARTS, event->action, metadata);
}

void weir_host_alerts_flush(struct weir_host_alerts *alerts)
{
    weir_host_odd_calls calls = {0};

    if (alerts->bursts.count)
        calls = weir_host_odd_calls_read(alerts->odd_calls_fd);
    for (size_t i = 0; i < alerts->bursts.count; i++) {
        write_burst(alerts, &alerts->bursts.items[i], &calls);
        free(alerts->bursts.items[i].episodes.items);
    }
    free(calls.items);
    free(alerts->bursts.items);
    memset(&alerts->bursts, 0, sizeof(alerts->bursts));
    alerts->timer = sd_event_source_disable_unref(alerts->timer);
}

static int on_fold_end(sd_event_source *timer, uint64_t now, void *alerts)
{
    weir_host_alerts_flush(alerts);
    return 0;
}

static struct weir_host_burst *burst_for(struct weir_host_alerts *alerts,
                                         const struct weir_host_profile *profile,
                                         const struct weir_host_event *event)
{
    struct weir_host_burst fresh = {profile, *event, *event, .last_pid = event->pid,
                                    .processes = 1};
    size_t others = 0;

    for (size_t i = 0; i < alerts->bursts.count; i++) {
        struct weir_host_burst *burst = &alerts->bursts.items[i];

        if (burst->profile == profile &&
            (burst->first.pid == event->pid || ++others == PROCESSES_APART))
            return burst;
    }
    return WEIR_PUSH(alerts->bursts, fresh) ? &alerts->bursts.items[alerts->bursts.count - 1]
                                            : NULL;
}

/* The kernel keeps the calls of no more episodes than this either. */
static void add_episode(weir_host_episodes *episodes, uint32_t episode)
{
    if (episodes->count < WEIR_HOST_ODD_CALLS &&
        (!episodes->count || episodes->items[episodes->count - 1] != episode))
        (void)WEIR_PUSH(*episodes, episode);
}

void weir_host_alerts_add(struct weir_host_alerts *alerts, const struct weir_host_profile *profile,
                          const struct weir_host_event *event, int64_t fold)
{
    struct weir_host_burst *burst = burst_for(alerts, profile, event);

    if (!burst) {
        alerts->lost++;
        return;
    }
    if (event->action > burst->action ||
        (event->action == burst->action && event->lfc > burst->lfc))
        burst->worst = *event;
    burst->action = WEIR_MAX(burst->action, event->action);
    burst->lfc = WEIR_MAX(burst->lfc, event->lfc);
    burst->anomalies += event->count;
    burst->processes += event->pid != burst->last_pid;
    burst->last_pid = event->pid;
    add_episode(&burst->episodes, event->episode);
    /* A loop that has ended takes no timer. The detector is then closing, and flushes last. */
    if (alerts->timer || sd_event_get_state(alerts->loop) == SD_EVENT_FINISHED)
        return;
    if (sd_event_add_time_relative(alerts->loop, &alerts->timer, CLOCK_MONOTONIC, fold * 1000, 1000,
                                   on_fold_end, alerts) < 0)
        weir_host_alerts_flush(alerts);
}

void weir_host_alerts_retraining(struct weir_host_alerts *alerts,
                                 const struct weir_host_profile *profile, const char *reason,
                                 const struct weir_host_event *event)
{
    json_t *metadata = weir_host_describe_key(&profile->key);

    if (event)
        json_object_update_new(metadata, weir_host_describe_process(event));
    json_object_set_new(metadata, "reason", json_string(reason));
    write_alert(alerts, SID_RETRAINING, WEIR_HOST_NO_ACTION, metadata);
}

void weir_host_alerts_full(struct weir_host_alerts *alerts, uint32_t max_profiles)
{
    write_alert(alerts, SID_FULL, WEIR_HOST_NO_ACTION,
                json_pack("{si}", "max_profiles", max_profiles));
}
