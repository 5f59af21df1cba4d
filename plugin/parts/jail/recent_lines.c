// SPDX-License-Identifier: GPL-2.0-only
#include "parts/jail/recent_lines.h"

#include "core/log.h"
#include "core/text.h"
#include "parts/jail/wire.h"

#include <string.h>

#define RING 4096
#define LINES_OF_A_BAN 10
/* Attackers choose their addresses, and so can make one chain long. */
#define LONGEST_WALK 128

struct recent_line {
    uint64_t previous; /* the number of the line before it in its chain */
    uint32_t time, failures;
    uint16_t size;
    struct weir_prefix prefix;
    char text[WEIR_MAX_EXCERPT];
};

/* Lines are numbered from 1. */
struct weir_recent_lines {
    uint64_t count, chains[RING];
    struct recent_line lines[RING];
};

static size_t chain_of(const struct weir_prefix *prefix)
{
    return weir_hash(prefix, sizeof(*prefix)) % RING;
}

void weir_recent_lines_add(struct weir_recent_lines **ring, const struct weir_prefix *prefix,
                           uint32_t time, uint32_t failures, const char *text, size_t size)
{
    if (!*ring && !(*ring = calloc(1, sizeof(**ring))))
        return;

    uint64_t *chain = &(*ring)->chains[chain_of(prefix)];
    struct recent_line *line = &(*ring)->lines[++(*ring)->count % RING];

    line->previous = *chain;
    line->time = time;
    line->failures = failures;
    line->size = WEIR_MIN(size, sizeof(line->text));
    line->prefix = *prefix;
    memcpy(line->text, text, line->size);
    *chain = (*ring)->count;
}

static char *join(const struct recent_line *const *lines, size_t count)
{
    char text[LINES_OF_A_BAN * (WEIR_MAX_EXCERPT + 1) + 1], *at = text;

    while (count--) {
        const struct recent_line *line = lines[count];

        *(char *)mempcpy(at, line->text, line->size) = '\0';
        weir_make_printable(at);
        at = stpcpy(at + strlen(at), "\n");
    }
    return at == text ? NULL : strdup(text);
}

char *weir_recent_lines_of(const struct weir_recent_lines *ring, const struct weir_prefix *prefix,
                           uint32_t from, uint32_t failures)
{
    const struct recent_line *found[LINES_OF_A_BAN];
    uint64_t number = ring ? ring->chains[chain_of(prefix)] : 0;
    size_t count = 0;

    for (int walked = 0; number && ring->count - number < RING && walked < LONGEST_WALK &&
                         failures && count < LINES_OF_A_BAN;
         walked++) {
        const struct recent_line *line = &ring->lines[number % RING];

        if (line->time >= from && !memcmp(&line->prefix, prefix, sizeof(*prefix))) {
            found[count++] = line;
            failures -= WEIR_MIN(failures, line->failures);
        }
        number = line->previous;
    }
    return join(found, count);
}
