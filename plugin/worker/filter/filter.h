/* SPDX-License-Identifier: GPL-2.0-only */
/* Finds failures in log lines. docs/reference/filters.md describes a jail's `filter:` mapping. */
#pragma once

#include "core/util.h"

struct weir_node;

/* Compiled expressions. It never changes, so any number of threads may share it. */
struct weir_filter;

/* Working memory for matching: one for each thread. It serves every filter. */
struct weir_matcher;

/*
 * What one filter remembers of one source: open connections, the last lines, the last date. Its
 * size is bounded. One thread at a time may use it. It may outlive the filter: handed to a filter
 * with the same settings, as after a reload, it carries on; handed to another, it starts afresh.
 */
struct weir_filter_state;

/* Longer lines are refused. */
#define WEIR_FILTER_MAX_LINE 65536

struct weir_filter_line {
    const char *text; /* any bytes; needs no NUL or newline at its end, and is not changed */
    size_t length;
    int64_t now; /* Unix seconds; places dates that have no year */
    /* 0 for a line as in a log file, whose date is found and cut out. Otherwise the time of a
     * text that holds no date, as from the journal: "host program[pid]: message". */
    int64_t time;
    bool is_piece; /* by weir_line_is_piece() */
};

/* What a source's lines so far have left open, on a container's standard output and error. */
struct weir_line_pieces {
    bool unfinished[2];
};

/* Containers' logs cut a long line into pieces. A client can choose how a piece begins or ends, and
 * so forge a line, so a filter that unwraps refuses them. Give it each line of a source, in order.
 */
bool weir_line_is_piece(struct weir_line_pieces *pieces, const char *text, size_t length);

enum weir_verdict {
    WEIR_VERDICT_MISS,
    WEIR_VERDICT_FAILURE,
    WEIR_VERDICT_NOTED,      /* matched, but only to tell something about a connection */
    WEIR_VERDICT_IGNORED,    /* by ignoreregex */
    WEIR_VERDICT_TOO_LONG,   /* refused */
    WEIR_VERDICT_TOO_COSTLY, /* given up at the limit on work or memory */
};

/* Points into the matcher, until its next use. Any bytes, with no NUL at the end. */
struct weir_filter_text {
    const char *start;
    size_t length;
};

struct weir_failure {
    /* AF_INET or AF_INET6 (a mapped IPv4 address comes as AF_INET). AF_UNSPEC if the line gives
     * only a host name or an <F-ID>: count and report that by id, and never ban it. */
    int family;
    uint8_t address[16]; /* network order; IPv4 in the first four; zero beyond the prefix */
    unsigned prefix;     /* 32 or 128, unless the filter has <CIDR> or <SUBNET> */

    struct weir_filter_text id; /* the <F-ID>, else the address or name as written; <= 255 bytes */
    struct weir_filter_text user; /* may be empty */

    unsigned count;      /* 1, or the N of "message repeated N times" */
    int64_t time;        /* of the line, which may be ahead of now */
    bool undated;        /* the line has no date, so time is now */
    unsigned expression; /* which failregex, from 0 */
};

/* Errors name the file and line of the setting. The filter keeps no pointer into the tree. */
int weir_filter_compile(struct weir_filter **filter, const struct weir_node *mapping,
                        struct weir_error *error);
void weir_filter_free(struct weir_filter *filter);

/* These return NULL if memory ran out. A state is small until it has something to remember. */
struct weir_matcher *weir_matcher_new(void);
void weir_matcher_free(struct weir_matcher *matcher);
struct weir_filter_state *weir_filter_state_new(void);
void weir_filter_state_free(struct weir_filter_state *state);

/* Give it each line of a source, in order. It fills failure for WEIR_VERDICT_FAILURE. */
enum weir_verdict weir_filter_match(const struct weir_filter *filter, struct weir_matcher *matcher,
                                    struct weir_filter_state *state,
                                    const struct weir_filter_line *line,
                                    struct weir_failure *failure);

/* True if no line changes how a later one matches, so that lines may be matched in any order. */
bool weir_filter_is_stateless(const struct weir_filter *filter);

/* A quick look that needs no state. False means that the line is a miss, and may be left out. */
bool weir_filter_may_matter(const struct weir_filter *filter, const struct weir_filter_line *line);

/* The failregex of that number as it was written, or NULL past the last. */
const char *weir_filter_expression(const struct weir_filter *filter, size_t index);
