// SPDX-License-Identifier: GPL-2.0-only
/* The systemd journal. Each jail has its own matches, and so its own reader and cursor. */
#include "parts/jail/sources/journal.h"
#include "sources/batch.h"
#include "sources/journal_entry.h"
#include "sources/readers.h"
#include "sources/timer.h"

#include <string.h>
#include <systemd/sd-journal.h>

#define POSITION_VERSION "1 "
#define FIRST_LOOK_BACK (WEIR_SECOND * 24 * 3600)
#define NAME_SIZE 256

struct journal_reader {
    struct journals *journals;
    const struct weir_journal_jail *jail;
    sd_journal *journal;
    struct weir_batch *batch;
    enum weir_arrival past; /* of entries from before the start */
    bool caught_up;         /* so what follows is live, even if the clock was set back */
    sd_event_source *input, *timer;
};

struct journals {
    const char *directory;
    struct weir_source *source;
    uint64_t started; /* as the journal counts time */
    size_t count;
    struct journal_reader readers[WEIR_MAX_JAILS];
};

static void add_entry(struct journal_reader *reader)
{
    struct weir_journal_names names;
    sd_journal *journal = reader->journal;
    struct weir_log_entry entry = weir_journal_entry(journal, &names);
    enum weir_arrival arrival;
    uint64_t time = 0;

    sd_journal_get_realtime_usec(journal, &time);
    arrival = time < reader->journals->started && !reader->caught_up ? reader->past : WEIR_LIVE;
    if (arrival != reader->batch->arrival)
        weir_batch_deliver(reader->batch);
    reader->batch->arrival = arrival;
    weir_source_counters(reader->journals->source)[0]++;
    if (reader->jail->prefix)
        weir_batch_add_entry(reader->batch, &entry);
    else
        weir_batch_add(reader->batch, entry.message);
}

static void save_cursor(const struct journal_reader *reader)
{
    WEIR_FREE char *cursor = NULL;
    char position[NAME_SIZE];

    if (sd_journal_get_cursor(reader->journal, &cursor) < 0)
        return;
    snprintf(position, sizeof(position), POSITION_VERSION "%s", cursor);
    weir_source_save(reader->journals->source, reader->jail->name, position);
}

static const char *saved_cursor(const struct journal_reader *reader)
{
    const json_t *positions = weir_source_positions(reader->journals->source);
    const char *position = json_string_value(json_object_get(positions, reader->jail->name));
    size_t version = strlen(POSITION_VERSION);

    return position && !strncmp(position, POSITION_VERSION, version) ? position + version : NULL;
}

static bool is_needed(const struct journal_reader *reader)
{
    return !reader->jail->fallback || !weir_files_serve(reader->jail->index);
}

/* Returns 1 if there may be more. */
static int read_entries(struct journal_reader *reader)
{
    const char *seen = saved_cursor(reader);
    bool needed = is_needed(reader);
    int count = 0, result = 1;

    for (; count < WEIR_BATCH_LINES && (result = sd_journal_next(reader->journal)) > 0; count++) {
        /* Seeking a cursor leads to its own entry, unless that is gone. */
        if (needed && (count > 0 || !seen || sd_journal_test_cursor(reader->journal, seen) <= 0))
            add_entry(reader);
    }
    weir_batch_deliver(reader->batch);
    if (count > 0)
        save_cursor(reader);
    reader->caught_up |= result == 0;
    return result;
}

static void close_journal(struct journal_reader *reader)
{
    reader->input = sd_event_source_disable_unref(reader->input);
    sd_journal_close(reader->journal);
    reader->journal = NULL;
}

static int on_change(sd_event_source *input, int fd, uint32_t events, void *context)
{
    struct journal_reader *reader = context;

    sd_journal_process(reader->journal);
    weir_timer_within(reader->timer, 0);
    return 0;
}

/* A cursor whose journal is gone is sought by its time. If that lies ahead, because the clock was
 * set back, every entry until then would be passed over. */
static bool leads_nowhere(sd_journal *journal, const char *cursor)
{
    const char *time = strstr(cursor, ";t=");

    return time && strtoull(time + strlen(";t="), NULL, 16) / 1000 > (uint64_t)weir_unix_ms() &&
           sd_journal_next(journal) == 0;
}

static int seek_end(sd_journal *journal)
{
    int result = sd_journal_seek_tail(journal);

    if (result >= 0)
        result = sd_journal_previous(journal);
    return result ? result : sd_journal_seek_head(journal);
}

static int seek(const struct journal_reader *reader)
{
    struct weir_source *source = reader->journals->source;
    const char *cursor = saved_cursor(reader), *name = reader->jail->name;
    uint64_t started = reader->journals->started;

    if (!json_object_get(weir_source_positions(source), name))
        return sd_journal_seek_realtime_usec(reader->journal,
                                             started - WEIR_MIN(started, FIRST_LOOK_BACK));
    if (!cursor || sd_journal_seek_cursor(reader->journal, cursor) < 0)
        weir_source_damaged(source, name, name);
    else if (!leads_nowhere(reader->journal, cursor))
        return sd_journal_seek_cursor(reader->journal, cursor);
    return seek_end(reader->journal);
}

static int open_journal(struct journal_reader *reader)
{
    int result = weir_journal_open(&reader->journal, reader->journals->directory, reader->jail);

    if (result >= 0)
        result = sd_journal_get_fd(reader->journal);
    if (result >= 0)
        result = sd_event_add_io(sd_event_source_get_event(reader->timer), &reader->input, result,
                                 EPOLLIN, on_change, reader);
    return result < 0 ? result : seek(reader);
}

static void report(const struct journal_reader *reader, int result)
{
    const char *directory = reader->journals->directory;
    char problem[WEIR_MAX_SOURCE_NAME];

    snprintf(problem, sizeof(problem), "cannot read the journal%s%s: %s", directory ? " in " : "",
             directory ? directory : "",
             result == -ENOENT ? "no file there is open to the group systemd-journal"
                               : strerror(-result));
    weir_source_problem(reader->journals->source, reader->jail->name,
                        result < 0 && is_needed(reader) ? problem : NULL);
}

/* Also each second, for file systems that report no changes and for a journal that comes later. */
static int on_time(sd_event_source *timer, uint64_t time, void *context)
{
    struct journal_reader *reader = context;
    int result = reader->journal ? 0 : open_journal(reader);

    if (result >= 0)
        result = read_entries(reader);
    if (result < 0)
        close_journal(reader);
    report(reader, result);
    weir_timer_within(timer, result > 0 ? 0 : WEIR_SECOND);
    return 0;
}

static int start(void *self, const void *settings, struct weir_source *source, sd_event *loop,
                 struct weir_error *error)
{
    const struct weir_journal_settings *configured = settings;
    struct journals *journals = self;

    journals->directory = configured->directory;
    journals->count = configured->count;
    journals->source = source;
    journals->started = weir_unix_ms() * 1000;
    for (size_t i = 0; i < journals->count; i++) {
        struct journal_reader *reader = &journals->readers[i];
        struct weir_jail_set jails = {0};

        reader->journals = journals;
        reader->jail = &configured->jails[i];
        weir_jail_set_add(&jails, reader->jail->index);
        reader->past = saved_cursor(reader) ? WEIR_RESUMED : WEIR_BACKLOG;
        reader->batch = weir_batch_new(source, &jails);
        if (!reader->batch || weir_timer_add(loop, &reader->timer, 0, on_time, reader) < 0)
            return weir_fail(error, ENOMEM, "out of memory");
    }
    return 0;
}

static void release(void *self)
{
    struct journals *journals = self;

    for (size_t i = 0; i < journals->count; i++) {
        close_journal(&journals->readers[i]);
        sd_event_source_disable_unref(journals->readers[i].timer);
        weir_batch_free(journals->readers[i].batch);
    }
}

const struct weir_source_reader weir_journal_reader = {
    .kind = &weir_journal_source,
    .size = sizeof(struct journals),
    .start = start,
    .release = release,
};
