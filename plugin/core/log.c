// SPDX-License-Identifier: GPL-2.0-only
#include "core/log.h"

#include "core/utf8.h"
#include "core/util.h"

#include <stdarg.h>
#include <stdio.h>
#include <string.h>

static void to_stderr(enum weir_log_level level, const char *line)
{
    if (level != WEIR_LOG_INFO)
        fprintf(stderr, "weir: %s\n", line);
}

static weir_log_sink *current_sink = to_stderr;

void weir_log_to(weir_log_sink *sink)
{
    current_sink = sink;
}

static bool is_printable(uint32_t code)
{
    /* Controls, and what is invisible, ends a line or turns the direction of writing. */
    static const uint32_t unseen[][2] = {
        {0, 0x1f},        {0x7f, 0x9f},     {0x61c, 0x61c},   {0x200b, 0x200f},
        {0x2028, 0x202e}, {0x2060, 0x206f}, {0xfeff, 0xfeff}, {0xe0000, 0xe007f},
    };

    for (size_t i = 0; i < WEIR_COUNT(unseen) && code >= unseen[i][0]; i++) {
        if (code <= unseen[i][1])
            return false;
    }
    return true;
}

void weir_make_printable(char *text)
{
    for (char *end = text + strlen(text); text < end;) {
        uint32_t code;
        size_t size = weir_utf8_read(text, end - text, &code);

        if (code == WEIR_NOT_UTF8 || !is_printable(code))
            memset(text, '?', size);
        text += size;
    }
}

void weir_format_line(char line[WEIR_LINE_SIZE], const char *format, va_list args)
{
    vsnprintf(line, WEIR_LINE_SIZE, format, args);
    weir_make_printable(line);
}

void weir_log(enum weir_log_level level, const char *format, ...)
{
    char line[WEIR_LINE_SIZE];
    va_list args;

    va_start(args, format);
    weir_format_line(line, format, args);
    va_end(args);
    current_sink(level, line);
}
