/* SPDX-License-Identifier: GPL-2.0-only */
/* A filter, as compile.c makes it and match.c uses it. */
#pragma once

#include "worker/filter/date.h"
#include "worker/filter/prefilter.h"
#include "worker/filter/tags.h"

/* The prefilter's bits. Expressions share them if there are more than 63. */
#define WEIR_EXPRESSION_BITS 63
#define WEIR_REPEATED_BIT (UINT64_C(1) << WEIR_EXPRESSION_BITS)

struct weir_tagged_list {
    struct weir_tagged *items;
    size_t count, room;
};

struct weir_filter {
    uint64_t fingerprint; /* of its settings */
    uint32_t max_lines;
    bool joins_connections, unwraps;
    struct weir_tagged_list prefix; /* at most one */
    struct weir_tagged_list failures, ignores;
    struct weir_dates dates;
    struct weir_prefilter prefilter;
};
