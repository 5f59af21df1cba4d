/* SPDX-License-Identifier: GPL-2.0-only */
/* Brings a log line to the form that expressions see. */
#pragma once

#include "worker/filter/expression.h"

/* Each byte may become a replacement character, and a newline is added. */
#define WEIR_MAX_CLEAN_LINE (3 * WEIR_FILTER_MAX_LINE + 1)

#define WEIR_REPEATED "message repeated "

/* True if the line is ASCII with no newline, and so needs no cleaning. */
bool weir_line_is_plain(const char *text, size_t length);

/* Writes the line to the buffer, with U+FFFD for what is not UTF-8, and \n for a newline within. */
struct weir_subject weir_line_clean(const char *text, size_t length, char *buffer);

/*
 * Turns "HOST TAG: message repeated N times: [ TEXT]" into "HOST TAG: TEXT", in place, and returns
 * N. Any other line, whose date must have been cut out, stays as it is and counts as 1.
 */
unsigned weir_line_unwrap(char *text, size_t *length);
