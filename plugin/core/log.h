/* SPDX-License-Identifier: GPL-2.0-only */
/* Log lines go to standard error, or to the log of the program that weir runs in. */
#pragma once

#include <stdarg.h>

#define WEIR_LINE_SIZE 1024

enum weir_log_level {
    WEIR_LOG_WARNING,
    WEIR_LOG_NOTICE,
    WEIR_LOG_INFO,
};

typedef void weir_log_sink(enum weir_log_level level, const char *line);

void weir_log_to(weir_log_sink *sink);
void weir_log(enum weir_log_level level, const char *format, ...)
    __attribute__((format(printf, 2, 3)));

/* Puts ? for each byte of a control or bidi character, and for each that is not UTF-8, so that
 * outside text cannot forge a line or drive a terminal. */
void weir_make_printable(char *text);

/* Formats a line and makes it printable. */
void weir_format_line(char line[WEIR_LINE_SIZE], const char *format, va_list args)
    __attribute__((format(printf, 2, 0)));
