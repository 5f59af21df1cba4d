// SPDX-License-Identifier: GPL-2.0-only
#include "worker/filter/window.h"

#include "worker/filter/bytes.h"

static size_t line_length(const char *start, const char *end)
{
    const char *newline = memchr(start, '\n', end - start);

    return (newline ? newline + 1 : end) - start;
}

bool weir_window_add(struct weir_window *window, const struct weir_subject *line, size_t max_lines)
{
    size_t gone = 0;
    char *text;

    if (!WEIR_RESERVE(window->text, window->text.count + line->length))
        return false;
    text = window->text.items;
    while (gone < window->text.count &&
           (window->lines >= max_lines ||
            window->text.count - gone + line->length > WEIR_MAX_WINDOW_BYTES)) {
        gone += line_length(text + gone, text + window->text.count);
        window->lines--;
    }
    window->text.count -= gone;
    memmove(text, text + gone, window->text.count);
    memcpy(text + window->text.count, line->text, line->length);
    window->text.count += line->length;
    window->lines += line->lines;
    return true;
}

struct weir_subject weir_window_copy(const struct weir_window *window, char *buffer)
{
    size_t length = window->text.count;

    memcpy(buffer, window->text.items, length);
    return (struct weir_subject){buffer, length, window->lines, weir_is_ascii(buffer, length)};
}

static bool is_used(const struct weir_tagged *tagged, const size_t *offsets, size_t start,
                    size_t end)
{
    /* A match that begins on a line's newline belongs to the next line. */
    if (end <= offsets[0] + 1 || start >= WEIR_MAX(offsets[1], offsets[0] + 1))
        return false;
    for (size_t i = 0; i < tagged->binding_count; i++) {
        const size_t *group = offsets + 2 * (size_t)tagged->bindings[i].group;

        if (tagged->bindings[i].role == WEIR_ROLE_SKIPPED && group[0] <= start && end <= group[1])
            return false;
    }
    return true;
}

struct weir_subject weir_window_take(struct weir_window *window, const struct weir_subject *copy,
                                     const struct weir_tagged *tagged,
                                     const struct weir_searcher *searcher, char *buffer)
{
    struct weir_subject used = {.text = buffer, .ascii = copy->ascii};

    window->text.count = window->lines = 0;
    for (size_t at = 0, length; at < copy->length; at += length) {
        length = line_length(copy->text + at, copy->text + copy->length);
        if (is_used(tagged, searcher->offsets, at, at + length)) {
            memcpy(buffer + used.length, copy->text + at, length);
            used.length += length;
            used.lines++;
        } else {
            memcpy(window->text.items + window->text.count, copy->text + at, length);
            window->text.count += length;
            window->lines++;
        }
    }
    /* What matched must never match again. */
    if (used.lines == 0)
        window->text.count = window->lines = 0;
    return used;
}
