// SPDX-License-Identifier: GPL-2.0-only
/*
 * Runs the jails' filters over a stream's lines. Each jail is a task, and a large batch is cut into
 * slices as well. A filter with state is only prefiltered by slices, and then sees the remaining
 * lines in one pass. The results are joined in the order of the tasks, which keeps the stream's
 * order.
 */
#include "worker/filter/filter.h"
#include "worker/pool.h"
#include "worker/worker.h"

#include <string.h>
#include <sys/socket.h>
#include <time.h>

#define ROUND_LINES 16384
#define SLICE_LINES 512 /* fewer do not pay for waking a thread */
#define LIVE_SECONDS 60 /* by which the dates of lines that arrive together may differ */

struct stream_jail {
    unsigned jail;
    struct weir_filter_state *state;
    int64_t latest;       /* the date of the last failure */
    int64_t counted_till; /* see weir_stream_may_repeat */
};

struct weir_stream {
    struct weir_worker *worker;
    struct weir_line_pieces pieces;
    size_t count;
    struct stream_jail members[];
};

struct task {
    struct stream_jail *member;
    size_t from, to;
    bool prefiltered;
    int64_t latest;
    uint64_t counters[WEIR_MATCH_COUNTERS];
    struct weir_bytes records;
};

struct jail {
    struct weir_filter *filter;
    int64_t paused_at;
    int64_t lag; /* of its live lines' dates, as from a wrong time zone */
    bool stateless;
    bool matters[ROUND_LINES];
};

struct thread {
    struct weir_matcher *matcher;
    struct weir_filter_state *state; /* for slices */
};

struct weir_matching {
    struct weir_pool *pool;
    struct jail *jails;
    struct thread threads[WEIR_MAX_THREADS];
    struct task *tasks;
    size_t task_count;

    const struct weir_line *lines;
    bool is_piece[ROUND_LINES];
    enum weir_arrival arrival;
    int64_t now;
};

int weir_matching_start(struct weir_worker *worker, const json_t *paused_at,
                        struct weir_error *error)
{
    const struct weir_jails *jails = &worker->jails;
    struct weir_matching *matching = worker->matching = calloc(1, sizeof(*matching));
    bool whole = matching && (matching->jails = calloc(jails->count, sizeof(struct jail))) &&
                 (matching->tasks = calloc(jails->count * jails->threads, sizeof(struct task))) &&
                 (matching->pool = weir_pool_new(jails->threads));

    for (size_t i = 0; whole && i < jails->threads; i++) {
        matching->threads[i] = (struct thread){weir_matcher_new(), weir_filter_state_new()};
        whole = matching->threads[i].matcher && matching->threads[i].state;
    }
    if (!whole)
        return weir_fail(error, ENOMEM, "out of memory");
    for (size_t i = 0; i < jails->count; i++) {
        struct jail *jail = &matching->jails[i];
        const struct weir_node *mapping = jails->items[i].filter;
        int result = mapping ? weir_filter_compile(&jail->filter, mapping, error) : 0;

        if (result < 0)
            return result;
        jail->paused_at = json_integer_value(json_array_get(paused_at, i));
        jail->stateless = mapping && weir_filter_is_stateless(jail->filter);
    }
    return 0;
}

void weir_stream_close(struct weir_stream *stream)
{
    for (size_t i = 0; stream && i < stream->count; i++)
        weir_filter_state_free(stream->members[i].state);
    free(stream);
}

struct weir_stream *weir_stream_open(struct weir_source *source, const struct weir_jail_set *jails)
{
    struct weir_worker *worker = source->worker;
    struct weir_stream *stream =
        calloc(1, sizeof(*stream) + worker->jails.count * sizeof(struct stream_jail));

    if (!stream)
        return NULL;
    stream->worker = worker;
    for (unsigned jail = 0; jail < worker->jails.count; jail++) {
        if (!weir_jail_set_has(jails, jail) || !worker->matching->jails[jail].filter)
            continue;
        stream->members[stream->count] =
            (struct stream_jail){.jail = jail, .state = weir_filter_state_new()};
        if (!stream->members[stream->count].state) {
            weir_stream_close(stream);
            return NULL;
        }
        stream->count++;
    }
    return stream;
}

void weir_stream_may_repeat(struct weir_stream *stream, const struct weir_stream *earlier)
{
    for (size_t i = 0; stream && earlier && i < stream->count; i++) {
        for (size_t j = 0; j < earlier->count; j++) {
            if (stream->members[i].jail == earlier->members[j].jail)
                stream->members[i].counted_till = earlier->members[j].latest;
        }
    }
}

static struct weir_filter_line line_at(const struct weir_matching *matching, size_t index)
{
    const struct weir_line *line = &matching->lines[index];

    return (struct weir_filter_line){line->text, line->length, matching->now, line->time,
                                     matching->is_piece[index]};
}

/* When a line that is not known to be live was written. 0 stands for long ago. */
static int64_t written_at(const struct weir_matching *matching, const struct stream_jail *member,
                          const struct weir_failure *failure)
{
    const struct jail *jail = &matching->jails[member->jail];
    int64_t earliest = matching->arrival == WEIR_RESUMED ? jail->paused_at : 0;

    /* A line without a date counts at the earliest time at which it can have been written. */
    if (matching->arrival != WEIR_FOUND)
        return failure->undated ? earliest : failure->time;
    if (failure->undated)
        return matching->now;
    if (failure->time < member->counted_till)
        return 0;
    return llabs(matching->now - jail->lag - failure->time) <= LIVE_SECONDS ? matching->now
                                                                            : failure->time;
}

static uint32_t time_of(const struct weir_matching *matching, const struct stream_jail *member,
                        const struct weir_failure *failure)
{
    int64_t time =
        matching->arrival == WEIR_LIVE ? matching->now : written_at(matching, member, failure);

    return time >= matching->now ? 0 : WEIR_MAX(time, 1);
}

static void add_failure(const struct weir_matching *matching, struct task *task,
                        const struct weir_filter_line *line, const struct weir_failure *failure)
{
    bool named = failure->family == AF_UNSPEC;
    struct weir_report_record record = {
        .type = named ? WEIR_RECORD_NAME : WEIR_RECORD_FAILURE,
        .owner = task->member->jail,
        .time = time_of(matching, task->member, failure),
        .count = WEIR_MIN(failure->count, UINT16_MAX),
        .size = WEIR_MIN(named ? failure->id.length : line->length, WEIR_MAX_EXCERPT),
    };

    if (!failure->undated)
        task->latest = failure->time;
    if (!named) {
        record.prefix = weir_prefix_of(failure->family, failure->address);
        record.prefix.length = failure->prefix + (failure->family == AF_INET ? WEIR_IPV4_AT : 0);
    }
    if (!weir_report_add(&task->records, &record, named ? failure->id.start : line->text))
        weir_worker_die("out of memory");
}

static void prefilter(void *context, size_t index, size_t thread)
{
    const struct weir_matching *matching = context;
    const struct task *task = &matching->tasks[index];
    struct jail *jail = &matching->jails[task->member->jail];

    for (size_t i = task->from; i < task->to; i++) {
        const struct weir_filter_line line = line_at(matching, i);

        jail->matters[i] =
            line.length > WEIR_FILTER_MAX_LINE || weir_filter_may_matter(jail->filter, &line);
    }
}

static void match(void *context, size_t index, size_t number)
{
    const struct weir_matching *matching = context;
    const struct thread *thread = &matching->threads[number];
    struct task task = matching->tasks[index]; /* a copy, so that threads share no cache line */
    const struct jail *jail = &matching->jails[task.member->jail];
    struct weir_filter_state *state = task.from ? thread->state : task.member->state;

    for (size_t i = task.from; i < task.to; i++) {
        if (task.prefiltered && !jail->matters[i])
            continue;

        const struct weir_filter_line line = line_at(matching, i);
        struct weir_failure failure;
        enum weir_verdict verdict =
            weir_filter_match(jail->filter, thread->matcher, state, &line, &failure);

        if (verdict == WEIR_VERDICT_FAILURE)
            add_failure(matching, &task, &line, &failure);
        task.counters[WEIR_COUNT_IGNORED_LINES] += verdict == WEIR_VERDICT_IGNORED;
        task.counters[WEIR_COUNT_TOO_LONG] += verdict == WEIR_VERDICT_TOO_LONG;
        task.counters[WEIR_COUNT_TOO_COSTLY] += verdict == WEIR_VERDICT_TOO_COSTLY;
    }
    task.counters[WEIR_COUNT_LINES] = task.to - task.from;
    matching->tasks[index] = task;
}

static void add_tasks(struct weir_matching *matching, struct stream_jail *member, size_t lines,
                      size_t slices, bool prefiltered)
{
    for (size_t i = 0; i < slices; i++) {
        struct task *task = &matching->tasks[matching->task_count++];
        struct weir_bytes records = {task->records.items, 0, task->records.room};

        *task = (struct task){.member = member,
                              .from = lines * i / slices,
                              .to = lines * (i + 1) / slices,
                              .prefiltered = prefiltered,
                              .records = records};
    }
}

static void run_tasks(struct weir_matching *matching, weir_pool_task *run, size_t work)
{
    if (work >= 2 * (size_t)SLICE_LINES && matching->task_count > 1) {
        weir_pool_run(matching->pool, matching->task_count, run, matching);
        return;
    }
    for (size_t i = 0; i < matching->task_count; i++)
        run(matching, i, 0);
}

static void note_date(struct weir_matching *matching, const struct task *task)
{
    if (!task->latest)
        return;
    task->member->latest = task->latest;
    if (matching->arrival == WEIR_LIVE)
        matching->jails[task->member->jail].lag = matching->now - task->latest;
}

static void collect(struct weir_worker *worker)
{
    for (size_t i = 0; i < worker->matching->task_count; i++) {
        const struct task *task = &worker->matching->tasks[i];

        note_date(worker->matching, task);
        weir_worker_report(worker, task->records.items, task->records.count);
        for (size_t counter = 0; counter < WEIR_MATCH_COUNTERS; counter++)
            worker->counters->jails[task->member->jail][counter] += task->counters[counter];
    }
}

static void run_round(struct weir_stream *stream, size_t lines)
{
    struct weir_matching *matching = stream->worker->matching;
    size_t slices = WEIR_MAX(WEIR_MIN(lines / SLICE_LINES, stream->worker->jails.threads), 1);
    const struct stream_jail *end = stream->members + stream->count;

    for (size_t i = 0; i < lines; i++)
        matching->is_piece[i] =
            weir_line_is_piece(&stream->pieces, matching->lines[i].text, matching->lines[i].length);
    matching->task_count = 0;
    for (struct stream_jail *member = stream->members; slices > 1 && member < end; member++) {
        if (!matching->jails[member->jail].stateless)
            add_tasks(matching, member, lines, slices, false);
    }
    run_tasks(matching, prefilter, lines * stream->count);
    matching->task_count = 0;
    for (struct stream_jail *member = stream->members; member < end; member++) {
        bool stateless = matching->jails[member->jail].stateless;

        add_tasks(matching, member, lines, stateless ? slices : 1, !stateless && slices > 1);
    }
    run_tasks(matching, match, lines * stream->count);
    collect(stream->worker);
}

void weir_stream_deliver(struct weir_stream *stream, const struct weir_line *lines, size_t count,
                         enum weir_arrival arrival)
{
    struct weir_matching *matching = stream->worker->matching;

    matching->arrival = arrival;
    matching->now = time(NULL);
    for (size_t done = 0; done < count; done += ROUND_LINES) {
        matching->lines = lines + done;
        run_round(stream, WEIR_MIN(count - done, ROUND_LINES));
    }
}
