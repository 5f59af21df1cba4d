// SPDX-License-Identifier: GPL-2.0-only
#include "worker/filter/log_file.h"

#include <zlib.h>

#include "worker/filter/bytes.h"

#define BUFFER_SIZE (4 * WEIR_FILTER_MAX_LINE)
/* Too long even without a byte order mark and a carriage return. */
#define KEPT_OF_LONG_LINE (WEIR_FILTER_MAX_LINE + 5)

struct log_reader {
    weir_line_visitor *visit;
    void *context;
    bool started;
    size_t held;
    char buffer[BUFFER_SIZE];
};

static void deliver(struct log_reader *reader, const char *text, size_t length)
{
    size_t mark = !reader->started && length >= 3 && weir_after(text, "\xef\xbb\xbf") ? 3 : 0;

    reader->started = true;
    length -= length > mark && text[length - 1] == '\r';
    reader->visit(reader->context, text + mark, length - mark);
}

static void deliver_lines(struct log_reader *reader)
{
    const char *at = reader->buffer, *end = at + reader->held, *newline;

    for (; (newline = memchr(at, '\n', end - at)); at = newline + 1)
        deliver(reader, at, newline - at);
    reader->held = WEIR_MIN(end - at, KEPT_OF_LONG_LINE);
    memmove(reader->buffer, at, reader->held);
}

static bool is_utf16(const struct log_reader *reader)
{
    return !reader->started && reader->held >= 2 &&
           (weir_after(reader->buffer, "\xff\xfe") || weir_after(reader->buffer, "\xfe\xff"));
}

static int read_all(struct log_reader *reader, gzFile file, const char *path,
                    struct weir_error *error)
{
    int size, code;

    while ((size = gzread(file, reader->buffer + reader->held, BUFFER_SIZE - reader->held)) > 0) {
        reader->held += size;
        if (is_utf16(reader))
            return weir_fail(error, EILSEQ, "%s is UTF-16: convert it with iconv -f UTF-16", path);
        deliver_lines(reader);
    }
    gzerror(file, &code);
    if (code == Z_ERRNO)
        return weir_fail_errno(error, "cannot read %s", path);
    if (code != Z_OK)
        return weir_fail(error, EIO, "cannot read %s: its gzip data is damaged or cut short", path);
    if (reader->held > 0)
        deliver(reader, reader->buffer, reader->held);
    return 0;
}

int weir_log_file_read(const char *path, weir_line_visitor *visit, void *context,
                       struct weir_error *error)
{
    WEIR_FREE struct log_reader *reader = calloc(1, sizeof(*reader));
    gzFile file = NULL;
    int result;

    if (reader)
        file = strcmp(path, "-") == 0 ? gzdopen(STDIN_FILENO, "r") : gzopen(path, "re");
    if (!file)
        return weir_fail_errno(error, "cannot open %s", path);
    reader->visit = visit;
    reader->context = context;
    result = read_all(reader, file, path, error);
    gzclose(file);
    return result;
}
