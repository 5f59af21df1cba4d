/* SPDX-License-Identifier: GPL-2.0-only */
/* Decodes UTF-8. Inline, because the filters call it for each character of a line. */
#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#define WEIR_NOT_UTF8 UINT32_MAX
#define WEIR_UTF8_REPLACEMENT "\xef\xbf\xbd" /* U+FFFD */

static inline bool weir_utf8_is_continuation(char byte)
{
    return (byte & 0xc0) == 0x80;
}

/* Returns the size of the character at text; left is at least 1. For invalid input, *code is
 * WEIR_NOT_UTF8 and the size is that of the longest start of a character, or else 1. */
static inline size_t weir_utf8_read(const char *text, size_t left, uint32_t *code)
{
    const uint8_t *at = (const uint8_t *)text;

    if ((*code = *at) < 0x80)
        return 1;

    size_t needed = *at < 0xe0 ? 2 : *at < 0xf0 ? 3 : 4, size = 1;
    /* The second byte's range excludes overlong forms, surrogates and codes past U+10FFFF. */
    uint8_t low = *at == 0xe0 ? 0xa0 : *at == 0xf0 ? 0x90 : 0x80;
    uint8_t high = *at == 0xed ? 0x9f : *at == 0xf4 ? 0x8f : 0xbf;
    bool leads = *at >= 0xc2 && *at <= 0xf4;

    *code &= 0x7f >> needed;
    for (; leads && size < needed && size < left && at[size] >= low && at[size] <= high; size++) {
        *code = *code << 6 | (at[size] & 0x3f);
        low = 0x80;
        high = 0xbf;
    }
    if (size < needed)
        *code = WEIR_NOT_UTF8;
    return size;
}
