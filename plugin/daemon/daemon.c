// SPDX-License-Identifier: GPL-2.0-only
#include "daemon/daemon.h"

#include "core/control.h"
#include "core/log.h"
#include "core/part.h"
#include "core/rundir.h"
#include "daemon/changes.h"
#include "daemon/notify.h"
#include "daemon/runner.h"
#include "parts/schema.h"

#include <fcntl.h>
#include <string.h>
#include <sys/file.h>

#define TICK_US 1000000
#define ANSWER_US 100000 /* of a tick, from asking the parts to sending their counters */

extern const struct weir_part weir_ban_part, weir_jail_part, weir_host_part, weir_fleet_part;
extern const struct weir_part weir_action_part;

/* Started in this order, and stopped in reverse. */
static const struct weir_part *const parts[] = {&weir_ban_part, &weir_action_part, &weir_jail_part,
                                                &weir_host_part, &weir_fleet_part};

/* What the settings ask of a part. */
struct part_plan {
    bool wanted;
    struct weir_error fault; /* in its sections, which keeps it off */
};

struct daemon {
    struct weir_settings *settings;
    sd_event *loop; /* for signals, reloads and counters; each part has its own */
    struct weir_eve *eve;
    struct weir_runner *runners[WEIR_COUNT(parts)]; /* NULL for a part that is not asked for */
    struct part_plan plans[WEIR_COUNT(parts)];      /* that they follow */
    bool has_asked;
};

/* Returns how many parts are on for their own sake. */
static int check_parts(const struct weir_settings *settings, struct part_plan plans[])
{
    int count = 0;

    for (size_t i = 0; i < WEIR_COUNT(parts); i++) {
        struct weir_error error;
        int result = parts[i]->check(settings, &error);

        plans[i] =
            result < 0 ? (struct part_plan){.fault = error} : (struct part_plan){.wanted = result};
        count += result == 1;
    }
    return count;
}

static int log_faults(const struct part_plan plans[])
{
    int count = 0;

    for (size_t i = 0; i < WEIR_COUNT(parts); i++) {
        if (*plans[i].fault.text)
            weir_log(WEIR_LOG_WARNING, "%s", plans[i].fault.text);
        count += *plans[i].fault.text != '\0';
    }
    return count;
}

int weir_daemon_check(const struct weir_settings *settings)
{
    struct part_plan plans[WEIR_COUNT(parts)];

    check_parts(settings, plans);
    return log_faults(plans);
}

static bool runs(const struct daemon *daemon, size_t index)
{
    return daemon->runners[index] && daemon->plans[index].wanted;
}

static int follow_plan(struct daemon *daemon, size_t index, const struct part_plan *plan,
                       struct weir_error *error)
{
    struct weir_runner **runner = &daemon->runners[index];

    if (plan->wanted && runs(daemon, index))
        return weir_runner_reload(*runner, daemon->settings, error);
    weir_runner_stop(*runner);
    *runner = NULL;
    daemon->plans[index] = *plan;
    if (!plan->wanted && !*plan->fault.text) {
        if (parts[index]->left_off && !daemon->settings->incomplete)
            parts[index]->left_off(daemon->settings);
        return 0;
    }
    return weir_runner_start(runner, parts[index], daemon->settings, daemon->eve, plan->fault.text,
                             error);
}

/* Goes on after a failure, since no part may keep the old settings. */
static int apply(struct daemon *daemon, const struct part_plan plans[], struct weir_error *error)
{
    int first = 0;

    for (size_t i = 0; i < WEIR_COUNT(parts); i++) {
        struct weir_error later;
        int result = follow_plan(daemon, i, &plans[i], first ? &later : error);

        first = first ? first : WEIR_MIN(result, 0);
    }
    return first;
}

/* A new fault refuses the reload, so that nothing stops that works. One that the daemon was started
 * with must not hold up the other sections. */
static int read_again(const struct daemon *daemon, struct weir_settings *fresh,
                      struct part_plan plans[], struct weir_error *error)
{
    const struct weir_settings *old = daemon->settings;
    int result = weir_settings_read(fresh, old->config, error);

    if (result < 0 ||
        (!weir_settings_check(old, error) && (result = weir_settings_check(fresh, error)) < 0))
        return result;
    if (strcmp(old->run_dir, fresh->run_dir) != 0 || strcmp(old->pin_dir, fresh->pin_dir) != 0 ||
        strcmp(old->state_dir, fresh->state_dir) != 0)
        return weir_fail(error, EINVAL, "a new run-dir, state-dir or pin-dir needs a restart");
    check_parts(fresh, plans);
    for (size_t i = 0; i < WEIR_COUNT(parts); i++) {
        if (*plans[i].fault.text && !*daemon->plans[i].fault.text)
            return weir_fail(error, EINVAL, "%s", plans[i].fault.text);
        /* Its section may be the one that is misspelt, or in the file that is missing. */
        if (runs(daemon, i) && !plans[i].wanted && fresh->incomplete)
            return weir_settings_check(fresh, error);
    }
    weir_settings_warn(fresh, NULL);
    log_faults(plans);
    return 0;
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
    struct part_plan plans[WEIR_COUNT(parts)];
    int result =
        fresh ? read_again(daemon, fresh, plans, error) : weir_fail(error, ENOMEM, "out of memory");

    weir_eve_reopen(daemon->eve, result < 0 ? old : fresh);
    if (result < 0) {
        weir_log(WEIR_LOG_WARNING, "%s; keeping the old settings", error->text);
        free_settings(fresh);
        return result;
    }
    daemon->settings = fresh;
    result = apply(daemon, plans, error);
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
    const struct weir_error outcome = result < 0 ? *error : (struct weir_error){""};

    for (size_t i = 0; i < WEIR_COUNT(parts); i++) {
        if (daemon->runners[i])
            weir_runner_note_reload(daemon->runners[i], &outcome);
    }
    weir_notify_ready(outcome.text);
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
    if (!strcmp(name, "changes"))
        return weir_daemon_changes(daemon->settings, error);
    for (size_t i = 0; i < WEIR_COUNT(parts); i++) {
        const char *fault = daemon->plans[i].fault.text;

        if (!parts[i]->answer || strcmp(name, parts[i]->name) != 0)
            continue;
        if (runs(daemon, i))
            return weir_runner_call(daemon->runners[i], request, error);
        (void)weir_fail(error, ENOENT, "the daemon's %s part is off: %s", name,
                        *fault ? fault : "its settings do not turn it on");
        return NULL;
    }
    (void)weir_fail(error, ENOENT, "the daemon has no such command");
    return NULL;
}

static int on_command(sd_event_source *source, int fd, uint32_t events, void *daemon)
{
    weir_control_answer(fd, dispatch, daemon);
    return 0;
}

static void send_counters(const struct daemon *daemon, bool fresh)
{
    json_auto_t *counters = json_object();

    for (size_t i = 0; i < WEIR_COUNT(parts); i++) {
        if (runs(daemon, i))
            json_object_set_new(counters, parts[i]->name,
                                weir_runner_counters(daemon->runners[i], fresh));
    }
    weir_eve_counters(daemon->eve, counters);
}

/* While a part hangs, systemd's watchdog is not fed. */
static void ask_parts(const struct daemon *daemon)
{
    bool hangs = false;

    for (size_t i = 0; i < WEIR_COUNT(parts); i++) {
        if (runs(daemon, i)) {
            weir_runner_ask(daemon->runners[i]);
            hangs |= weir_runner_hangs(daemon->runners[i]);
        }
    }
    sd_event_set_watchdog(daemon->loop, !hangs);
}

static int on_tick(sd_event_source *source, uint64_t now, void *data)
{
    struct daemon *daemon = data;

    if (daemon->has_asked)
        send_counters(daemon, false);
    else
        ask_parts(daemon);
    daemon->has_asked = !daemon->has_asked;
    sd_event_source_set_time_relative(source, daemon->has_asked ? ANSWER_US : TICK_US - ANSWER_US);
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

    int result = sd_event_default(&daemon->loop);
    sd_event *loop = daemon->loop;

    if (result < 0 || (result = sd_event_set_watchdog(loop, true)) < 0 ||
        (result = sd_event_add_signal(loop, NULL, SIGTERM, NULL, NULL)) < 0 ||
        (result = sd_event_add_signal(loop, NULL, SIGINT, NULL, NULL)) < 0 ||
        (result = sd_event_add_signal(loop, NULL, SIGHUP, on_hangup, daemon)) < 0 ||
        (result = sd_event_add_io(loop, NULL, control, EPOLLIN, on_command, daemon)) < 0 ||
        (result = sd_event_add_time(loop, NULL, CLOCK_MONOTONIC, 0, ANSWER_US, on_tick, daemon)) <
            0 ||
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

static int serve(struct daemon *daemon, const struct part_plan plans[], int lifeline,
                 struct weir_error *error)
{
    WEIR_CLOSE int lock = lock_run_dir(daemon->settings->run_dir, error);
    int control = lock < 0 ? lock : weir_control_listen(daemon->settings->run_dir, error);

    if (control < 0)
        return control;

    int result = make_loop(daemon, control, lifeline, error);

    if (!result)
        result = apply(daemon, plans, error);
    if (!result) {
        weir_log(WEIR_LOG_NOTICE, "running");
        weir_notify_ready("");
        if ((result = sd_event_loop(daemon->loop)) < 0)
            result = weir_fail(error, -result, "event loop: %s", strerror(-result));
        weir_notify_stopping();
        send_counters(daemon, true);
    }
    for (size_t i = WEIR_COUNT(parts); i--;)
        weir_runner_stop(daemon->runners[i]);
    sd_event_unref(daemon->loop);
    weir_rundir_close(control);
    return result;
}

/* Fails if no part is left to run. */
static int plan_start(const struct weir_settings *settings, struct part_plan plans[],
                      struct weir_error *error)
{
    bool on = check_parts(settings, plans) > 0, serves = false;

    for (size_t i = 0; !on && i < WEIR_COUNT(parts); i++) {
        if (*plans[i].fault.text)
            return weir_fail(error, EINVAL, "%s", plans[i].fault.text);
        serves |= plans[i].wanted;
    }
    log_faults(plans);
    if (on || serves)
        return 0;
    return weir_fail(
        error, EINVAL,
        "nothing to run: %s turns on none of weir.ban, weir.jails, weir.host and weir.fleet",
        weir_settings_file(settings, ""));
}

int weir_daemon_run(struct weir_settings *settings, int lifeline, struct weir_error *error)
{
    struct daemon daemon = {.settings = malloc(sizeof(*settings)), .eve = weir_eve_open(settings)};
    struct part_plan plans[WEIR_COUNT(parts)];
    int result = plan_start(settings, plans, error);

    if (daemon.settings) {
        *daemon.settings = *settings;
        settings->tree = NULL;
    }
    if (!result && (!daemon.settings || !daemon.eve))
        result = weir_fail(error, ENOMEM, "out of memory");
    if (!result)
        result = serve(&daemon, plans, lifeline, error);
    weir_eve_close(daemon.eve);
    free_settings(daemon.settings);
    return result;
}
