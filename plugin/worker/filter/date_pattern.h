/* SPDX-License-Identifier: GPL-2.0-only */
/* Translates one of fail2ban's date patterns into a regular expression. */
#pragma once

#include "core/util.h"

struct weir_date_regex {
    char *text;    /* to be freed; its first group is what is cut out of the line */
    bool anchored; /* to the start or the end of the line */
    bool leading;  /* no word character comes before the cut */
};

/* {DATE} and a bare {^LN-BEG} stand for many patterns, and are the caller's to resolve. */
int weir_date_translate(const char *pattern, struct weir_date_regex *regex,
                        struct weir_error *error);

/* True for EPOCH, LEPOCH or TAI64N alone, perhaps anchored. */
bool weir_date_is_keyword(const char *pattern);
