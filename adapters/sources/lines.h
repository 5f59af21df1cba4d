/* SPDX-License-Identifier: GPL-2.0-only */
/* Splits a buffer into log lines. */
#pragma once

#include "worker/filter/filter.h"
#include "worker/source.h"

/* Holds several of the longest lines, so that a full buffer always yields something. */
#define WEIR_LINE_BUFFER (4 * WEIR_FILTER_MAX_LINE)

struct weir_line_splitter {
    const char *at, *end;
    bool skipping; /* the rest of a line that was too long */
    bool last;     /* no more will come, so a line needs no newline */
};

/*
 * Gives the next line without its CR LF, byte order mark or leading NULs, which a truncated file
 * can have. Of an over-long one it gives enough to be refused. False if the rest is no whole line.
 */
bool weir_next_line(struct weir_line_splitter *splitter, struct weir_line *line);
