/* SPDX-License-Identifier: GPL-2.0-only */
/* The framing of syslog's messages on a stream (RFC 6587). */
#pragma once

#include "sources/batch.h"

/* Room for the longest line and a header. */
#define WEIR_SYSLOG_MAX (WEIR_FILTER_MAX_LINE + 2048)

/* What ends a message that is not counted. The other byte is then part of the text. */
enum weir_syslog_ending {
    WEIR_SYSLOG_EITHER,
    WEIR_SYSLOG_NEWLINE,
    WEIR_SYSLOG_NUL,
};

struct weir_syslog_framer {
    enum weir_syslog_ending ending;
    size_t to_skip; /* of a counted message that was too long */
    bool skipping;  /* to the end of another that was */
};

enum weir_syslog_frame {
    WEIR_SYSLOG_INCOMPLETE,
    WEIR_SYSLOG_MESSAGE,
    WEIR_SYSLOG_TOO_LONG,
};

/*
 * Takes the next message off the input: "LENGTH <...", or one ended by a newline or a NUL. If no
 * more input will come, the last needs no ending. At most WEIR_SYSLOG_MAX + 16 bytes stay behind.
 */
enum weir_syslog_frame weir_syslog_cut(struct weir_syslog_framer *framer, struct weir_text *input,
                                       bool last, struct weir_text *message);
