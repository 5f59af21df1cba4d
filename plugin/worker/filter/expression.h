/* SPDX-License-Identifier: GPL-2.0-only */
/* A regular expression with the meaning that Python gives it on text, and a limit on its work. */
#pragma once

#define PCRE2_CODE_UNIT_WIDTH 8
#include <pcre2.h>

#include "worker/filter/filter.h"

#define WEIR_MAX_GROUPS 255

struct weir_code {
    pcre2_code *code;
    bool jit;
};

/*
 * PCRE2's match limit does not bound time: it starts again at each position, and one of its steps
 * may cross the whole text. So the quick code gets a limit that is safe for the text's length, and
 * what exceeds that, or is not ASCII, goes to the metered code, which counts its real work.
 */
struct weir_expression {
    struct weir_code quick, metered;
    uint32_t groups;
    enum {
        WEIR_STARTS_ONCE,
        WEIR_STARTS_AT_LINES,
        WEIR_STARTS_ANYWHERE,
        WEIR_LINEAR
    } starts;
};

enum weir_expression_flag {
    WEIR_EXPRESSION_MULTILINE = 1,
    WEIR_EXPRESSION_BUILT_IN = 2, /* known to match only ASCII, in linear time */
};

/* The text that an expression searches. It must be valid UTF-8. */
struct weir_subject {
    const char *text;
    size_t length;
    size_t lines;
    bool ascii;
};

/* One thread's memory for searches. */
struct weir_searcher {
    pcre2_match_context *context;
    pcre2_jit_stack *stack;
    pcre2_match_data *data;
    const size_t *offsets; /* start and end of each group of the last match */
    size_t position;
    int64_t steps_left;
    bool gave_up; /* since weir_searcher_begin; every search then fails */
};

/* An error's text has no subject: the caller puts the pattern's name before it. */
int weir_expression_compile(struct weir_expression *expression, const char *pattern, unsigned flags,
                            struct weir_error *error);
void weir_expression_release(struct weir_expression *expression);

typedef void weir_group_visitor(void *context, const char *name, unsigned group);

/* Visits the named groups, in the order of their names. */
void weir_expression_names(const struct weir_expression *expression, weir_group_visitor *visit,
                           void *context);

bool weir_searcher_init(struct weir_searcher *searcher);
void weir_searcher_release(struct weir_searcher *searcher);

/* Resets the limit on work, for a new line. */
void weir_searcher_begin(struct weir_searcher *searcher);

bool weir_search(struct weir_searcher *searcher, const struct weir_expression *expression,
                 const struct weir_subject *subject);

/* A group of the last match. Its start is NULL if it took no part. */
static inline struct weir_filter_text weir_group(const struct weir_searcher *searcher,
                                                 const struct weir_subject *subject, size_t group)
{
    size_t start = searcher->offsets[2 * group], end = searcher->offsets[2 * group + 1];

    if (start == PCRE2_UNSET)
        return (struct weir_filter_text){0};
    return (struct weir_filter_text){subject->text + start, end - start};
}
