// SPDX-License-Identifier: GPL-2.0-only
#include "core/log.h"

#include <stdarg.h>
#include <stdio.h>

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

void weir_make_printable(char *text)
{
    for (unsigned char *at = (unsigned char *)text; *at; at++) {
        if (at[0] == 0xc2 && at[1] >= 0x80 && at[1] < 0xa0)
            at[0] = at[1] = '?';
        else if (*at < ' ' || *at == 0x7f)
            *at = '?';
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
