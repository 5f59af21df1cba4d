/* SPDX-License-Identifier: GPL-2.0-only */
/* Small values to and from text. */
#pragma once

#include "core/util.h"

#include <jansson.h>

#define WEIR_FOREVER (-1)
#define WEIR_DURATION_SIZE 32

/* The index of the word, in any case, or -1. */
int weir_word_index(const char *text, const char *const *words, size_t count);

bool weir_parse_bool(const char *text, bool *value);
bool weir_parse_number(const char *text, int64_t min, int64_t max, int64_t *value);

/* Reads 90, 1.5s, 10m, "1h 30min", 2d, 1w, 1mo or 1y as milliseconds, up to 1,000 years.
 * -1, forever and permanent give WEIR_FOREVER. */
bool weir_parse_duration(const char *text, int64_t *milliseconds);
const char *weir_duration_text(int64_t milliseconds, char text[WEIR_DURATION_SIZE]);

/* A Unix time in seconds, which may have a fraction, as milliseconds. */
bool weir_parse_seconds(const char *text, int64_t *milliseconds);

/* A JSON string of any bytes: those that are not UTF-8 become U+FFFD. */
json_t *weir_json_bytes(const char *text, size_t size);

/* The same for a string. Null if that is NULL or empty. */
json_t *weir_json_text(const char *text);

/* FNV-1a. Not for keys that an attacker chooses. */
uint64_t weir_hash(const void *bytes, size_t size);
