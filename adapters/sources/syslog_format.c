// SPDX-License-Identifier: GPL-2.0-only
#include "sources/syslog_format.h"

#include <ctype.h>
#include <string.h>

#define MAX_COUNT_DIGITS 9

/* The size of "LENGTH " if the input begins with that and "<", else 0. */
static size_t read_count(struct weir_text input, size_t *count)
{
    size_t digits = 0;

    for (*count = 0;
         digits < MAX_COUNT_DIGITS && input.length && isdigit((unsigned char)*input.start);
         digits++)
        *count = *count * 10 + (*weir_text_take(&input, 1).start - '0');
    return *count > 0 && input.length > 1 && !memcmp(input.start, " <", 2) ? digits + 1 : 0;
}

static size_t length_before_ending(const struct weir_syslog_framer *framer, struct weir_text input)
{
    char one = framer->ending == WEIR_SYSLOG_NUL ? '\0' : '\n';
    char other = framer->ending == WEIR_SYSLOG_NEWLINE ? '\n' : '\0';
    size_t length = 0;

    while (length < input.length && input.start[length] != one && input.start[length] != other)
        length++;
    return length;
}

static void skip_to_frame(struct weir_syslog_framer *framer, struct weir_text *input)
{
    framer->to_skip -= weir_text_take(input, framer->to_skip).length;
    if (framer->skipping) {
        weir_text_take(input, length_before_ending(framer, *input));
        framer->skipping = input->length == 0;
    }
    while (input->length > 0 && (*input->start == '\n' || *input->start == '\0'))
        weir_text_take(input, 1);
}

enum weir_syslog_frame weir_syslog_cut(struct weir_syslog_framer *framer, struct weir_text *input,
                                       bool last, struct weir_text *message)
{
    size_t length, prefix;

    skip_to_frame(framer, input);
    prefix = read_count(*input, &length);
    if (!prefix)
        length = length_before_ending(framer, *input);
    if (length > WEIR_SYSLOG_MAX) {
        framer->to_skip = prefix + length;
        framer->skipping = !prefix;
        *message = (struct weir_text){input->start + prefix, input->length - prefix};
        return WEIR_SYSLOG_TOO_LONG;
    }
    /* A counted message that was cut short could name another address than the whole one. */
    if (prefix ? prefix + length > input->length : length == input->length && (!last || !length))
        return WEIR_SYSLOG_INCOMPLETE;
    weir_text_take(input, prefix);
    *message = weir_text_take(input, length);
    return WEIR_SYSLOG_MESSAGE;
}
