/* SPDX-License-Identifier: GPL-2.0-only */
/* Turns the fields of a date, some of which may be missing, into Unix seconds. */
#pragma once

#include "worker/filter/filter.h"

enum weir_date_field {
    WEIR_DATE_YEAR,
    WEIR_DATE_SHORT_YEAR,
    WEIR_DATE_MONTH,
    WEIR_DATE_MONTH_NAME,
    WEIR_DATE_DAY,
    WEIR_DATE_DAY_OF_YEAR,
    WEIR_DATE_HOUR,
    WEIR_DATE_HOUR_OF_12,
    WEIR_DATE_HALF_OF_DAY,
    WEIR_DATE_MINUTE,
    WEIR_DATE_SECOND,
    WEIR_DATE_FRACTION,
    WEIR_DATE_ZONE,
    WEIR_DATE_EPOCH,
    WEIR_DATE_TAI64N,
    WEIR_DATE_FIELDS,
};

struct weir_zone {
    bool fixed; /* else the machine's */
    int offset; /* seconds east of UTC */
};

/* One thread's memory of the machine's zone, which libc is slow to consult. Start with zeros. */
struct weir_calendar {
    int64_t quarter, offset;          /* the quarter hour last converted from local time */
    int64_t quarter_now, local_today; /* in days from 1970 */
    int this_year;
};

/* Reads a name such as CET, an offset such as +01:00, or both. It leaves zone alone if it fails. */
bool weir_zone_parse(struct weir_filter_text text, struct weir_zone *zone);

/* False if there is no such date. zone applies if the fields name none that is known. */
bool weir_calendar_read(struct weir_calendar *calendar, const struct weir_filter_text *fields,
                        struct weir_zone zone, int64_t now, int64_t *time);
