/* SPDX-License-Identifier: GPL-2.0-only */
/* The last lines of a source, as one text, for expressions that span lines. */
#pragma once

#include "worker/filter/tags.h"

#define WEIR_MAX_WINDOW_LINES 1000

/* Older lines leave once it holds more than this. The newest always stays. */
#define WEIR_MAX_WINDOW_BYTES (256 << 10)

struct weir_window {
    WEIR_VECTOR(char) text; /* each line ends in a newline */
    size_t lines;
};

/* False if memory ran out. */
bool weir_window_add(struct weir_window *window, const struct weir_subject *line, size_t max_lines);

/* Copies the window to a buffer of its size, so that captures outlast changes to it. */
struct weir_subject weir_window_copy(const struct weir_window *window, char *buffer);

/*
 * After a match on a copy, keeps only the lines that it did not touch or took as <SKIPLINES>.
 * Returns the others, written to a buffer of the copy's size.
 */
struct weir_subject weir_window_take(struct weir_window *window, const struct weir_subject *copy,
                                     const struct weir_tagged *tagged,
                                     const struct weir_searcher *searcher, char *buffer);
