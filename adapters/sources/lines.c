// SPDX-License-Identifier: GPL-2.0-only
#include "sources/lines.h"

#include <string.h>

#define BOM "\xef\xbb\xbf"
#define BOM_SIZE (sizeof(BOM) - 1)

static void skip_to_line(struct weir_cutter *cutter)
{
    if (cutter->skipping) {
        const char *newline = memchr(cutter->at, '\n', cutter->end - cutter->at);

        cutter->at = newline ? newline + 1 : cutter->end;
        cutter->skipping = !newline;
    }
    while (cutter->at < cutter->end && *cutter->at == '\0')
        cutter->at++;
}

bool weir_cut_line(struct weir_cutter *cutter, struct weir_line *line)
{
    skip_to_line(cutter);

    size_t left = cutter->end - cutter->at;
    const char *newline = memchr(cutter->at, '\n', left);

    if (!newline && left > WEIR_FILTER_MAX_LINE + BOM_SIZE + 1)
        cutter->skipping = true;
    else if (!newline && (!cutter->last || left == 0))
        return false;
    *line = (struct weir_line){cutter->at, newline ? (size_t)(newline - cutter->at) : left, 0};
    cutter->at += line->length + (newline != NULL);
    if (line->length >= BOM_SIZE && !memcmp(line->text, BOM, BOM_SIZE)) {
        line->text += BOM_SIZE;
        line->length -= BOM_SIZE;
    }
    if (line->length > 0 && line->text[line->length - 1] == '\r')
        line->length--;
    return true;
}
