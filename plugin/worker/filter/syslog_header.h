/* SPDX-License-Identifier: GPL-2.0-only */
/* The headers of syslog's messages (RFC 3164 and 5424). */
#pragma once

#include "core/util.h"

struct weir_text {
    const char *start;
    size_t length;
};

/* What syslog and the journal know of a message. Any part may be empty. */
struct weir_log_entry {
    struct weir_text host, program, pid, message;
    int64_t time;
};

static inline struct weir_text weir_text_take(struct weir_text *text, size_t length)
{
    struct weir_text taken = {text->start, WEIR_MIN(length, text->length)};

    text->start += taken.length;
    text->length -= taken.length;
    return taken;
}

/* Never fails: what is no header belongs to the message. The parts point into the text. */
struct weir_log_entry weir_syslog_parse(struct weir_text text);
