// SPDX-License-Identifier: GPL-2.0-only
/* The worker's reports to the daemon, and the calls of source.h that use them. */
#include "core/log.h"
#include "core/text.h"
#include "worker/worker.h"

#include <string.h>
#include <sys/socket.h>

struct received_fd {
    char *name;
    int fd;
};

void weir_worker_die(const char *why)
{
    weir_log(WEIR_LOG_WARNING, "the jails' worker gives up: %s", why);
    _exit(EXIT_FAILURE);
}

void weir_worker_send(struct weir_worker *worker)
{
    uint32_t size = worker->report.count;
    struct iovec parts[] = {{&size, sizeof(size)}, {worker->report.items, size}};
    const struct msghdr message = {.msg_iov = parts, .msg_iovlen = WEIR_COUNT(parts)};

    if (!size)
        return;

    ssize_t sent = TEMP_FAILURE_RETRY(sendmsg(worker->reports, &message, MSG_NOSIGNAL)) -
                   (ssize_t)sizeof(size);

    if (sent < 0 || weir_write_all(worker->reports, worker->report.items + sent, size - sent) < 0)
        _exit(EXIT_FAILURE);
    worker->report.count = 0;
}

void weir_worker_report(struct weir_worker *worker, const void *records, size_t size)
{
    if (worker->report.count + size > WEIR_MAX_REPORT)
        weir_worker_send(worker);
    if (!weir_bytes_add(&worker->report, records, size))
        weir_worker_die("out of memory");
}

static void report(struct weir_worker *worker, const struct weir_report_record *record,
                   const char *text)
{
    char whole[sizeof(*record) + UINT16_MAX];

    memcpy(whole, record, sizeof(*record));
    memcpy(whole + sizeof(*record), text, record->size);
    weir_worker_report(worker, whole, sizeof(*record) + record->size);
}

/* Sets or removes a name in one of the source's objects, and tells the daemon if that is news. */
static void note(struct weir_source *source, enum weir_record_type type, json_t *known,
                 const char *name, const char *value)
{
    json_auto_t *key = weir_json_bytes(name, strnlen(name, WEIR_MAX_SOURCE_NAME));
    json_auto_t *fresh =
        value ? weir_json_bytes(value, strnlen(value, WEIR_MAX_SOURCE_NAME)) : NULL;
    const json_t *old = key ? json_object_get(known, json_string_value(key)) : NULL;
    struct weir_report_record record = {.type = type, .owner = source->kind};
    char text[UINT16_MAX];

    if (!key || (value && !fresh))
        weir_worker_die("out of memory");
    if (fresh ? json_equal(old, fresh) : !old)
        return;
    record.size = snprintf(text, sizeof(text), "%s%c%s", json_string_value(key), '\0',
                           fresh ? json_string_value(fresh) : "") -
                  !fresh;
    report(source->worker, &record, text);
    if (fresh)
        json_object_set(known, json_string_value(key), fresh);
    else
        json_object_del(known, json_string_value(key));
}

const json_t *weir_source_positions(struct weir_source *source)
{
    return source->positions;
}

void weir_source_save(struct weir_source *source, const char *name, const char *position)
{
    note(source, WEIR_RECORD_POSITION, source->positions, name, position);
}

void weir_source_problem(struct weir_source *source, const char *subject, const char *problem)
{
    note(source, WEIR_RECORD_PROBLEM, source->problems, subject, problem);
}

void weir_source_damaged(struct weir_source *source, const char *name, const char *subject)
{
    const char *position = json_string_value(json_object_get(source->positions, name));
    char aside[WEIR_MAX_SOURCE_NAME], about[WEIR_MAX_SOURCE_NAME], problem[512];

    snprintf(aside, sizeof(aside), "%s" WEIR_DAMAGED, name);
    snprintf(about, sizeof(about), "position of %s", subject);
    snprintf(problem, sizeof(problem), "\"%.256s\" is damaged; reading goes on at the log's end",
             position);
    weir_source_problem(source, about, problem);
    weir_source_save(source, aside, position);
}

uint64_t *weir_source_counters(struct weir_source *source)
{
    return source->worker->counters->kinds[source->kind];
}

void weir_source_count(struct weir_source *source, unsigned jail, size_t counter)
{
    weir_source_counters(source)[counter]++;
    source->worker->counters->jails[jail][WEIR_COUNT_OF_SOURCE + counter]++;
}

void weir_source_fail(struct weir_source *source, unsigned jail, int family, const void *address,
                      const char *reason)
{
    const struct weir_report_record record = {.type = WEIR_RECORD_FAILURE,
                                              .owner = jail,
                                              .count = 1,
                                              .prefix = weir_prefix_of(family, address),
                                              .size = strnlen(reason, WEIR_MAX_EXCERPT)};

    report(source->worker, &record, reason);
}

/* Takes the whole answer before any receiver runs, since the daemon waits until it is taken. */
int weir_source_open(struct weir_source *source, uint64_t request, weir_source_receiver *receive,
                     void *context, struct weir_error *error)
{
    const struct weir_request asked = {source->kind, request};
    WEIR_VECTOR(struct received_fd) fds = {0};
    struct weir_fd_message message;
    int result = weir_write_all(STDIN_FILENO, &asked, sizeof(asked)), fd = 0;
    bool too_many = false;

    while (result != -EPIPE && (fd >= 0 || result == -EMFILE)) {
        result = weir_wire_receive(STDIN_FILENO, &message, &fd);
        too_many |= result == -EMFILE;
        if (fd >= 0 && (!WEIR_PUSH(fds, (struct received_fd){strdup(message.text), fd}) ||
                        !fds.items[fds.count - 1].name))
            weir_worker_die("out of memory");
    }
    if (result == -EPIPE)
        _exit(EXIT_FAILURE);
    for (size_t i = 0; i < fds.count; i++) {
        receive(context, fds.items[i].name, fds.items[i].fd);
        free(fds.items[i].name);
    }
    free(fds.items);
    if (too_many)
        return weir_fail(error, EMFILE, "too many open files");
    return message.result < 0 ? weir_fail(error, -message.result, "%s", message.text)
                              : message.result;
}

static void take_one(void *context, const char *name, int fd)
{
    *(int *)context = fd;
}

int weir_source_open_one(struct weir_source *source, uint64_t request, struct weir_error *error)
{
    WEIR_CLOSE int fd = -1;
    int result = weir_source_open(source, request, take_one, &fd, error);

    if (result >= 0 && fd < 0)
        return weir_fail(error, EMFILE, "a socket did not reach the worker");
    return result < 0 ? result : weir_take_fd(&fd);
}
