// SPDX-License-Identifier: GPL-2.0-only
#include "daemon/runner.h"

#include "core/log.h"
#include "core/reason.h"
#include "core/rundir.h"
#include "core/status.h"
#include "core/text.h"

#include <poll.h>
#include <pthread.h>
#include <string.h>
#include <sys/eventfd.h>

/* Less than `weir top` waits for an answer. */
#define ANSWER_SECONDS 1.5
#define HUNG_SECONDS 10

struct weir_runner {
    const struct weir_part *part;
    struct weir_daemon daemon; /* this and the state belong to the part's thread */
    void *state;
    struct weir_error fault;
    pthread_t part_thread, status_thread;
    bool runs, answers; /* those threads exist */
    int wake_fd, stop_fd, listener;

    pthread_mutex_t lock; /* for all that follows */
    pthread_cond_t changed;
    const struct weir_settings *offered; /* for the start or a reload; NULL once that is done */
    int result;                          /* of that */
    struct weir_error error, reload_error;
    bool stopping;
    uint64_t asked, answered; /* the numbers of questions for the status */
    double asked_at;          /* of the first that is open */
    json_t *status;
    json_t *request, *answer; /* the request is NULL once it is answered, or given up */
    struct weir_error refusal;
};

static void finish_job(struct weir_runner *runner, int result, const struct weir_error *error)
{
    pthread_mutex_lock(&runner->lock);
    runner->offered = NULL;
    runner->result = result;
    if (result < 0)
        runner->error = *error;
    pthread_cond_broadcast(&runner->changed);
    pthread_mutex_unlock(&runner->lock);
}

static int await_job(struct weir_runner *runner, struct weir_error *error)
{
    pthread_mutex_lock(&runner->lock);
    while (runner->offered)
        pthread_cond_wait(&runner->changed, &runner->lock);

    int result = runner->result;

    if (result < 0)
        *error = runner->error;
    pthread_mutex_unlock(&runner->lock);
    return result;
}

/* A copy, since the part may go on changing what its status refers to. */
static void publish_status(struct weir_runner *runner, uint64_t question)
{
    json_auto_t *own = runner->part->status(runner->state);
    json_t *status = json_deep_copy(own);

    pthread_mutex_lock(&runner->lock);
    json_decref(runner->status);
    runner->status = status;
    runner->answered = question;
    runner->asked_at = weir_monotonic_seconds();
    pthread_cond_broadcast(&runner->changed);
    pthread_mutex_unlock(&runner->lock);
}

/* The caller may give up meanwhile, and the next may ask something else. */
static void answer_request(struct weir_runner *runner)
{
    struct weir_error error = {"out of memory"};

    pthread_mutex_lock(&runner->lock);

    json_auto_t *request = json_deep_copy(runner->request);

    pthread_mutex_unlock(&runner->lock);
    if (!request)
        return;

    json_auto_t *answer = runner->part->answer(runner->state, request, &error);

    pthread_mutex_lock(&runner->lock);
    if (json_equal(request, runner->request)) {
        json_decref(runner->request);
        runner->request = NULL;
        runner->answer = json_deep_copy(answer);
        runner->refusal = error;
        pthread_cond_broadcast(&runner->changed);
    }
    pthread_mutex_unlock(&runner->lock);
}

static int on_wake(sd_event_source *source, int fd, uint32_t events, void *data)
{
    struct weir_runner *runner = data;
    struct weir_error error;
    eventfd_t count;

    eventfd_read(fd, &count);
    pthread_mutex_lock(&runner->lock);

    const struct weir_settings *offered = runner->offered;
    uint64_t question = runner->asked;
    bool stopping = runner->stopping, is_asked = question != runner->answered;

    pthread_mutex_unlock(&runner->lock);
    if (offered) {
        runner->daemon.settings = offered;
        finish_job(runner, runner->part->reload(runner->state, &error), &error);
    }
    if (is_asked)
        publish_status(runner, question);
    answer_request(runner);
    return stopping ? sd_event_exit(runner->daemon.loop, 0) : 0;
}

static void *run_part(void *data)
{
    struct weir_runner *runner = data;
    struct weir_error error;
    int result = sd_event_new(&runner->daemon.loop);
    sd_event *loop = runner->daemon.loop;

    if (result < 0 ||
        (result = sd_event_add_io(loop, NULL, runner->wake_fd, EPOLLIN, on_wake, runner)) < 0)
        result = weir_fail(&error, -result, "event loop: %s", strerror(-result));
    else if ((result = runner->part->start(&runner->daemon, &runner->state, &error)) >= 0)
        publish_status(runner, 0);
    finish_job(runner, result, &error);
    if (result >= 0) {
        /* Nothing would answer a reload any more, and the daemon is started again after a crash. */
        if ((result = sd_event_loop(loop)) < 0) {
            weir_log(WEIR_LOG_WARNING, "event loop: %s", strerror(-result));
            abort();
        }
        runner->part->stop(runner->state);
    }
    sd_event_unref(loop);
    return NULL;
}

/* These three need the lock. */

static void ask(struct weir_runner *runner)
{
    if (!runner->runs)
        return;
    if (runner->asked++ == runner->answered)
        runner->asked_at = weir_monotonic_seconds();
    eventfd_write(runner->wake_fd, 1);
}

static double busy_seconds(const struct weir_runner *runner)
{
    return runner->asked == runner->answered ? 0 : weir_monotonic_seconds() - runner->asked_at;
}

/* False if the status is still an earlier one. */
static bool ask_and_wait(struct weir_runner *runner)
{
    ask(runner);

    uint64_t question = runner->asked;
    double until = runner->asked_at + ANSWER_SECONDS;
    const struct timespec deadline = {(time_t)until, (long)((until - (double)(time_t)until) * 1e9)};

    while (runner->answered < question &&
           !pthread_cond_clockwait(&runner->changed, &runner->lock, CLOCK_MONOTONIC, &deadline))
        continue;
    return runner->answered >= question;
}

static void mark_stale(json_t *status, double seconds)
{
    json_auto_t *text =
        json_sprintf("busy for %.0f s, as with a slow disk; the figures are from before", seconds);

    json_object_set_new(status, "busy_seconds", json_integer((json_int_t)seconds));
    if (seconds < HUNG_SECONDS) {
        json_array_append(json_object_get(status, "summary"), text);
        return;
    }
    json_object_set_new(status, "active", json_false());
    weir_reason_put(status, "busy", json_string_value(text) ?: "busy");
}

static json_t *describe(struct weir_runner *runner)
{
    json_t *status = json_pack("{s:s, s:i, s:s, s:b}", "part", runner->part->name, "pid", getpid(),
                               "version", WEIR_VERSION, "active", runner->runs);

    pthread_mutex_lock(&runner->lock);

    bool fresh = ask_and_wait(runner);

    if (runner->runs)
        json_object_update_new(status, json_deep_copy(runner->status));
    else
        weir_reason_put(status, "not-started", runner->fault.text);
    if (!fresh)
        mark_stale(status, busy_seconds(runner));
    if (*runner->reload_error.text)
        json_object_set_new(status, "reload_error", weir_json_text(runner->reload_error.text));
    pthread_mutex_unlock(&runner->lock);
    return status;
}

static void *answer_status(void *data)
{
    struct weir_runner *runner = data;
    struct pollfd fds[] = {{.fd = runner->stop_fd, .events = POLLIN},
                           {.fd = runner->listener, .events = POLLIN}};

    while (TEMP_FAILURE_RETRY(poll(fds, WEIR_COUNT(fds), -1)) > 0 && !fds[0].revents) {
        json_auto_t *status = describe(runner);

        weir_status_answer(runner->listener, status);
    }
    return NULL;
}

static int start_threads(struct weir_runner *runner, const char *run_dir, struct weir_error *error)
{
    int result = 0;

    if (runner->wake_fd < 0 || runner->stop_fd < 0)
        return weir_fail_errno(error, "cannot make an eventfd");
    if (!*runner->fault.text) {
        if ((errno = pthread_create(&runner->part_thread, NULL, run_part, runner)))
            return weir_fail_errno(error, "cannot start a thread");
        runner->runs = true;
        result = await_job(runner, error);
    }
    if (result < 0 ||
        (result = runner->listener = weir_status_listen(run_dir, runner->part->name, error)) < 0)
        return result;
    if ((errno = pthread_create(&runner->status_thread, NULL, answer_status, runner)))
        return weir_fail_errno(error, "cannot start a thread");
    runner->answers = true;
    return 0;
}

int weir_runner_start(struct weir_runner **started, const struct weir_part *part,
                      const struct weir_settings *settings, struct weir_eve *eve, const char *fault,
                      struct weir_error *error)
{
    struct weir_runner *runner = malloc(sizeof(*runner));

    *started = NULL;
    if (!runner)
        return weir_fail(error, ENOMEM, "out of memory");
    *runner = (struct weir_runner){.part = part,
                                   .daemon = {.settings = settings, .eve = eve},
                                   .wake_fd = eventfd(0, EFD_CLOEXEC | EFD_NONBLOCK),
                                   .stop_fd = eventfd(0, EFD_CLOEXEC),
                                   .listener = -1,
                                   .lock = PTHREAD_MUTEX_INITIALIZER,
                                   .changed = PTHREAD_COND_INITIALIZER,
                                   .offered = settings};
    snprintf(runner->fault.text, sizeof(runner->fault.text), "%s", fault);

    int result = start_threads(runner, settings->run_dir, error);

    if (result < 0)
        weir_runner_stop(runner);
    else
        *started = runner;
    return result;
}

int weir_runner_reload(struct weir_runner *runner, const struct weir_settings *settings,
                       struct weir_error *error)
{
    pthread_mutex_lock(&runner->lock);
    runner->offered = settings;
    pthread_mutex_unlock(&runner->lock);
    eventfd_write(runner->wake_fd, 1);
    return await_job(runner, error);
}

json_t *weir_runner_call(struct weir_runner *runner, const json_t *request,
                         struct weir_error *error)
{
    const struct timespec deadline = {(time_t)weir_monotonic_seconds() + HUNG_SECONDS, 0};

    pthread_mutex_lock(&runner->lock);
    (void)weir_fail(&runner->refusal, EBUSY, "the daemon's %s part is too busy to answer",
                    runner->part->name);
    runner->request = json_deep_copy(request);
    eventfd_write(runner->wake_fd, 1);
    while (runner->request &&
           !pthread_cond_clockwait(&runner->changed, &runner->lock, CLOCK_MONOTONIC, &deadline))
        continue;

    json_t *answer = runner->answer;

    json_decref(runner->request);
    runner->request = runner->answer = NULL;
    *error = runner->refusal;
    pthread_mutex_unlock(&runner->lock);
    return answer;
}

void weir_runner_stop(struct weir_runner *runner)
{
    if (!runner)
        return;
    if (runner->runs) {
        pthread_mutex_lock(&runner->lock);
        runner->stopping = true;
        pthread_mutex_unlock(&runner->lock);
        eventfd_write(runner->wake_fd, 1);
        pthread_join(runner->part_thread, NULL);
    }
    if (runner->answers) {
        eventfd_write(runner->stop_fd, 1);
        pthread_join(runner->status_thread, NULL);
    }
    if (runner->listener >= 0)
        weir_rundir_close(runner->listener);
    weir_cleanup_close(&runner->wake_fd);
    weir_cleanup_close(&runner->stop_fd);
    json_decref(runner->status);
    free(runner);
}

void weir_runner_note_reload(struct weir_runner *runner, const struct weir_error *error)
{
    pthread_mutex_lock(&runner->lock);
    runner->reload_error = *error;
    pthread_mutex_unlock(&runner->lock);
}

void weir_runner_ask(struct weir_runner *runner)
{
    pthread_mutex_lock(&runner->lock);
    ask(runner);
    pthread_mutex_unlock(&runner->lock);
}

json_t *weir_runner_counters(struct weir_runner *runner, bool fresh)
{
    pthread_mutex_lock(&runner->lock);
    if (fresh)
        ask_and_wait(runner);

    json_t *counters = json_deep_copy(json_object_get(runner->status, "counters"));

    pthread_mutex_unlock(&runner->lock);
    return counters;
}

bool weir_runner_hangs(struct weir_runner *runner)
{
    pthread_mutex_lock(&runner->lock);

    bool hangs = busy_seconds(runner) >= HUNG_SECONDS;

    pthread_mutex_unlock(&runner->lock);
    return hangs;
}
