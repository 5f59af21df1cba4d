// SPDX-License-Identifier: GPL-2.0-only
#include "worker/filter/line.h"

#include "core/utf8.h"
#include "worker/filter/bytes.h"

#define TIMES " times: ["
#define MAX_REPEATS 1000000

bool weir_line_is_plain(const char *text, size_t length)
{
    return weir_is_ascii(text, length) && !memchr(text, '\n', length);
}

struct weir_subject weir_line_clean(const char *text, size_t length, char *buffer)
{
    char *out = buffer;
    uint32_t code;

    for (size_t at = 0, size; at < length; at += size) {
        size = weir_utf8_read(text + at, length - at, &code);
        if (text[at] == '\n')
            out = mempcpy(out, "\\n", 2);
        else if (code == WEIR_NOT_UTF8)
            out = mempcpy(out, WEIR_UTF8_REPLACEMENT, 3);
        else
            out = mempcpy(out, text + at, size);
    }
    return (struct weir_subject){buffer, out - buffer, 1, weir_is_ascii(buffer, out - buffer)};
}

static char *skip_text(char *at, const char *end, const char *text)
{
    size_t length = strlen(text);

    return at && (size_t)(end - at) >= length && memcmp(at, text, length) == 0 ? at + length : NULL;
}

/* Where the message begins, after at most a host name and a tag. Later text may be anyone's. */
static char *skip_header(char *at, const char *end)
{
    while (at < end && *at == ' ')
        at++;
    if (skip_text(at, end, WEIR_REPEATED))
        return at;
    for (int words = 0; words < 2 && (at = memchr(at, ' ', end - at)); words++) {
        if (at++ [-1] == ':')
            return at + (at < end && *at == ' ');
    }
    return NULL;
}

unsigned weir_line_unwrap(char *text, size_t *length)
{
    char *end = text + *length, *message, *at;
    uint64_t count = 0;

    if (*length == 0 || *--end != ']')
        return 1;
    message = skip_header(text, end);
    for (at = skip_text(message, end, WEIR_REPEATED); at && at < end && weir_is_digit(*at); at++)
        count = WEIR_MIN(count * 10 + *at - '0', MAX_REPEATS);
    if (count == 0 || !(at = skip_text(at, end, TIMES)))
        return 1;
    at += at < end && *at == ' ';
    memmove(message, at, end - at);
    *length = (message - text) + (end - at);
    return count;
}
