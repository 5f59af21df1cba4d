/* SPDX-License-Identifier: GPL-2.0-only */
/* Suricata's comparisons of integers, such as "<5" and "10-20", whatever their width. */
#pragma once

#include "suricata/engine/compat.h"

#include "detect-engine-uint.h"

struct weir_comparison {
    DetectUintMode mode;
    uint64_t first, second;
};

#define WEIR_COMPARISON(data) ((struct weir_comparison){(data).mode, (data).arg1, (data).arg2})

/* Inclusive. */
struct weir_range {
    uint64_t min, max;
};

/* A range that holds all values that match. */
static inline struct weir_range weir_range_of(struct weir_comparison test)
{
    switch (test.mode) {
    case DetectUintModeEqual:
        return (struct weir_range){test.first, test.first};
    case DetectUintModeLt:
        return (struct weir_range){0, test.first - 1};
    case DetectUintModeLte:
        return (struct weir_range){0, test.first};
    case DetectUintModeGt:
        return (struct weir_range){test.first + 1, UINT64_MAX};
    case DetectUintModeGte:
        return (struct weir_range){test.first, UINT64_MAX};
    case DetectUintModeRange:
        return (struct weir_range){test.first + 1, test.second - 1};
    default:
        return (struct weir_range){0, UINT64_MAX};
    }
}

static inline bool weir_range_has(struct weir_range range, uint64_t value)
{
    return range.min <= value && value <= range.max;
}
