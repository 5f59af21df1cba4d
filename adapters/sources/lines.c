// SPDX-License-Identifier: GPL-2.0-only
#include "sources/lines.h"

#include <string.h>

#define BOM "\xef\xbb\xbf"
#define BOM_SIZE (sizeof(BOM) - 1)

static void skip_to_line(struct weir_line_splitter *splitter)
{
    if (splitter->skipping) {
        const char *newline = memchr(splitter->at, '\n', splitter->end - splitter->at);

        splitter->at = newline ? newline + 1 : splitter->end;
        splitter->skipping = !newline;
    }
    while (splitter->at < splitter->end && *splitter->at == '\0')
        splitter->at++;
}

bool weir_next_line(struct weir_line_splitter *splitter, struct weir_line *line)
{
    skip_to_line(splitter);

    size_t left = splitter->end - splitter->at;
    const char *newline = memchr(splitter->at, '\n', left);

    if (!newline && left > WEIR_FILTER_MAX_LINE + BOM_SIZE + 1)
        splitter->skipping = true;
    else if (!newline && (!splitter->last || left == 0))
        return false;
    *line = (struct weir_line){splitter->at, newline ? (size_t)(newline - splitter->at) : left, 0};
    splitter->at += line->length + (newline != NULL);
    if (line->length >= BOM_SIZE && !memcmp(line->text, BOM, BOM_SIZE)) {
        line->text += BOM_SIZE;
        line->length -= BOM_SIZE;
    }
    if (line->length > 0 && line->text[line->length - 1] == '\r')
        line->length--;
    return true;
}
