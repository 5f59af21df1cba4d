// SPDX-License-Identifier: GPL-2.0-only
#include "parts/jail/state.h"

#include "core/log.h"
#include "parts/jail/sources/banned_by.h"

#include <string.h>
#include <time.h>

#define MAX_POSITIONS 65536 /* of one kind */
#define TIDY_SLACK (1 << 20)
#define BUSY_SLACK (64 << 20) /* a rewrite holds up bans */
#define STEP_MS 2000

int64_t weir_jails_state_now(struct weir_jails_state *state)
{
    int64_t booted_ns = weir_booted_ns(), booted_at = booted_ns / WEIR_NS_PER_MS;
    int64_t now = (booted_ns + weir_uptime_ns()) / WEIR_NS_PER_MS;
    int64_t step = state->booted_at ? booted_at - state->booted_at : 0;

    state->booted_at = booted_at;
    if (llabs(step) < STEP_MS)
        return now;
    for (size_t i = 0; i < state->jails.count; i++)
        weir_offenders_shift(&state->items[i].offenders, step / 1000);
    state->log.touched_at += step / 1000;
    state->stepped = true;
    return now;
}

static struct weir_jail_state *find(const struct weir_jails_state *state, const char *name)
{
    for (size_t i = 0; i < state->jails.count; i++) {
        if (state->items[i].settings && !strcmp(state->items[i].settings->name, name))
            return &state->items[i];
    }
    return NULL;
}

static void free_jails(struct weir_jails_state *state)
{
    for (size_t i = 0; i < state->jails.count; i++) {
        weir_offenders_free(&state->items[i].offenders);
        json_decref(state->items[i].host_names);
        free(state->items[i].recent_lines);
    }
    free(state->items);
    weir_jails_free(&state->jails);
}

static bool shares_bans(const struct weir_jails *jails)
{
    for (size_t i = 0; i < jails->count; i++) {
        if (jails->items[i].growth.increment && jails->items[i].growth.overalljails)
            return true;
    }
    return false;
}

static const struct weir_node *banned_by(const struct weir_jail *jail)
{
    return weir_source_named(jail->node, &weir_banned_by_source);
}

/* "all" leaves out the jails that count bans themselves, and a dry run leads to no real ban. */
static struct weir_jail_set find_counting(const struct weir_jails *jails,
                                          const struct weir_jail *jail)
{
    struct weir_jail_set counting = {0};

    for (unsigned i = 0; i < jails->count; i++) {
        const struct weir_jail *other = &jails->items[i];

        if (other != jail && (other->dry_run || !jail->dry_run) &&
            weir_banned_by_names(banned_by(other), jail->name, !banned_by(jail)))
            weir_jail_set_add(&counting, i);
    }
    return counting;
}

int weir_jails_state_adopt(struct weir_jails_state *state, struct weir_jails *jails,
                           struct weir_error *error)
{
    struct weir_jail_state *items = calloc(jails->count, sizeof(*items));
    uint32_t now = weir_seconds(weir_jails_state_now(state));

    if (!items)
        return weir_fail(error, ENOMEM, "out of memory");
    for (size_t i = 0; i < jails->count; i++) {
        const struct weir_jail *settings = &jails->items[i];
        struct weir_jail_state *old = find(state, settings->name);

        items[i] = old ? *old : (struct weir_jail_state){.host_names = json_array()};
        if (old)
            *old = (struct weir_jail_state){0};
        items[i].settings = settings;
        items[i].counted_by = find_counting(jails, settings);
        items[i].offenders.limit = settings->max_tracked;
        items[i].offenders.findtime = weir_seconds(settings->findtime);
        items[i].offenders.remember = settings->growth.increment || shares_bans(jails);
        weir_offenders_sweep(&items[i].offenders, now);
    }
    free_jails(state);
    state->items = items;
    state->jails = *jails;
    *jails = (struct weir_jails){0};
    return 0;
}

static bool set_position(struct weir_jails_state *state, const char *kind, const char *name,
                         const char *position)
{
    if (!json_object_get(state->positions, kind))
        json_object_set_new(state->positions, kind, json_object());

    json_t *names = json_object_get(state->positions, kind);

    if (!position)
        return !json_object_del(names, name);
    return (json_object_size(names) < MAX_POSITIONS || json_object_get(names, name)) &&
           !json_object_set_new(names, name, json_string(position));
}

void weir_jails_state_position(struct weir_jails_state *state, const char *kind, const char *name,
                               const char *position)
{
    if (set_position(state, kind, name, position))
        weir_state_log_position(&state->log, kind, name, position);
}

static void load_position(void *state, const char *kind, const char *name, const char *position)
{
    set_position(state, kind, name, position);
}

static void load_offender(void *state, const char *name, const struct weir_offender *saved)
{
    struct weir_jail_state *jail = find(state, name);
    struct weir_offender *offender =
        jail ? weir_offenders_get(&jail->offenders, &saved->prefix, time(NULL)) : NULL;

    if (offender) {
        *offender = *saved;
        offender->marks = 0;
    }
}

static void add_all(void *data)
{
    struct weir_jails_state *state = data;
    const char *kind, *name;
    json_t *names, *position;
    uint32_t now = weir_seconds(weir_jails_state_now(state));

    /* Positions first: if damage left the counts without them, the same lines would count again. */
    json_object_foreach (state->positions, kind, names) {
        json_object_foreach (names, name, position)
            weir_state_log_position(&state->log, kind, name, json_string_value(position));
    }
    for (struct weir_jail_state *jail = state->items; jail < state->items + state->jails.count;
         jail++) {
        weir_offenders_sweep(&jail->offenders, now);
        for (size_t i = 0; i < jail->offenders.count; i++)
            weir_state_log_offender(&state->log, jail->settings->name, &jail->offenders.items[i]);
    }
    state->stepped = false;
}

/* A full disk must not stop the jails, so this is no error even at the start. */
static void note_saving(struct weir_jails_state *state, int result, const struct weir_error *error)
{
    if (result < 0 && !*state->unsaved.text)
        weir_log(WEIR_LOG_WARNING, "%s; the jails go on, and try again later", error->text);
    if (result < 0)
        state->unsaved = *error;
    else
        *state->unsaved.text = '\0';
}

static void rewrite(struct weir_jails_state *state)
{
    struct weir_error error;

    note_saving(state, weir_state_log_rewrite(&state->log, add_all, state, &error), &error);
}

int weir_jails_state_load(struct weir_jails_state *state, const char *state_dir,
                          struct weir_error *error)
{
    const struct weir_state_log_reader reader = {load_offender, load_position, state};

    if (!(state->positions = json_object()))
        return weir_fail(error, ENOMEM, "out of memory");

    int result = weir_state_log_open(&state->log, state_dir, &reader, error);

    if (!result)
        rewrite(state);
    return result;
}

void weir_jails_state_commit(struct weir_jails_state *state)
{
    struct weir_error error;

    note_saving(state, weir_state_log_commit(&state->log, &error), &error);
    if (state->stepped || weir_state_log_is_bloated(&state->log, BUSY_SLACK))
        rewrite(state);
}

void weir_jails_state_touch(struct weir_jails_state *state)
{
    weir_state_log_touch(&state->log, weir_jails_state_now(state) / 1000);
}

void weir_jails_state_tidy(struct weir_jails_state *state)
{
    uint32_t now = weir_seconds(weir_jails_state_now(state));

    for (size_t i = 0; i < state->jails.count; i++)
        weir_offenders_sweep(&state->items[i].offenders, now);
    if (*state->unsaved.text || state->stepped ||
        weir_state_log_is_bloated(&state->log, TIDY_SLACK))
        rewrite(state);
}

void weir_jails_state_free(struct weir_jails_state *state)
{
    weir_jails_state_now(state);
    weir_state_log_wait(&state->log);
    if (state->log.failure || (state->stepped && state->log.size))
        rewrite(state);
    if (state->positions)
        weir_state_log_close(&state->log);
    json_decref(state->positions);
    free_jails(state);
}
