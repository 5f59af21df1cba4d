// SPDX-License-Identifier: GPL-2.0-only
#include "parts/host/escape.h"

#include <stdio.h>
#include <string.h>

bool weir_host_read_digits(const char *text, int digits, __u64 *value)
{
    static const char alphabet[] = "0123456789abcdef";
    const char *digit;

    for (*value = 0; digits-- > 0; text++) {
        if (!*text || !(digit = strchr(alphabet, *text)))
            return false;
        *value = *value << 4 | (digit - alphabet);
    }
    return true;
}

json_t *weir_host_write_path(const char *path)
{
    char text[3 * WEIR_HOST_PATH + 1], *end = text;

    for (const unsigned char *at = (const unsigned char *)path; *at; at++)
        end += sprintf(end, *at < ' ' || *at > '~' || *at == '%' ? "%%%02x" : "%c", *at);
    return json_stringn(text, end - text);
}

bool weir_host_read_path(const json_t *string, char *path, size_t size)
{
    const char *text = json_string_value(string);

    for (size_t length = 0; text && *text; text++) {
        __u64 byte = (unsigned char)*text;

        if (length + 1 == size ||
            (*text == '%' && (!weir_host_read_digits(text + 1, 2, &byte) || !byte)))
            return false;
        path[length++] = (char)byte;
        text += *text == '%' ? 2 : 0;
    }
    return text;
}
