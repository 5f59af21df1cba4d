// SPDX-License-Identifier: GPL-2.0-only
#include "daemon/daemon.h"

#include "core/control.h"
#include "core/log.h"
#include "core/part.h"
#include "core/rundir.h"
#include "core/status.h"
#include "core/text.h"
#include "daemon/notify.h"

#include <fcntl.h>
#include <string.h>
#include <sys/file.h>

#define TICK_US 1000000

extern const struct weir_part weir_ban_part, weir_jail_part, weir_host_part, weir_fleet_part;

/* Started in this order, and stopped in reverse. */
static const struct weir_part *const parts[] = {&weir_ban_part, &weir_jail_part, &weir_host_part,
                                                &weir_fleet_part};

struct running {
    const struct weir_part *part; /* NULL while it is off */
    void *state;
    int listener;
    sd_event_source *source;
    const struct weir_error *reload_error;
};

struct daemon {
    struct weir_daemon shared;
    struct weir_settings *settings;
    struct running running[WEIR_COUNT(parts)];
    struct weir_error reload_error; /* of the last reload */
};

static int check_parts(const struct weir_settings *settings, bool wanted[],
                       struct weir_error *error)
{
    for (size_t i = 0; i < WEIR_COUNT(parts); i++) {
        int result = parts[i]->check(settings, error);

        if (result < 0)
            return result;
        wanted[i] = result;
    }
    return 0;
}

int weir_daemon_check(const struct weir_settings *settings, struct weir_error *error)
{
    bool wanted[WEIR_COUNT(parts)];

    return check_parts(settings, wanted, error);
}

static int on_status(sd_event_source *source, int fd, uint32_t events, void *data)
{
    const struct running *running = data;
    json_auto_t *status = json_pack("{s:s, s:i, s:s, s:b}", "part", running->part->name, "pid",
                                    getpid(), "version", WEIR_VERSION, "active", true);

    json_object_update_new(status, running->part->status(running->state));
    if (*running->reload_error->text)
        json_object_set_new(status, "reload_error", weir_json_text(running->reload_error->text));
    weir_status_answer(fd, status);
    return 0;
}

static void stop_part(struct running *running)
{
    sd_event_source_disable_unref(running->source);
    if (running->part) {
        running->part->stop(running->state);
        if (running->listener >= 0)
            weir_rundir_close(running->listener);
    }
    *running = (struct running){0};
}

static int start_part(struct daemon *daemon, struct running *running, const struct weir_part *part,
                      struct weir_error *error)
{
    int result = part->start(&daemon->shared, &running->state, error);

    if (result < 0)
        return result;
    running->part = part;
    running->reload_error = &daemon->reload_error;
    running->listener = weir_status_listen(daemon->settings->run_dir, part->name, error);
    if (running->listener < 0)
        return running->listener;
    result = sd_event_add_io(daemon->shared.loop, &running->source, running->listener, EPOLLIN,
                             on_status, running);
    return result < 0 ? weir_fail(error, -result, "event loop: %s", strerror(-result)) : 0;
}

/* Goes on after a failure, since no part may keep the old settings. */
static int apply(struct daemon *daemon, const bool wanted[], struct weir_error *error)
{
    int first = 0;

    for (size_t i = 0; i < WEIR_COUNT(parts); i++) {
        struct running *running = &daemon->running[i];
        struct weir_error later, *cause = first ? &later : error;
        int result = 0;

        if (!wanted[i])
            stop_part(running);
        else if (running->part)
            result = running->part->reload(running->state, cause);
        else
            result = start_part(daemon, running, parts[i], cause);
        first = first ? first : WEIR_MIN(result, 0);
    }
    return first;
}

static int read_again(const struct weir_settings *old, struct weir_settings *fresh, bool wanted[],
                      struct weir_error *error)
{
    weir_settings_init(fresh);

    int result = weir_settings_read(fresh, old->file, error);

    if (result < 0)
        return result;
    if (strcmp(old->run_dir, fresh->run_dir) != 0 || strcmp(old->pin_dir, fresh->pin_dir) != 0 ||
        strcmp(old->state_dir, fresh->state_dir) != 0)
        return weir_fail(error, EINVAL, "a new run-dir, state-dir or pin-dir needs a restart");
    return check_parts(fresh, wanted, error);
}

static void free_settings(struct weir_settings *settings)
{
    if (settings)
        weir_settings_free(settings);
    free(settings);
}

static int take_new_settings(struct daemon *daemon, struct weir_error *error)
{
    struct weir_settings *old = daemon->settings, *fresh = malloc(sizeof(*fresh));
    bool wanted[WEIR_COUNT(parts)];
    int result =
        fresh ? read_again(old, fresh, wanted, error) : weir_fail(error, ENOMEM, "out of memory");

    weir_eve_reopen(daemon->shared.eve, result < 0 ? old : fresh);
    if (result < 0) {
        weir_log(WEIR_LOG_WARNING, "%s; keeping the old settings", error->text);
        free_settings(fresh);
        return result;
    }
    daemon->shared.settings = daemon->settings = fresh;
    result = apply(daemon, wanted, error);
    free_settings(old);
    if (result < 0)
        weir_log(WEIR_LOG_WARNING, "reloaded in part: %s", error->text);
    else
        weir_log(WEIR_LOG_NOTICE, "reloaded");
    return result;
}

static int reload(struct daemon *daemon, struct weir_error *error)
{
    weir_notify_reloading();

    int result = take_new_settings(daemon, error);

    daemon->reload_error = result < 0 ? *error : (struct weir_error){""};
    weir_notify_ready(daemon->reload_error.text);
    return result;
}

static int on_hangup(sd_event_source *source, const struct signalfd_siginfo *info, void *daemon)
{
    struct weir_error logged;

    reload(daemon, &logged);
    return 0;
}

static int on_lifeline(sd_event_source *source, int fd, uint32_t events, void *daemon)
{
    char requests[64];

    if (read(fd, requests, sizeof(requests)) > 0)
        return on_hangup(source, NULL, daemon);
    return sd_event_exit(sd_event_source_get_event(source), 0);
}

static json_t *dispatch(const char *name, const json_t *request, void *data,
                        struct weir_error *error)
{
    struct daemon *daemon = data;

    if (!strcmp(name, "reload"))
        return reload(daemon, error) < 0 ? NULL : json_true();
    for (size_t i = 0; i < WEIR_COUNT(parts); i++) {
        const struct running *running = &daemon->running[i];

        if (running->part && running->part->command && !strcmp(running->part->name, name))
            return running->part->command(running->state, request, error);
    }
    (void)weir_fail(error, ENOENT, "the daemon's settings do not turn on its %s part", name);
    return NULL;
}

static int on_command(sd_event_source *source, int fd, uint32_t events, void *daemon)
{
    weir_control_answer(fd, dispatch, daemon);
    return 0;
}

static void send_counters(const struct daemon *daemon)
{
    json_auto_t *counters = json_object();

    for (size_t i = 0; i < WEIR_COUNT(parts); i++) {
        const struct running *running = &daemon->running[i];
        json_auto_t *status = running->part ? running->part->status(running->state) : NULL;

        if (status)
            json_object_set(counters, running->part->name, json_object_get(status, "counters"));
    }
    weir_eve_counters(daemon->shared.eve, counters);
}

static int on_tick(sd_event_source *source, uint64_t now, void *daemon)
{
    send_counters(daemon);
    sd_event_source_set_time_relative(source, TICK_US);
    return sd_event_source_set_enabled(source, SD_EVENT_ONESHOT);
}

/* A source with no handler ends the loop. */
static int make_loop(struct daemon *daemon, int control, int lifeline, struct weir_error *error)
{
    static const int blocked[] = {SIGHUP, SIGINT, SIGTERM, SIGCHLD};
    sigset_t signals;

    sigemptyset(&signals);
    for (size_t i = 0; i < WEIR_COUNT(blocked); i++) {
        sigaddset(&signals, blocked[i]);
        sigprocmask(SIG_BLOCK, &signals, NULL);
        signal(blocked[i], SIG_DFL);
    }
    signal(SIGPIPE, SIG_IGN);

    int result = sd_event_default(&daemon->shared.loop);
    sd_event *loop = daemon->shared.loop;

    if (result < 0 || (result = sd_event_set_watchdog(loop, true)) < 0 ||
        (result = sd_event_add_signal(loop, NULL, SIGTERM, NULL, NULL)) < 0 ||
        (result = sd_event_add_signal(loop, NULL, SIGINT, NULL, NULL)) < 0 ||
        (result = sd_event_add_signal(loop, NULL, SIGHUP, on_hangup, daemon)) < 0 ||
        (result = sd_event_add_io(loop, NULL, control, EPOLLIN, on_command, daemon)) < 0 ||
        (result = sd_event_add_time(loop, NULL, CLOCK_MONOTONIC, 0, 0, on_tick, daemon)) < 0 ||
        (lifeline >= 0 &&
         (result = sd_event_add_io(loop, NULL, lifeline, EPOLLIN, on_lifeline, daemon)) < 0))
        return weir_fail(error, -result, "event loop: %s", strerror(-result));
    return 0;
}

static int lock_run_dir(const char *run_dir, struct weir_error *error)
{
    char path[PATH_MAX + sizeof(WEIR_DAEMON_LOCK) + 1];

    snprintf(path, sizeof(path), "%s/" WEIR_DAEMON_LOCK, run_dir);

    WEIR_CLOSE int fd =
        weir_make_folders(run_dir, 0755) < 0 ? -1 : open(path, O_RDWR | O_CREAT | O_CLOEXEC, 0600);

    if (fd < 0)
        return weir_fail_errno(error, "%s", path);
    if (flock(fd, LOCK_EX | LOCK_NB) < 0)
        return weir_fail(error, EBUSY, "another daemon runs in %s", run_dir);
    return weir_take_fd(&fd);
}

static int serve(struct daemon *daemon, const bool wanted[], int lifeline, struct weir_error *error)
{
    WEIR_CLOSE int lock = lock_run_dir(daemon->settings->run_dir, error);
    int control = lock < 0 ? lock : weir_control_listen(daemon->settings->run_dir, error);

    if (control < 0)
        return control;

    int result = make_loop(daemon, control, lifeline, error);

    if (!result)
        result = apply(daemon, wanted, error);
    if (!result) {
        weir_log(WEIR_LOG_NOTICE, "running");
        weir_notify_ready("");
        if ((result = sd_event_loop(daemon->shared.loop)) < 0)
            result = weir_fail(error, -result, "event loop: %s", strerror(-result));
        weir_notify_stopping();
        send_counters(daemon);
    }
    for (size_t i = WEIR_COUNT(parts); i--;)
        stop_part(&daemon->running[i]);
    sd_event_unref(daemon->shared.loop);
    weir_rundir_close(control);
    return result;
}

int weir_daemon_run(struct weir_settings *settings, int lifeline, struct weir_error *error)
{
    struct daemon daemon = {.settings = malloc(sizeof(*settings)),
                            .shared.eve = weir_eve_open(settings)};
    bool wanted[WEIR_COUNT(parts)];
    int result = check_parts(settings, wanted, error);

    if (daemon.settings) {
        *daemon.settings = *settings;
        settings->tree = NULL;
    }
    daemon.shared.settings = daemon.settings;
    if (!result && (!daemon.settings || !daemon.shared.eve))
        result = weir_fail(error, ENOMEM, "out of memory");
    if (!result && !memchr(wanted, true, sizeof(wanted)))
        result = weir_fail(
            error, EINVAL,
            "nothing to run: %s turns on none of weir.ban, weir.jails, weir.host and weir.fleet",
            *settings->file ? settings->file : WEIR_SETTINGS_FILE);
    if (!result)
        result = serve(&daemon, wanted, lifeline, error);
    weir_eve_close(daemon.shared.eve);
    free_settings(daemon.settings);
    return result;
}
