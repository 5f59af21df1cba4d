/* SPDX-License-Identifier: GPL-2.0-only */
/* Finds text without which a pattern cannot match. */
#pragma once

#include "core/util.h"

#define WEIR_MIN_LITERAL 4
#define WEIR_MAX_LITERAL 32
#define WEIR_MAX_LITERALS 32

/* Printable ASCII that begins with a word character. It may occur in either case. */
struct weir_literal {
    char text[WEIR_MAX_LITERAL];
    uint8_t length;
};

/* Each match holds at least one of these. None means that nothing is known. */
struct weir_literals {
    struct weir_literal items[WEIR_MAX_LITERALS];
    size_t count;
};

/* The pattern must be one that PCRE2 compiles. */
void weir_literals_find(const char *pattern, struct weir_literals *literals);
