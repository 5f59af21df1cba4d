/* SPDX-License-Identifier: GPL-2.0-only */
/* Character classes, hashing and text helpers for the filters, inline because they run per line. */
#pragma once

#include <stdio.h>
#include <string.h>

#include "worker/filter/filter.h"

static inline uint64_t weir_load64(const char *at)
{
    uint64_t word;

    memcpy(&word, at, sizeof(word));
    return word;
}

static inline bool weir_is_ascii(const char *text, size_t length)
{
    uint64_t all = length >= 8 ? weir_load64(text + length - 8) : 0;

    for (size_t i = 0; i + 8 <= length; i += 8)
        all |= weir_load64(text + i);
    for (size_t i = 0; length < 8 && i < length; i++)
        all |= (uint8_t)text[i];
    return !(all & UINT64_C(0x8080808080808080));
}

static inline bool weir_is_digit(char c)
{
    return c >= '0' && c <= '9';
}

static inline bool weir_is_letter(char c)
{
    return (c | 0x20) >= 'a' && (c | 0x20) <= 'z';
}

static inline bool weir_is_word(char c)
{
    return weir_is_letter(c) || weir_is_digit(c) || c == '_';
}

/* What follows the prefix, or NULL if the text does not begin with it. */
static inline const char *weir_after(const char *text, const char *prefix)
{
    return strncmp(text, prefix, strlen(prefix)) == 0 ? text + strlen(prefix) : NULL;
}

static inline uint64_t weir_mix(uint64_t hash, uint64_t word)
{
    __uint128_t product = (__uint128_t)(hash ^ word) * UINT64_C(0x9e3779b97f4a7c15);

    return (uint64_t)product ^ (uint64_t)(product >> 64);
}

static inline uint64_t weir_hash_text(uint64_t seed, struct weir_filter_text text)
{
    uint64_t hash = weir_mix(seed, text.length + 1), rest = 0;
    size_t i = 0;

    for (; i + 8 <= text.length; i += 8)
        hash = weir_mix(hash, weir_load64(text.start + i));
    for (; i < text.length; i++)
        rest = rest << 8 | (uint8_t)text.start[i];
    return weir_mix(hash, rest);
}

/* Closes a stream from open_memstream, and returns its text, or NULL if memory ran out. */
static inline char *weir_finish_text(FILE *stream, char **text)
{
    bool failed = ferror(stream);

    if (fclose(stream) == 0 && !failed)
        return *text;
    free(*text);
    return NULL;
}
