// SPDX-License-Identifier: GPL-2.0-only
#include "worker/worker.h"

#include "core/log.h"
#include "parts/jail/nodes.h"
#include "worker/confine.h"

#include <string.h>
#include <sys/mman.h>
#include <sys/prctl.h>

#define HEARTBEAT_US 2000000

static int receive_fd(void)
{
    struct weir_fd_message message;
    int fd;

    return weir_wire_receive(STDIN_FILENO, &message, &fd) < 0 ? -1 : fd;
}

/* Returns the setup, or NULL if no daemon is at the other end. */
static json_t *receive_setup(struct weir_worker *worker)
{
    int setup = receive_fd();
    WEIR_CLOSE int counters = receive_fd();
    FILE *stream = setup < 0 ? NULL : fdopen(setup, "r");
    json_t *parsed = stream ? json_loadf(stream, 0, NULL) : NULL;

    if (stream)
        fclose(stream);
    worker->reports = receive_fd();
    worker->counters =
        mmap(NULL, sizeof(*worker->counters), PROT_READ | PROT_WRITE, MAP_SHARED, counters, 0);
    return worker->reports < 0 || worker->counters == MAP_FAILED ? NULL : parsed;
}

static int on_terminate(sd_event_source *source, const struct signalfd_siginfo *info, void *data)
{
    struct weir_worker *worker = data;

    worker->ending = true;
    return 0;
}

static int on_daemon_gone(sd_event_source *source, int fd, uint32_t events, void *data)
{
    _exit(EXIT_FAILURE);
}

/* Uses a little time even when there is no work, by which the watchdog knows that it runs. */
static int on_heartbeat(sd_event_source *source, uint64_t now, void *data)
{
    sd_event_source_set_time_relative(source, HEARTBEAT_US);
    return sd_event_source_set_enabled(source, SD_EVENT_ONESHOT);
}

/* The signals are blocked, as in the daemon. */
static int make_loop(struct weir_worker *worker, sd_event **loop, struct weir_error *error)
{
    sd_event_source *terminate;
    int result = sd_event_default(loop);

    if (result < 0 ||
        (result = sd_event_add_signal(*loop, &terminate, SIGTERM, on_terminate, worker)) < 0 ||
        (result = sd_event_source_set_priority(terminate, SD_EVENT_PRIORITY_IMPORTANT)) < 0 ||
        (result = sd_event_add_time(*loop, NULL, CLOCK_MONOTONIC, 0, 0, on_heartbeat, NULL)) < 0 ||
        (result = sd_event_add_io(*loop, NULL, worker->reports, EPOLLIN, on_daemon_gone, NULL)) < 0)
        return weir_fail(error, -result, "event loop: %s", strerror(-result));
    return 0;
}

static int start_sources(struct weir_worker *worker, json_t *positions, sd_event *loop,
                         struct weir_error *error)
{
    int result = 0;

    for (size_t kind = 0; result >= 0 && weir_source_kinds[kind]; kind++) {
        struct weir_source *source = &worker->sources[kind];
        json_t *saved = json_object_get(positions, weir_source_kinds[kind]->key);
        const struct weir_source_reader *const *reader = worker->readers;

        if (!worker->configured.used[kind])
            continue;
        while ((*reader)->kind != weir_source_kinds[kind])
            reader++;
        *source = (struct weir_source){worker,        kind,    saved ? saved : json_object(),
                                       json_object(), *reader, calloc(1, (*reader)->size)};
        if (!source->self)
            return weir_fail(error, ENOMEM, "out of memory");
        result = source->reader->start(source->self, worker->configured.selves[kind], source, loop,
                                       error);
    }
    return WEIR_MIN(result, 0);
}

static int start(struct weir_worker *worker, json_t *setup, sd_event **loop,
                 struct weir_error *error)
{
    const char *run_dir = json_string_value(json_object_get(setup, "run_dir"));
    const json_t *paused_at = json_object_get(setup, "paused_at");
    WEIR_NODE struct weir_node *tree = weir_node_unpack(json_object_get(setup, "tree"), NULL);
    int result = weir_confine(json_object_get(setup, "identity"), error);

    if (result < 0 || (result = weir_jails_read(&worker->jails, tree, error)) < 0 ||
        (result = weir_sources_configure(&worker->configured, &worker->jails, run_dir, error)) <
            0 ||
        (result = weir_matching_start(worker, paused_at, error)) < 0 ||
        (result = make_loop(worker, loop, error)) < 0)
        return result;
    return start_sources(worker, json_object_get(setup, "positions"), *loop, error);
}

static void announce(struct weir_worker *worker, const char *failure)
{
    const struct weir_report_record record = {.type = WEIR_RECORD_STARTED, .size = strlen(failure)};

    if (!weir_report_add(&worker->report, &record, failure))
        weir_worker_die("out of memory");
    weir_worker_send(worker);
}

static void drain(struct weir_worker *worker)
{
    const struct weir_source *end = worker->sources + WEIR_MAX_KINDS;

    for (const struct weir_source *source = worker->sources; source < end; source++) {
        if (source->reader && source->reader->drain)
            source->reader->drain(source->self);
        weir_worker_send(worker);
    }
    for (const struct weir_source *source = worker->sources; source < end; source++) {
        if (source->reader)
            source->reader->release(source->self);
        free(source->self);
    }
    weir_worker_send(worker);
}

int weir_jail_worker_main(const struct weir_source_reader *const *readers)
{
    static struct weir_worker worker;
    json_t *setup = receive_setup(&worker);
    struct weir_error error;
    sd_event *loop = NULL;

    if (!setup)
        weir_worker_die("it is started by `weir run`, not by hand");
    worker.readers = readers;
    prctl(PR_SET_NAME, "weir-jails");

    int result = start(&worker, setup, &loop, &error);

    announce(&worker, result < 0 ? error.text : "");
    /* Each turn runs one handler, so a report holds all that a handler did. */
    while (result >= 0 && !worker.ending) {
        result = sd_event_run(loop, UINT64_MAX);
        weir_worker_send(&worker);
    }
    if (result >= 0)
        drain(&worker);
    _exit(result < 0 ? EXIT_FAILURE : EXIT_SUCCESS);
}
