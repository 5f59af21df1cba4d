/* SPDX-License-Identifier: GPL-2.0-only */
/* What the fleet knows of one ban, and how that is written in Redis. Of two records with the same
 * prefix, jail and origin, the one of higher rank counts, so repeats and reordering do no harm. */
#pragma once

#include "parts/ban/ban.h"

#define WEIR_RECORD_FORMAT 1

struct weir_fleet_record {
    struct weir_ban ban; /* a copy, with the origin always named and times by this host's clock */
    /* Twice the origin's version of the ban, plus one if that version was lifted. */
    int64_t rank;
    /* Until no node can hold an older version, or WEIR_FOREVER. */
    int64_t keep;
    bool mine; /* it stands for a ban that was made here */
};

struct weir_fleet_records {
    struct weir_fleet_record *items;
    size_t count, room;
};

static inline bool weir_record_is_live(const struct weir_fleet_record *record, int64_t now)
{
    return record->rank % 2 == 0 && weir_ban_end(&record->ban) > now;
}

/* Adds a copy. */
int weir_records_add(struct weir_fleet_records *records, const struct weir_fleet_record *record,
                     struct weir_error *error);
void weir_records_free(struct weir_fleet_records *records);

#define WEIR_RECORDS(name)                                                                         \
    __attribute__((cleanup(weir_records_free))) struct weir_fleet_records name = {0}

/* In Redis, times are by its clock, which is ahead of this host's by skew. */

/* "RANK JSON", to be freed. NULL if memory ran out. */
char *weir_record_text(const struct weir_fleet_record *record, int64_t skew);

/* Adds the record. Fails with EBADMSG if the text is malformed. */
int weir_records_parse(struct weir_fleet_records *records, const char *text, int64_t skew,
                       struct weir_error *error);
