/* SPDX-License-Identifier: GPL-2.0-only */
/* Finds the date in a line, by a filter's date patterns. */
#pragma once

#include "worker/filter/calendar.h"
#include "worker/filter/expression.h"

struct weir_date_group {
    uint8_t field, group;
};

struct weir_date_form {
    struct weir_expression expression;
    struct weir_date_group fields[2 * WEIR_DATE_FIELDS];
    size_t field_count;
    bool anchored;
};

struct weir_dates {
    WEIR_VECTOR(struct weir_date_form) forms;
    struct weir_zone zone;
    bool cuts_inside; /* a word character may come before what is cut out */
};

struct weir_date {
    size_t start, end; /* what to cut out of the line */
    bool known;
    int64_t time;
};

/* What was last found in a source. Start with zeros. */
struct weir_date_hint {
    size_t form, start; /* a source keeps to one form, so that is tried first */

    /* In a flood, most lines begin as the last did, but for the fraction of a second. */
    char text[64];
    size_t length, fraction, fraction_end;
    int64_t now;
    struct weir_date date;
};

/* An error's text has no subject: the caller puts the pattern's name before it. */
int weir_dates_add(struct weir_dates *dates, const char *pattern, struct weir_error *error);
void weir_dates_release(struct weir_dates *dates);

struct weir_date weir_dates_find(const struct weir_dates *dates, struct weir_date_hint *hint,
                                 struct weir_searcher *searcher, struct weir_calendar *calendar,
                                 const struct weir_subject *line, int64_t now);
