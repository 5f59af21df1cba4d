// SPDX-License-Identifier: GPL-2.0-only
#include "parts/host/state.h"

#include "bpf/host/model.h"
#include "core/log.h"
#include "parts/host/facts.h"
#include "parts/host/libraries.h"

#include <bpf/libbpf.h>
#include <string.h>

#define STEP_LEAST_NS 1000000000

static bool is_protected(const struct weir_host *host, const struct weir_host_key *key)
{
    return !strcmp(key->path, host->own_path) || !strcmp(basename(key->path), "weir") ||
           weir_host_patterns_match(host->settings.protect, key->path);
}

static void apply_rules(struct weir_host *host, struct weir_host_profile *profile)
{
    struct weir_host_response response;
    bool spared = is_protected(host, &profile->key);
    bool responds =
        !spared && weir_host_response_for(&host->settings, profile->key.path, &response);

    profile->spared = spared;
    profile->excluded = weir_host_patterns_match(host->settings.exclude, profile->key.path);
    if (responds)
        profile->response = response;
    __sync_synchronize();
    profile->responds = responds;
    host->checked[weir_host_slot(&host->profiles, profile)].configured = true;
}

/* The kernel sees a new interpreter, but not an edited script. */
static void check_script(struct weir_host *host, struct weir_host_profile *profile)
{
    uint64_t old = profile->script_version, version;

    host->checked[weir_host_slot(&host->profiles, profile)].starts = profile->starts;
    if (!profile->key.interpreter[0] || profile->key.image ||
        !(version = weir_host_file_version(profile->key.path)))
        return;
    profile->script_version = version;
    if (old && old != version && weir_host_start_new_version(profile))
        weir_host_alerts_retraining(&host->alerts, profile, "replaced", NULL);
}

static void check_libraries(struct weir_host *host, struct weir_host_profile *profile,
                            json_t *versions)
{
    uint32_t slot = weir_host_slot(&host->profiles, profile);

    if (!weir_host_libraries_changed(host->archive.libraries[slot], versions))
        return;
    host->archive.saved[slot] = 0;
    if (weir_host_start_new_version(profile))
        weir_host_alerts_retraining(&host->alerts, profile, "library", NULL);
}

/* Only for the programs that a false alarm would harm. In a container, paths mean other files. */
static bool needs_libraries(const struct weir_host_profile *profile)
{
    return profile->responds && weir_host_responds_to_pairs(&profile->response) &&
           !profile->key.image;
}

void weir_host_find_libraries(struct weir_host *host)
{
    weir_host_threads threads = {0};
    struct weir_error ignored;
    bool needed = false;

    WEIR_HOST_EACH (profile, &host->profiles)
        needed |= needs_libraries(profile);
    if (needed)
        weir_host_kernel_scan(&host->kernel, &threads, &ignored);
    for (size_t i = 0; i < threads.count; i++) {
        const struct weir_host_thread *thread = &threads.items[i];
        uint32_t slot = thread->profile - 1;

        if (!thread->profile || thread->tid != thread->pid ||
            !needs_libraries(&host->profiles.items[slot]))
            continue;
        if (!host->archive.libraries[slot])
            host->archive.libraries[slot] = json_object();
        if (weir_host_libraries_find(host->archive.libraries[slot], (pid_t)thread->pid))
            host->archive.saved[slot] = 0;
    }
    free(threads.items);
}

static void on_anomaly(struct weir_host *host, struct weir_host_profile *profile,
                       const struct weir_host_event *event)
{
    if (host->checked[event->slot].starts != profile->starts)
        check_script(host, profile);
    if (!event->action && !host->settings.sequence_alerts)
        return;
    /* A script that was just found edited is back in training, so this is no anomaly. */
    if (event->action || profile->state == WEIR_HOST_NORMAL || !profile->key.interpreter[0])
        weir_host_alerts_add(&host->alerts, profile, event, host->settings.fold);
}

int weir_host_on_event(void *data, void *bytes, size_t size)
{
    const struct weir_host_event *event = bytes;
    struct weir_host *host = data;
    struct weir_host_profile *profile;

    if (event->type == WEIR_HOST_STOPPED) {
        weir_host_delays_hold(&host->delays, (pid_t)event->pid, event->delay_ns);
        return 0;
    }
    profile = &host->profiles.items[event->slot];
    if (event->type == WEIR_HOST_ANOMALY) {
        on_anomaly(host, profile, event);
    } else if (event->type == WEIR_HOST_NEW_FACT) {
        weir_host_alerts_fact(&host->alerts, &host->profiles, event);
    } else if (event->type == WEIR_HOST_CREATED) {
        apply_rules(host, profile);
        check_script(host, profile);
    } else if (event->type == WEIR_HOST_REPLACED || host->settings.sequence_alerts) {
        weir_host_alerts_retraining(
            &host->alerts, profile,
            event->type == WEIR_HOST_REPLACED ? "replaced" : "anomaly-limit", event);
    }
    return 0;
}

static void report_full(struct weir_host *host)
{
    if (host->told_full || !host->kernel.control->profiles_full)
        return;
    host->told_full = true;
    weir_log(WEIR_LOG_WARNING,
             "all %u profiles are in use, and new programs go unwatched; raise "
             "weir.host.max-profiles, or use `weir host forget`",
             host->profiles.room);
    weir_host_alerts_full(&host->alerts, host->profiles.room);
}

/* Frozen profiles keep their remaining wait. One that froze after the old clock's time was dated by
 * a better clock. The order keeps the kernel from seeing any wait as shorter than it is. */
static void follow_clock(struct weir_host *host, int64_t booted)
{
    struct weir_host_control *control = host->kernel.control;
    int64_t step = booted - (int64_t)control->boot_time;
    uint64_t old_now = control->boot_time + weir_uptime_ns() + STEP_LEAST_NS;

    if (control->boot_time && llabs(step) >= STEP_LEAST_NS) {
        if (step < 0)
            WEIR_WRITE(control->boot_time, booted);
        WEIR_HOST_EACH (profile, &host->profiles) {
            if (profile->state == WEIR_HOST_FROZEN && profile->frozen_at <= old_now)
                WEIR_WRITE(profile->frozen_at, WEIR_MAX((int64_t)profile->frozen_at + step, 0));
        }
        __sync_synchronize();
        host->save_soon = true;
    }
    WEIR_WRITE(control->boot_time, booted);
}

void weir_host_catch_up(struct weir_host *host)
{
    int64_t booted = weir_booted_ns();
    uint64_t now = booted + weir_uptime_ns();
    json_auto_t *versions = json_object();

    if (host->ring) {
        follow_clock(host, booted);
        ring_buffer__consume(host->ring);
        report_full(host);
    }
    WEIR_HOST_EACH (profile, &host->profiles) {
        uint32_t slot = weir_host_slot(&host->profiles, profile);

        if (!host->checked[slot].configured)
            apply_rules(host, profile);
        if (host->ring && (profile->responds || host->checked[slot].starts != profile->starts))
            check_script(host, profile);
        if (host->ring && needs_libraries(profile))
            check_libraries(host, profile, versions);
        if (host->ring && !host->kernel.control->paused)
            weir_host_advance_state(&host->settings.model, profile, now);
    }
}

void weir_host_retrain(struct weir_host *host, struct weir_host_profile *profile,
                       const char *reason)
{
    bool had_facts =
        weir_host_facts_shift(&profile->facts, WEIR_HOST_FACTS_NORMAL, WEIR_HOST_FACTS_TRAINING);

    if (weir_host_tolerize(profile) || had_facts)
        weir_host_alerts_retraining(&host->alerts, profile, reason, NULL);
    __sync_fetch_and_add(&profile->epoch, 1);
}

void weir_host_facts_changed(struct weir_host *host)
{
    if (host->kernel.control)
        __sync_fetch_and_add(&host->kernel.control->fact_epoch, 1);
}

int weir_host_remove(struct weir_host *host, struct weir_host_profile *profile, const char *reason,
                     struct weir_error *error)
{
    uint32_t slot = weir_host_slot(&host->profiles, profile);
    int result = weir_host_archive_delete(&host->archive, slot, &profile->key, error);

    if (result < 0)
        return result;
    weir_host_alerts_flush(&host->alerts);
    weir_host_retrain(host, profile, reason);
    weir_host_recent_dismiss(&host->archive.recent, &profile->key);
    weir_host_profiles_remove(&host->profiles, profile);
    weir_host_facts_changed(host);
    memset(&host->checked[slot], 0, sizeof(host->checked[slot]));
    host->swept_starts[slot] = 0;
    host->told_full = false;
    return 0;
}

int weir_host_save(struct weir_host *host, struct weir_error *error)
{
    if (host->ring && !host->closing)
        weir_host_find_libraries(host);

    int result = weir_host_archive_save(&host->archive, &host->profiles, error);

    host->saved_at = weir_monotonic_seconds();
    host->save_soon = false;
    host->failed_saves += result < 0;
    return result;
}
