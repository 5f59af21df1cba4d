// SPDX-License-Identifier: GPL-2.0-only
#include "sources/batch.h"

#include <string.h>

#define TOO_LONG (WEIR_FILTER_MAX_LINE + 1)
#define TEXT(literal) ((struct weir_text){literal, sizeof(literal) - 1})

struct weir_batch *weir_batch_new(struct weir_source *source, const struct weir_jail_set *jails)
{
    struct weir_batch *batch = calloc(1, sizeof(*batch));

    if (batch && (batch->stream = weir_stream_open(source, jails))) {
        batch->arrival = WEIR_LIVE;
        return batch;
    }
    free(batch);
    return NULL;
}

void weir_batch_free(struct weir_batch *batch)
{
    if (batch)
        weir_stream_close(batch->stream);
    free(batch);
}

void weir_batch_deliver(struct weir_batch *batch)
{
    if (batch->count > 0)
        weir_stream_deliver(batch->stream, batch->lines, batch->count, batch->arrival);
    batch->count = batch->used = 0;
}

static struct weir_line *begin_line(struct weir_batch *batch, int64_t time)
{
    if (batch->count == WEIR_BATCH_LINES || batch->used + TOO_LONG > sizeof(batch->text))
        weir_batch_deliver(batch);
    batch->lines[batch->count] = (struct weir_line){batch->text + batch->used, 0, time};
    return &batch->lines[batch->count++];
}

/* Stops where the line is too long already. */
static void put(struct weir_batch *batch, struct weir_line *line, struct weir_text text)
{
    size_t length = WEIR_MIN(text.length, TOO_LONG - line->length);

    if (length > 0)
        memcpy(batch->text + batch->used, text.start, length);
    batch->used += length;
    line->length += length;
}

static void put_escaped(struct weir_batch *batch, struct weir_line *line, struct weir_text text)
{
    const char *newline;

    while (text.length > 0 && (newline = memchr(text.start, '\n', text.length))) {
        size_t before = newline - text.start;

        put(batch, line, (struct weir_text){text.start, before});
        put(batch, line, TEXT("#012"));
        text = (struct weir_text){newline + 1, text.length - before - 1};
    }
    put(batch, line, text);
}

static struct weir_text without_ending(struct weir_text text)
{
    for (; text.length > 0; text.length--) {
        char last = text.start[text.length - 1];

        if (last != '\n' && last != '\r' && last != '\0')
            break;
    }
    return text;
}

void weir_batch_add(struct weir_batch *batch, struct weir_text message)
{
    put_escaped(batch, begin_line(batch, 0), without_ending(message));
}

void weir_batch_add_entry(struct weir_batch *batch, const struct weir_log_entry *entry)
{
    struct weir_line *line = begin_line(batch, entry->time);

    put_escaped(batch, line, entry->host.length ? entry->host : TEXT("localhost"));
    put(batch, line, TEXT(" "));
    if (entry->program.length) {
        put_escaped(batch, line, entry->program);
        if (entry->pid.length) {
            put(batch, line, TEXT("["));
            put_escaped(batch, line, entry->pid);
            put(batch, line, TEXT("]"));
        }
        put(batch, line, TEXT(": "));
    }
    put_escaped(batch, line, without_ending(entry->message));
}

void weir_batch_add_refused(struct weir_batch *batch)
{
    begin_line(batch, 0)->length = TOO_LONG;
}
