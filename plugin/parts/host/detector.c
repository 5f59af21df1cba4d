// SPDX-License-Identifier: GPL-2.0-only
#include "parts/host/detector.h"

#include "bpf/host/model.h"
#include "core/control.h"
#include "core/log.h"
#include "core/rundir.h"
#include "parts/host/libraries.h"

#include <bpf/libbpf.h>
#include <string.h>

#define TICK_US 1000000
#define LIBRARIES_SECONDS 30
#define STEP_LEAST_NS 1000000000

static bool is_protected(const struct weir_host *host, const struct weir_host_key *key)
{
    return !strcmp(key->path, host->own_path) || !strcmp(basename(key->path), "weir") ||
           weir_host_patterns_match(host->settings.protect, key->path);
}

static void apply_rules(struct weir_host *host, struct weir_host_profile *profile)
{
    struct weir_host_response response;
    bool responds = weir_host_response_for(&host->settings, profile->key.path, &response) &&
                    !is_protected(host, &profile->key);

    profile->excluded = weir_host_patterns_match(host->settings.exclude, profile->key.path);
    if (responds)
        profile->response = response;
    __sync_synchronize();
    profile->responds = responds;
    host->notes[weir_host_slot(&host->profiles, profile)].ruled = true;
}

/* The kernel sees a new interpreter, but not an edited script. */
static void check_script(struct weir_host *host, struct weir_host_profile *profile)
{
    uint64_t old = profile->script_version, version;

    host->notes[weir_host_slot(&host->profiles, profile)].starts = profile->starts;
    if (!profile->key.interpreter[0] || profile->key.image ||
        !(version = weir_host_file_version(profile->key.path)))
        return;
    profile->script_version = version;
    if (old && old != version && weir_host_succeed(profile))
        weir_host_alerts_retraining(&host->alerts, profile, "replaced", NULL);
}

static void check_libraries(struct weir_host *host, struct weir_host_profile *profile,
                            json_t *versions)
{
    uint32_t slot = weir_host_slot(&host->profiles, profile);

    if (!weir_host_libraries_changed(host->archive.libraries[slot], versions))
        return;
    host->archive.saved[slot] = 0;
    if (weir_host_succeed(profile))
        weir_host_alerts_retraining(&host->alerts, profile, "library", NULL);
}

/* Only for the programs that a false alarm would harm. In a container, paths mean other files. */
static bool needs_libraries(const struct weir_host_profile *profile)
{
    return profile->responds && !profile->key.image;
}

static void find_libraries(struct weir_host *host)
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
    if (host->notes[event->slot].starts != profile->starts)
        check_script(host, profile);
    /* A script that was edited since it was trained is a stranger to its profile. */
    if (event->action || profile->state == WEIR_HOST_NORMAL || !profile->key.interpreter[0])
        weir_host_alerts_add(&host->alerts, profile, event, host->settings.fold);
}

static int on_event(void *data, void *bytes, size_t size)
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
    } else if (event->type == WEIR_HOST_CREATED) {
        apply_rules(host, profile);
        check_script(host, profile);
    } else {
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

        if (!host->notes[slot].ruled)
            apply_rules(host, profile);
        if (host->ring && (profile->responds || host->notes[slot].starts != profile->starts))
            check_script(host, profile);
        if (host->ring && needs_libraries(profile))
            check_libraries(host, profile, versions);
        if (host->ring && !host->kernel.control->paused)
            weir_host_ripen(&host->settings.model, profile, now);
    }
}

int weir_host_save(struct weir_host *host, struct weir_error *error)
{
    if (host->ring && !host->closing)
        find_libraries(host);

    int result = weir_host_archive_save(&host->archive, &host->profiles, error);

    host->saved_at = weir_monotonic_seconds();
    host->save_soon = false;
    host->failed_saves += result < 0;
    return result;
}

static int scan(struct weir_host *host, struct weir_error *error)
{
    weir_host_threads threads = {0};
    int result = weir_host_kernel_scan(&host->kernel, &threads, error);

    free(threads.items);
    return result;
}

static int on_tick(sd_event_source *tick, uint64_t now, void *data)
{
    struct weir_host *host = data;
    double unsaved = weir_monotonic_seconds() - host->saved_at;
    struct weir_error error;

    weir_host_catch_up(host);
    if (weir_is_due(&host->find_libraries_at, LIBRARIES_SECONDS))
        find_libraries(host);
    if (host->settings.delays && weir_host_delays_guard(&host->delays, &error) < 0)
        weir_log(WEIR_LOG_WARNING, "%s", error.text);
    if (host->kernel.moves != host->kernel.control->moves && scan(host, &error) < 0)
        weir_log(WEIR_LOG_WARNING, "%s", error.text);
    if ((host->save_soon || unsaved * 1000 >= (double)host->settings.save_interval) &&
        weir_host_save(host, &error) < 0)
        weir_log(WEIR_LOG_WARNING, "cannot save the profiles: %s", error.text);
    sd_event_source_set_time_relative(tick, TICK_US);
    return sd_event_source_set_enabled(tick, SD_EVENT_ONESHOT);
}

static int on_ring(sd_event_source *source, int fd, uint32_t events, void *host)
{
    ring_buffer__consume(((struct weir_host *)host)->ring);
    return 0;
}

static json_t *answer(const char *part, const json_t *request, void *host, struct weir_error *error)
{
    return weir_host_command(host, request, error);
}

static int on_command(sd_event_source *source, int fd, uint32_t events, void *host)
{
    weir_control_answer(fd, answer, host);
    return 0;
}

/* The socket is the detector's own, so that commands reach it in `weir host run` as well. */
static int serve(struct weir_host *host, const char *run_dir, sd_event *loop,
                 struct weir_error *error)
{
    char folder[PATH_MAX + NAME_MAX];
    int result;

    snprintf(folder, sizeof(folder), "%s" WEIR_HOST_SOCKET_FOLDER, run_dir);
    if (weir_make_folders(run_dir, 0755) < 0 || weir_make_folders(folder, 0700) < 0)
        return weir_fail_errno(error, "%s", folder);
    if ((host->listener = weir_control_listen(folder, error)) < 0)
        return host->listener;
    host->ring = ring_buffer__new(host->kernel.events_fd, on_event, host, NULL);
    if (!host->ring)
        return weir_fail_errno(error, "cannot map the host detector's events");
    if ((result = sd_event_add_io(loop, &host->events, host->kernel.events_fd, EPOLLIN, on_ring,
                                  host)) < 0 ||
        (result = sd_event_add_io(loop, &host->commands, host->listener, EPOLLIN, on_command,
                                  host)) < 0 ||
        (result = sd_event_add_time_relative(loop, &host->tick, CLOCK_MONOTONIC, TICK_US, 0,
                                             on_tick, host)) < 0)
        return weir_fail(error, -result, "event loop: %s", strerror(-result));
    return 0;
}

static int apply_settings(struct weir_host *host, struct weir_error *error)
{
    int result;

    if (host->mode == WEIR_HOST_ALONE)
        host->settings.scope = WEIR_HOST_SCOPE_COMMANDS;
    if (host->settings.delays && (result = weir_host_delays_guard(&host->delays, error)) < 0) {
        host->settings.responses = NULL;
        return result;
    }
    memset(host->notes, 0, sizeof(host->notes));
    weir_host_catch_up(host);
    result = weir_host_kernel_configure(&host->kernel, &host->settings, error);
    return result < 0 ? result : scan(host, error);
}

static int start(struct weir_host *host, const struct weir_settings *settings, sd_event *loop,
                 struct weir_error *error)
{
    int result = weir_host_settings_read(&host->settings, settings, error);

    if (!result)
        result = weir_host_archive_open(&host->archive, settings->state_dir,
                                        host->mode != WEIR_HOST_READING, error);
    if (!result)
        result = weir_host_runs(host) ? weir_host_kernel_load(&host->kernel, &host->profiles,
                                                              host->settings.max_profiles, error)
                                      : weir_host_profiles_private(&host->profiles, error);
    if (!result)
        result = weir_host_archive_load(&host->archive, &host->profiles, error);
    if (result < 0 || !weir_host_runs(host))
        return result;
    if (host->archive.left_out)
        weir_log(WEIR_LOG_WARNING, "%u saved profiles are damaged or beyond weir.host.max-profiles",
                 host->archive.left_out);
    host->delays.loop = host->alerts.loop = loop;
    host->delays.stopped_fd = host->kernel.stopped_fd;
    host->saved_at = weir_monotonic_seconds();
    result = serve(host, settings->run_dir, loop, error);
    return result < 0 ? result : apply_settings(host, error);
}

int weir_host_open(struct weir_host **opened, enum weir_host_mode mode,
                   const struct weir_settings *settings, sd_event *loop, struct weir_eve *eve,
                   struct weir_error *error)
{
    struct weir_host *host = calloc(1, sizeof(*host));
    struct weir_error later;
    int result;

    *opened = NULL;
    if (!host)
        return weir_fail(error, ENOMEM, "out of memory");
    host->mode = mode;
    host->alerts.eve = eve;
    host->listener = host->archive.lock = -1;
    if (!realpath("/proc/self/exe", host->own_path))
        host->own_path[0] = '\0';
    result = start(host, settings, loop, error);
    if (result < 0)
        weir_host_close(host, &later);
    else
        *opened = host;
    return result;
}

int weir_host_reload(struct weir_host *host, const struct weir_settings *settings,
                     struct weir_error *error)
{
    int result = weir_host_settings_read(&host->settings, settings, error);

    if (!result)
        result = apply_settings(host, error);
    if (!result && host->settings.max_profiles != host->profiles.room)
        return weir_fail(error, EINVAL, "a new weir.host.max-profiles needs a restart");
    return result;
}

int weir_host_close(struct weir_host *host, struct weir_error *error)
{
    int result = 0;

    host->closing = true;
    weir_host_kernel_detach(&host->kernel);
    if (host->ring) {
        weir_host_catch_up(host);
        weir_host_delays_close(&host->delays);
        weir_host_alerts_flush(&host->alerts);
        result = weir_host_save(host, error);
    }
    sd_event_source_disable_unref(host->tick);
    sd_event_source_disable_unref(host->commands);
    sd_event_source_disable_unref(host->events);
    if (host->listener >= 0)
        weir_rundir_close(host->listener);
    ring_buffer__free(host->ring);
    weir_host_profiles_close(&host->profiles);
    weir_host_kernel_close(&host->kernel);
    weir_host_archive_close(&host->archive);
    free(host);
    return result;
}
