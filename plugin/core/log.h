/* SPDX-License-Identifier: GPL-2.0-only */
/* Log lines go to standard error, or to the log of the program that weir runs in. */
#pragma once

enum weir_log_level {
    WEIR_LOG_WARNING,
    WEIR_LOG_NOTICE,
    WEIR_LOG_INFO,
};

typedef void weir_log_sink(enum weir_log_level level, const char *line);

void weir_log_to(weir_log_sink *sink);
void weir_log(enum weir_log_level level, const char *format, ...)
    __attribute__((format(printf, 2, 3)));

/* Replaces control characters, so that outside text cannot forge a line or drive a terminal. */
void weir_make_printable(char *text);
