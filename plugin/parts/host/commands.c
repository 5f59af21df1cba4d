// SPDX-License-Identifier: GPL-2.0-only
#include "parts/host/commands.h"

#include "bpf/host/model.h"
#include "parts/host/accept.h"
#include "parts/host/facts.h"
#include "parts/host/record.h"
#include "parts/host/views.h"

#include <string.h>

#define WINDOW_MOST_MS (30 * 86400000LL)

struct call {
    struct weir_host *host;
    const json_t *request;
    json_t *answer;
    struct weir_error *error;
    weir_host_threads threads;
    bool chosen[WEIR_HOST_PROFILES];
    bool gained[WEIR_HOST_PROFILES]; /* it has accepted a fact in this call */
};

static const char *text_in(const json_t *request, const char *name)
{
    const char *text = json_string_value(json_object_get(request, name));

    return text ? text : "";
}

static bool choose_path(struct call *call, const json_t *spelling, struct weir_host_key *key)
{
    bool found = false;

    if (!weir_host_record_key(key, spelling))
        return false;
    WEIR_HOST_EACH (profile, &call->host->profiles) {
        if (!strcmp(profile->key.path, key->path))
            found = call->chosen[weir_host_slot(&call->host->profiles, profile)] = true;
    }
    return found;
}

static int choose_pid(struct call *call, json_int_t pid)
{
    for (size_t i = 0; i < call->threads.count; i++) {
        const struct weir_host_thread *thread = &call->threads.items[i];

        if (thread->profile && (thread->pid == pid || thread->tid == pid)) {
            call->chosen[thread->profile - 1] = true;
            return 0;
        }
    }
    return weir_fail(call->error, ESRCH, "process %lld is not watched", pid);
}

/* Each of "programs" is a list of spellings, of which the first with a profile counts. */
static int choose(struct call *call)
{
    const json_t *programs = json_object_get(call->request, "programs");
    const json_t *pid = json_object_get(call->request, "pid");
    struct weir_host_key key;

    if (!json_array_size(programs) && !pid)
        memset(call->chosen, true, sizeof(call->chosen));
    for (size_t i = 0; i < json_array_size(programs); i++) {
        const json_t *spellings = json_array_get(programs, i);

        if (!choose_path(call, json_array_get(spellings, 0), &key) &&
            !choose_path(call, json_array_get(spellings, 1), &key))
            return weir_fail(call->error, ENOENT, "%s has no profile", key.path);
    }
    return pid ? choose_pid(call, json_integer_value(pid)) : 0;
}

static int reply(struct call *call, json_t *item)
{
    return json_array_append_new(call->answer, item)
               ? weir_fail(call->error, ENOMEM, "out of memory")
               : 0;
}

static int list(struct call *call, struct weir_host_profile *profile)
{
    return reply(call, weir_host_view_profile(call->host, profile));
}

static int show(struct call *call, struct weir_host_profile *profile)
{
    return reply(call, weir_host_view_tables(call->host, profile));
}

static int export(struct call *call, struct weir_host_profile *profile)
{
    return reply(call, weir_host_record_write(&call->host->profiles, profile));
}

static json_int_t number_in(const json_t *request, const char *name, json_int_t otherwise)
{
    const json_t *number = json_object_get(request, name);

    return json_is_integer(number) ? json_integer_value(number) : otherwise;
}

static bool is_for_all(const struct call *call)
{
    return json_is_true(json_object_get(call->request, "all"));
}

/* A file that was dropped, or is gone, is accepted only by name. */
static int normalize_facts(struct call *call)
{
    struct weir_host *host = call->host;
    const struct weir_host_choice choice = {.profiles = call->chosen,
                                            .since = INT64_MIN,
                                            .until = INT64_MAX,
                                            .dropped = !is_for_all(call),
                                            .gained = call->gained};
    int result = 0;

    WEIR_HOST_EACH (profile, &host->profiles) {
        if (!result && is_for_all(call) && (profile->dropped || weir_host_is_gone(profile))) {
            call->chosen[weir_host_slot(&host->profiles, profile)] = false;
            result = list(call, profile);
        }
    }
    return result < 0 ? result : weir_host_accept_chosen(host, &choice, NULL, call->error);
}

/* An empty table would make every call an anomaly. */
static int normalize(struct call *call, struct weir_host_profile *profile)
{
    bool facts =
        weir_host_facts_shift(&profile->facts, WEIR_HOST_FACTS_TRAINING, WEIR_HOST_FACTS_NORMAL) ||
        call->gained[weir_host_slot(&call->host->profiles, profile)];

    if (profile->learned) {
        weir_host_normalize(profile);
        __sync_fetch_and_add(&profile->epoch, 1);
    } else if (!facts && !is_for_all(call)) {
        return weir_fail(call->error, EINVAL, "%s has an empty training table; let it run first",
                         profile->key.path);
    }
    profile->dropped = 0;
    return list(call, profile);
}

static void retrain(struct call *call, struct weir_host_profile *profile)
{
    weir_host_retrain(call->host, profile, text_in(call->request, "command"));
}

static int tolerize(struct call *call, struct weir_host_profile *profile)
{
    retrain(call, profile);
    return list(call, profile);
}

static int sensitize(struct call *call, struct weir_host_profile *profile)
{
    weir_host_sensitize(profile);
    weir_host_recent_dismiss(&call->host->archive.recent, &profile->key);
    return list(call, profile);
}

static int reset(struct call *call, struct weir_host_profile *profile)
{
    retrain(call, profile);
    weir_host_profile_reset(profile, call->host->settings.model.window);
    weir_host_recent_dismiss(&call->host->archive.recent, &profile->key);
    return list(call, profile);
}

static int forget(struct call *call, struct weir_host_profile *profile)
{
    uint32_t slot = weir_host_slot(&call->host->profiles, profile);
    json_auto_t *view = NULL;
    int result;

    for (size_t i = 0; i < call->threads.count; i++) {
        const struct weir_host_thread *thread = &call->threads.items[i];

        if (thread->profile == slot + 1 || thread->owner == slot + 1)
            return weir_fail(call->error, EBUSY, "%s %s process %u; reset its profile instead",
                             profile->key.path,
                             thread->profile == slot + 1 ? "runs as" : "has started", thread->pid);
    }
    view = weir_host_view_profile(call->host, profile);
    result = weir_host_remove(call->host, profile, "forget", call->error);
    return result < 0 ? result : reply(call, json_incref(view));
}

static int alerts(struct call *call)
{
    const struct weir_host_profiles *profiles = &call->host->profiles;
    bool some = json_array_size(json_object_get(call->request, "programs")) ||
                json_object_get(call->request, "pid");
    json_int_t since = number_in(call->request, "since", INT64_MIN);
    json_int_t until = number_in(call->request, "until", INT64_MAX);
    const char *id;
    json_t *entry;

    json_object_foreach (call->host->archive.recent.entries, id, entry) {
        struct weir_host_recent_alert alert = weir_host_recent_read(profiles, entry);

        if (alert.first >= since && alert.first <= until &&
            (!some || (alert.profile && call->chosen[weir_host_slot(profiles, alert.profile)])) &&
            reply(call, weir_host_recent_view(profiles, entry)) < 0)
            return -ENOMEM;
    }
    return 0;
}

static int open_window(struct call *call, json_int_t milliseconds)
{
    uint64_t now = weir_booted_ns() + weir_uptime_ns();
    int result = 0;

    if (milliseconds < 0 || milliseconds > WINDOW_MOST_MS)
        return weir_fail(call->error, EINVAL, "--for takes a time of at most 30d");
    WEIR_HOST_EACH (profile, &call->host->profiles) {
        if (result || !call->chosen[weir_host_slot(&call->host->profiles, profile)])
            continue;
        profile->facts.accept_until = milliseconds ? now + milliseconds * WEIR_NS_PER_MS : 0;
        result = list(call, profile);
    }
    return result;
}

static int accept_alerts(struct call *call)
{
    const json_t *ids = json_object_get(call->request, "ids");
    const struct weir_host_choice choice = {.profiles = call->chosen,
                                            .since = number_in(call->request, "since", INT64_MAX),
                                            .until = number_in(call->request, "until", INT64_MAX),
                                            .pairs = true,
                                            .gained = call->gained};

    if (ids)
        return weir_host_accept_ids(call->host, ids, call->answer, call->error);
    if (json_object_get(call->request, "for"))
        return open_window(call, number_in(call->request, "for", -1));
    return weir_host_accept_chosen(call->host, &choice, call->answer, call->error);
}

/* Nothing changes unless all the records are sound and fit. */
static int check_import(struct call *call, const json_t *records)
{
    const struct weir_host_profiles *profiles = &call->host->profiles;
    struct weir_host_profile parsed;
    size_t needed = 0;

    WEIR_HOST_EACH (profile, profiles)
        needed++;
    for (size_t i = 0; i < json_array_size(records); i++) {
        if (weir_host_record_read(&parsed, json_array_get(records, i), call->error) < 0)
            return -EINVAL;
        needed += !weir_host_profiles_find(profiles, &parsed.key);
    }
    if (needed > profiles->room)
        return weir_fail(call->error, ENOSPC, "that would make %zu profiles, with room for %u",
                         needed, profiles->room);
    return 0;
}

static int import(struct call *call)
{
    const json_t *records = json_object_get(call->request, "records");
    struct weir_host_profiles *profiles = &call->host->profiles;
    struct weir_host_profile parsed, *profile;
    int result = check_import(call, records);

    for (size_t i = 0; !result && i < json_array_size(records); i++) {
        weir_host_record_read(&parsed, json_array_get(records, i), call->error);
        profile = weir_host_profiles_find(profiles, &parsed.key);
        if (profile && (parsed.state != WEIR_HOST_NORMAL ||
                        (profile->facts.stages[0].state == WEIR_HOST_FACTS_NORMAL &&
                         parsed.facts.stages[0].state != WEIR_HOST_FACTS_NORMAL)))
            retrain(call, profile);
        if (!weir_host_record_install(profiles, &parsed))
            result = weir_fail(call->error, ENOSPC, "there is no room for %s", parsed.key.path);
    }
    weir_host_catch_up(call->host);
    for (size_t i = 0; !result && i < json_array_size(records); i++) {
        const json_t *record = json_array_get(records, i);

        weir_host_record_key(&parsed.key, record);
        profile = weir_host_profiles_find(profiles, &parsed.key);
        weir_host_record_link(profiles, profile, json_object_get(record, "started"));
        result = list(call, profile);
    }
    return result;
}

static int ps(struct call *call)
{
    bool apart = json_is_true(json_object_get(call->request, "threads"));
    json_auto_t *tasks = weir_host_view_tasks(call->host, &call->threads, apart);

    return json_array_extend(call->answer, tasks) ? weir_fail(call->error, ENOMEM, "out of memory")
                                                  : 0;
}

static int pause_all(struct call *call)
{
    call->host->kernel.control->paused = 1;
    weir_host_delays_release(&call->host->delays);
    return 0;
}

/* The windows have a gap, so they start afresh. */
static int resume_all(struct call *call)
{
    if (!call->host->kernel.control->paused)
        return 0;
    WEIR_HOST_EACH (profile, &call->host->profiles)
        __sync_fetch_and_add(&profile->epoch, 1);
    call->host->kernel.control->paused = 0;
    return 0;
}

static int set(struct call *call)
{
    const char *name = text_in(call->request, "name"), *value = text_in(call->request, "value");
    struct weir_host *host = call->host;
    json_auto_t *all = NULL;

    if (*name && weir_host_settings_set(&host->settings, name, value, call->error) < 0)
        return -EINVAL;
    host->kernel.control->model = host->settings.model;
    all = weir_host_settings_list(&host->settings);
    return *name ? 0 : json_array_extend(call->answer, all);
}

static int watch(struct call *call)
{
    pid_t pid = (pid_t)json_integer_value(json_object_get(call->request, "peer"));

    if (call->host->mode != WEIR_HOST_DAEMON)
        return weir_fail(call->error, EBUSY,
                         "another `weir host run` has the profiles; to watch several commands at "
                         "once, start `weir run` with weir.host.scope: commands");
    return weir_host_kernel_watch(&call->host->kernel, pid, call->error);
}

enum needs {
    WRITES = 1,
    KERNEL = 2,
    THREADS = 4
};

static const struct command {
    const char *name;
    int (*each)(struct call *call, struct weir_host_profile *profile);
    int (*once)(struct call *call);
    unsigned int needs;
} commands[] = {
    {"profiles", list, NULL, 0},
    {"show", show, NULL, 0},
    {"export", export, NULL, 0},
    {"normalize", normalize, normalize_facts, WRITES},
    {"tolerize", tolerize, NULL, WRITES},
    {"sensitize", sensitize, NULL, WRITES},
    {"reset", reset, NULL, WRITES},
    {"forget", forget, NULL, WRITES | THREADS},
    {"import", NULL, import, WRITES},
    {"save", NULL, NULL, WRITES | KERNEL},
    {"ps", NULL, ps, KERNEL | THREADS},
    {"pause", NULL, pause_all, KERNEL},
    {"resume", NULL, resume_all, KERNEL},
    {"set", NULL, set, KERNEL},
    {"watch", NULL, watch, KERNEL},
    {"alerts", NULL, alerts, 0},
    {"accept", NULL, accept_alerts, WRITES},
};

static const struct command *find_command(const json_t *request)
{
    for (size_t i = 0; i < WEIR_COUNT(commands); i++) {
        if (!strcmp(commands[i].name, text_in(request, "command")))
            return &commands[i];
    }
    return NULL;
}

bool weir_host_only_reads(const json_t *request)
{
    const struct command *command = find_command(request);

    return !command || (command->needs & (WRITES | KERNEL)) != WRITES;
}

static int prepare(struct call *call, const struct command *command)
{
    struct weir_host *host = call->host;
    bool threads = command->needs & THREADS || json_object_get(call->request, "pid");

    if (command->needs & KERNEL && !weir_host_runs(host))
        return weir_fail(call->error, ECONNREFUSED,
                         "no host detector runs; set weir.host.scope and start `weir run`");
    if (threads && weir_host_runs(host) &&
        weir_host_kernel_scan(&host->kernel, &call->threads, call->error) < 0)
        return -EIO;
    weir_host_catch_up(host);
    if (command->needs & WRITES)
        weir_host_alerts_flush(&host->alerts);
    return choose(call);
}

/* What a command has changed is saved even if it then failed. */
static int carry_out(struct call *call, const struct command *command)
{
    struct weir_host *host = call->host;
    int result = prepare(call, command);
    struct weir_error later;

    if (result < 0)
        return result;
    if (command->once)
        result = command->once(call);
    WEIR_HOST_EACH (profile, &host->profiles) {
        if (!result && command->each && call->chosen[weir_host_slot(&host->profiles, profile)])
            result = command->each(call, profile);
    }
    if ((command->needs & (WRITES | KERNEL)) == WRITES)
        weir_host_facts_changed(host);
    if (command->needs & WRITES && weir_host_save(host, result ? &later : call->error) < 0)
        return -EIO;
    return result;
}

json_t *weir_host_command(struct weir_host *host, const json_t *request, struct weir_error *error)
{
    struct call call = {host, request, json_array(), error, {0}, {0}, {0}};
    const struct command *command = find_command(request);
    int result = command ? carry_out(&call, command)
                         : weir_fail(error, EINVAL, "the host detector has no such command");

    free(call.threads.items);
    if (result < 0)
        json_decref(call.answer);
    return result < 0 ? NULL : call.answer;
}
