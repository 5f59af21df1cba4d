// SPDX-License-Identifier: GPL-2.0-only
#include "parts/jail/reports.h"

#include "core/log.h"

#include <string.h>
#include <sys/socket.h>

#define READ_SIZE (2 << 20)
#define MAX_PROBLEMS 100 /* of one kind */

static const struct weir_source_kind *kind_at(size_t index)
{
    for (size_t i = 0; weir_source_kinds[i]; i++) {
        if (i == index)
            return weir_source_kinds[i];
    }
    return NULL;
}

static void note_problem(json_t **problems, const char *subject, const char *problem)
{
    if (!*problems)
        *problems = json_object();
    if (!problem) {
        json_object_del(*problems, subject);
    } else if (json_object_size(*problems) < MAX_PROBLEMS || json_object_get(*problems, subject)) {
        json_object_set_new(*problems, subject, json_string(problem));
        weir_log(WEIR_LOG_WARNING, "%s: %s", subject, problem);
    }
}

static bool take_note(struct weir_reports *reports, struct weir_failure_counter *counter,
                      const struct weir_report_record *record, const char *text)
{
    const struct weir_source_kind *kind = kind_at(record->owner);
    char name[UINT16_MAX + 1];

    memcpy(name, text, record->size);
    name[record->size] = '\0';

    const char *value = strlen(name) < record->size ? name + strlen(name) + 1 : NULL;

    if (record->type == WEIR_RECORD_STARTED) {
        reports->started = !*name;
        (void)weir_fail(&reports->refusal, EINVAL, "%s", name);
    } else if (kind && record->type == WEIR_RECORD_POSITION) {
        weir_jails_state_position(&counter->state, kind->key, name, value);
    } else if (kind && record->type == WEIR_RECORD_PROBLEM) {
        note_problem(&reports->problems[record->owner], name, value);
    } else {
        return false;
    }
    return true;
}

static bool take_report(struct weir_reports *reports, struct weir_failure_counter *counter,
                        const char *at, size_t left)
{
    for (struct weir_report_record record; left >= sizeof(record);) {
        memcpy(&record, at, sizeof(record));

        size_t size = sizeof(record) + record.size;
        bool counts = record.type == WEIR_RECORD_FAILURE || record.type == WEIR_RECORD_NAME;

        if (size > left ||
            !(counts ? weir_failure_counter_add(counter, &record, at + sizeof(record))
                     : take_note(reports, counter, &record, at + sizeof(record))))
            return false;
        at += size;
        left -= size;
    }
    return !left;
}

/* A report that has not arrived whole stays, and so is dropped whole if the worker dies. */
static int take_reports(struct weir_reports *reports, struct weir_failure_counter *counter)
{
    struct weir_bytes *unread = &reports->unread;
    size_t done = 0;

    for (uint32_t size; unread->count - done >= sizeof(size); done += sizeof(size) + size) {
        memcpy(&size, unread->items + done, sizeof(size));
        if (size > WEIR_MAX_REPORT)
            return -EPROTO;
        if (unread->count - done < sizeof(size) + size)
            break;
        if (!take_report(reports, counter, unread->items + done + sizeof(size), size))
            return -EPROTO;
    }
    unread->count -= done;
    memmove(unread->items, unread->items + done, unread->count);
    return 0;
}

/* Unlike WEIR_RESERVE it clears nothing, so a quiet daemon never touches most of these pages. */
static bool make_room(struct weir_bytes *unread)
{
    size_t room = 2 * (unread->count + READ_SIZE);
    char *items = unread->count + READ_SIZE > unread->room ? realloc(unread->items, room) : NULL;

    if (items)
        *unread = (struct weir_bytes){items, unread->count, room};
    return unread->count + READ_SIZE <= unread->room;
}

int weir_reports_read(struct weir_reports *reports, int fd, struct weir_failure_counter *counter)
{
    struct weir_bytes *unread = &reports->unread;

    if (!make_room(unread))
        return -ENOMEM;

    ssize_t size = recv(fd, unread->items + unread->count, READ_SIZE, MSG_DONTWAIT);

    if (size <= 0)
        return size < 0 && errno == EAGAIN ? 0 : -EPIPE;
    unread->count += size;
    weir_failure_counter_begin(counter);

    int result = take_reports(reports, counter);

    weir_failure_counter_end(counter);
    return result;
}

void weir_reports_clear(struct weir_reports *reports)
{
    for (size_t i = 0; i < WEIR_MAX_KINDS; i++)
        json_decref(reports->problems[i]);
    free(reports->unread.items);
    *reports = (struct weir_reports){0};
}
