// SPDX-License-Identifier: GPL-2.0-only
/* Log files and syslog. What they hold does not depend on the pieces in which the bytes arrive. */
#include "fuzz.h"

#include "core/text.h"
#include "sources/syslog_format.h"
#include "worker/filter/log_file.h"

#define STRETCH '~'
#define STRETCHED 33000 /* two are near the limit of a line */
#define MAX_STRETCHES 12

/* Reaches the limits with a short input. The result is to be freed. */
static struct input stretch(struct input input)
{
    char *text = malloc(input.size + MAX_STRETCHES * STRETCHED), *end = text;

    CHECK(text);
    for (int i = 0; i < MAX_STRETCHES && memchr(input.at, STRETCH, input.size); i++) {
        struct input before = take_until(&input, (char[]){STRETCH, 0});

        end = (char *)memset(mempcpy(end, before.at, before.size), 'x', STRETCHED) + STRETCHED;
    }
    return (struct input){text, (char *)mempcpy(end, input.at, input.size) - text};
}

static void add_to_digest(uint64_t *digest, const char *text, size_t length, bool too_long)
{
    *digest = *digest * 31 + (too_long ? 1 : length + weir_hash(text, WEIR_MIN(length, 256)));
}

/* Its first pieces are small, and the later ones grow. */
static size_t next_end(size_t end, size_t piece, size_t size)
{
    return WEIR_MIN(end + piece + end / 2, size);
}

static void check_entry(struct weir_text message)
{
    WEIR_FREE char *copy = copy_of((struct input){message.start, message.length});
    struct weir_log_entry entry = weir_syslog_parse((struct weir_text){copy, message.length});
    const struct weir_text parts[] = {entry.host, entry.program, entry.pid, entry.message};
    const char *at = copy;

    for (size_t i = 0; i < WEIR_COUNT(parts); i++) {
        CHECK(!parts[i].start || parts[i].start >= at);
        at = parts[i].start ? parts[i].start + parts[i].length : at;
    }
    CHECK(at == copy + message.length);
}

static uint64_t cut_messages(struct input stream, size_t piece, enum weir_syslog_ending ending)
{
    struct weir_syslog_framer framer = {.ending = ending};
    struct weir_text rest = {stream.at, 0}, message;
    uint64_t digest = 0;

    for (size_t end = 0, last = false; !last;) {
        last = end == stream.size;
        end = next_end(end, piece, stream.size);
        rest.length = stream.at + end - rest.start;
        for (enum weir_syslog_frame frame;
             (frame = weir_syslog_cut(&framer, &rest, last, &message));) {
            add_to_digest(&digest, message.start, message.length, frame == WEIR_SYSLOG_TOO_LONG);
            check_entry(message);
        }
        CHECK(rest.length <= WEIR_SYSLOG_MAX + 16);
    }
    return digest;
}

/* The size of a piece and the ending, as one byte each, and the stream. */
TARGET(syslog)
{
    size_t piece = 1 + take_number(&input, 1) % 16;
    enum weir_syslog_ending ending = take_number(&input, 1) % (WEIR_SYSLOG_NUL + 1);
    struct input stream = stretch(input);

    check_entry((struct weir_text){input.at, input.size});
    CHECK(cut_messages(stream, piece, ending) == cut_messages(stream, stream.size, ending));
    free((void *)stream.at);
}

static void add_line(void *digest, const char *text, size_t length)
{
    add_to_digest(digest, text, length, length > WEIR_FILTER_MAX_LINE);
}

static uint64_t cut_lines(struct input file, size_t piece)
{
    struct weir_line_splitter splitter = {file.at, file.at};
    uint64_t digest = 0;

    while (!splitter.last) {
        splitter.end = file.at + next_end(splitter.end - file.at, piece, file.size);
        splitter.last = splitter.end == file.at + file.size;
        for (struct weir_line line; weir_next_line(&splitter, &line);)
            add_line(&digest, line.text, line.length);
    }
    return digest;
}

/* The same for a file, which `weir jail test` cuts as a jail does. */
TARGET(log_file)
{
    size_t piece = 1 + take_number(&input, 1) % 16;
    struct input file = stretch(input);
    uint64_t whole = cut_lines(file, file.size), tried = 0;
    struct weir_error error;

    CHECK(cut_lines(file, piece) == whole);
    write_file(SCRATCH "/log", file);
    /* Only a jail skips NULs and later byte order marks, and only the test reads gzip. */
    if (!weir_log_file_read(SCRATCH "/log", add_line, &tried, &error) &&
        !memchr(input.at, 0, input.size) && !memmem(input.at, input.size, "\n\xef", 2) &&
        !memchr(input.at, 0x1f, input.size))
        CHECK(tried == whole);
    free((void *)file.at);
}
