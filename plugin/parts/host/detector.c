// SPDX-License-Identifier: GPL-2.0-only
#include "parts/host/detector.h"

#include "core/control.h"
#include "core/log.h"
#include "core/rundir.h"
#include "parts/host/aging.h"

#include <bpf/libbpf.h>
#include <string.h>

#define SOCKET_FOLDER "/host" /* in run-dir */
#define TICK_US 1000000
#define LIBRARIES_SECONDS 30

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
    weir_host_age(host);
    if (host->archive.recent.has_new_fact)
        weir_host_archive_save_recent(&host->archive);
    if (weir_is_due(&host->find_libraries_at, LIBRARIES_SECONDS))
        weir_host_find_libraries(host);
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

    snprintf(folder, sizeof(folder), "%s" SOCKET_FOLDER, run_dir);
    if (weir_make_folders(run_dir, 0755) < 0 || weir_make_folders(folder, 0700) < 0)
        return weir_fail_errno(error, "%s", folder);
    if ((host->listener = weir_control_listen(folder, error)) < 0)
        return host->listener;
    host->ring = ring_buffer__new(host->kernel.events_fd, weir_host_on_event, host, NULL);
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
    memset(host->checked, 0, sizeof(host->checked));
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
    WEIR_HOST_EACH (profile, &host->profiles)
        host->swept_starts[weir_host_slot(&host->profiles, profile)] = profile->starts;
    if (host->archive.left_out)
        weir_log(WEIR_LOG_WARNING, "%u saved profiles are damaged or beyond weir.host.max-profiles",
                 host->archive.left_out);
    host->delays.loop = host->alerts.loop = loop;
    host->delays.stopped_fd = host->kernel.stopped_fd;
    host->alerts.odd_calls_fd = host->kernel.odd_calls_fd;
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
    host->alerts.recent = &host->archive.recent;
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

json_t *weir_host_ask(const struct weir_settings *settings, json_t *request,
                      struct weir_error *error)
{
    char folder[PATH_MAX + NAME_MAX];

    snprintf(folder, sizeof(folder), "%s" SOCKET_FOLDER, settings->run_dir);
    return weir_control_call(folder, "host", request, error);
}
