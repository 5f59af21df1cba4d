// SPDX-License-Identifier: GPL-2.0-only
/* The jails, as a part of the daemon. */
#include "core/log.h"
#include "parts/ban/ban.h"
#include "parts/jail/details.h"
#include "parts/jail/ignore.h"
#include "parts/jail/sources/banned_by.h"
#include "parts/jail/status.h"
#include "worker/filter/filter.h"

#include <malloc.h>
#include <string.h>

#define TIDY_US 30000000
#define IGNORE_US 1000000
#define LOCK_WAIT_SECONDS 0.02

struct part {
    struct weir_failure_counter counter;
    struct weir_supervisor supervisor;
    sd_event_source *tidy, *ignore;
};

static int check_filters(const struct weir_jails *jails, struct weir_error *error)
{
    int result = 0;

    for (size_t i = 0; !result && i < jails->count; i++) {
        struct weir_filter *filter = NULL;

        if (jails->items[i].filter &&
            !(result = weir_filter_compile(&filter, jails->items[i].filter, error)))
            weir_filter_free(filter);
    }
    return result;
}

static int check_banned_by(const struct weir_jails *jails, struct weir_error *error)
{
    int result = 0;

    for (size_t i = 0; !result && i < jails->count; i++)
        result =
            weir_banned_by_check(weir_source_named(jails->items[i].node, &weir_banned_by_source),
                                 weir_node_get(jails->tree, "jails"), error);
    return result;
}

static int check(const struct weir_settings *settings, struct weir_error *error)
{
    WEIR_JAILS(jails);
    __attribute__((cleanup(weir_sources_release))) struct weir_sources sources = {0};
    int result = weir_jails_read(&jails, settings->tree, error);

    if (result < 0 || !jails.count || (result = check_filters(&jails, error)) < 0 ||
        (result = check_banned_by(&jails, error)) < 0 ||
        (result = weir_ignored_load(&jails, NULL, error)) < 0 ||
        (result = weir_sources_configure(&sources, &jails, settings->run_dir, error)) < 0)
        return result;

    json_auto_t *identity = weir_identity_find(&jails, &sources, error);

    return identity ? 1 : -EINVAL;
}

static int open_bans(struct weir_failure_counter *counter, const struct weir_jails *jails,
                     const struct weir_settings *settings, struct weir_error *error)
{
    const struct weir_lock_wait wait = {.seconds = LOCK_WAIT_SECONDS};
    struct weir_bans *bans = NULL;

    for (size_t i = 0; !bans && i < jails->count; i++) {
        int result =
            jails->items[i].dry_run ? 0 : weir_bans_open_waiting(settings, wait, &bans, error);

        if (result < 0)
            return result;
    }
    if (counter->bans)
        weir_bans_close(counter->bans);
    counter->bans = bans;
    return 0;
}

static bool same_inputs(const struct weir_jails *one, const struct weir_jails *other)
{
    json_auto_t *first = weir_jails_inputs(one), *second = weir_jails_inputs(other);

    return json_equal(first, second);
}

static int on_retry(sd_event_source *source, uint64_t now, void *counter)
{
    weir_failure_counter_begin(counter);
    weir_failure_counter_end(counter);
    return 0;
}

/* Before the jails are replaced or stopped, bans that wait for the lock get a last chance. */
static int finish_round(struct weir_failure_counter *counter, struct weir_error *error)
{
    while (counter->pending_bans.count) {
        on_retry(NULL, 0, counter);
        if (counter->pending_bans.count &&
            weir_monotonic_seconds() - counter->waiting_since > WEIR_LOCK_LONG_SECONDS)
            return weir_fail(error, ENOLCK, "%zu bans are not stored: %s",
                             counter->pending_bans.count, counter->waiting_for.text);
        usleep(1000);
    }
    return 0;
}

/* Stops the worker only if it needs other settings, so that a reload leaves its connections. */
static int take_settings(struct part *part, struct weir_error *error)
{
    const struct weir_settings *settings = part->supervisor.daemon->settings;
    WEIR_JAILS(jails);
    int result = weir_jails_read(&jails, settings->tree, error);

    if (result < 0 || (result = weir_ignored_load(&jails, settings->state_dir, error)) < 0)
        return result;
    if (!part->supervisor.child.pid || !same_inputs(&jails, &part->counter.state.jails))
        weir_supervisor_stop(&part->supervisor);
    result = finish_round(&part->counter, error);
    if (!result)
        result = open_bans(&part->counter, &jails, settings, error);
    return result < 0 ? result : weir_jails_state_adopt(&part->counter.state, &jails, error);
}

/* Keeps up with the ban store's log while no failure comes. */
static void clear_history(struct part *part)
{
    weir_failure_counter_begin(&part->counter);
    weir_clear_unbanned(&part->counter);
    weir_failure_counter_end(&part->counter);
}

/* What a flood or a reload has freed would else stay with the process. */
static void tidy(struct part *part)
{
    clear_history(part);
    /* Tidying would save pending bans as if they had been made. */
    if (!part->counter.pending_bans.count)
        weir_jails_state_tidy(&part->counter.state);
    malloc_trim(0);
}

static void follow_ignored(struct part *part)
{
    /* Bans that wait for the lock would be stored after the lifting. */
    if (!part->counter.pending_bans.count)
        weir_ignored_follow(&part->counter.state.jails,
                            part->supervisor.daemon->settings->state_dir, part->counter.bans);
}

static int on_ignore(sd_event_source *source, uint64_t now, void *part)
{
    follow_ignored(part);
    sd_event_source_set_time_relative(source, IGNORE_US);
    return sd_event_source_set_enabled(source, SD_EVENT_ONESHOT);
}

static int reload(void *state, struct weir_error *error)
{
    struct part *part = state;
    struct weir_error later;
    int result = take_settings(part, error);

    follow_ignored(part);
    tidy(part);
    /* When a reload has ended, the state is saved as it has left it. */
    weir_state_log_wait(&part->counter.state.log);
    if (part->supervisor.child.pid)
        return result;

    int started = weir_supervisor_start(&part->supervisor, result < 0 ? &later : error);

    return result < 0 ? result : started;
}

static int on_tidy(sd_event_source *source, uint64_t now, void *state)
{
    struct part *part = state;

    tidy(part);
    if (part->supervisor.child.pid)
        weir_jails_state_touch(&part->counter.state);
    sd_event_source_set_time_relative(source, TIDY_US);
    return sd_event_source_set_enabled(source, SD_EVENT_ONESHOT);
}

static void stop(void *state)
{
    struct part *part = state;
    struct weir_error error;

    sd_event_source_disable_unref(part->tidy);
    sd_event_source_disable_unref(part->ignore);
    weir_supervisor_free(&part->supervisor);
    if (finish_round(&part->counter, &error) < 0)
        weir_log(WEIR_LOG_WARNING, "%s; the next start reads their log lines again", error.text);
    weir_failure_counter_free(&part->counter);
    free(part);
}

static int set_up(struct part *part, const struct weir_daemon *daemon, struct weir_error *error)
{
    int result = sd_event_add_time_relative(daemon->loop, &part->tidy, CLOCK_MONOTONIC, TIDY_US, 0,
                                            on_tidy, part);

    if (result < 0 ||
        (result = sd_event_add_time_relative(daemon->loop, &part->ignore, CLOCK_MONOTONIC, 0, 0,
                                             on_ignore, part)) < 0 ||
        (result = sd_event_add_time(daemon->loop, &part->counter.retry, CLOCK_MONOTONIC, UINT64_MAX,
                                    1000, on_retry, &part->counter)) < 0 ||
        (result = weir_postponed_init(&part->counter.records, daemon)) < 0)
        return weir_fail(error, -result, "event loop: %s", strerror(-result));
    part->counter.eve = daemon->eve;
    if ((result = weir_supervisor_init(&part->supervisor, daemon, &part->counter, error)) < 0 ||
        (result = take_settings(part, error)) < 0 ||
        (result = weir_jails_state_load(&part->counter.state, daemon->settings->state_dir, error)) <
            0)
        return result;
    clear_history(part);
    return weir_supervisor_start(&part->supervisor, error);
}

static int start(const struct weir_daemon *daemon, void **state, struct weir_error *error)
{
    struct part *part = calloc(1, sizeof(*part));
    int result = part ? set_up(part, daemon, error) : weir_fail(error, ENOMEM, "out of memory");

    if (result < 0 && part)
        stop(part);
    *state = result < 0 ? NULL : part;
    return result;
}

static json_t *status(void *state)
{
    const struct part *part = state;

    return weir_jails_status(&part->supervisor);
}

static json_t *answer(void *state, const json_t *request, struct weir_error *error)
{
    const struct part *part = state;

    return weir_jails_details(&part->supervisor, request, error);
}

const struct weir_part weir_jail_part = {
    .name = "jail",
    .check = check,
    .start = start,
    .reload = reload,
    .stop = stop,
    .status = status,
    .answer = answer,
};
