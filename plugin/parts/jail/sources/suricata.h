/* SPDX-License-Identifier: GPL-2.0-only */
/* Root's half of the Suricata source: it connects to each weir.so in run-dir, and reads which
 * alerts each jail takes. */
#pragma once

#include "parts/jail/sources/kind.h"

struct weir_sid_range {
    int64_t first, last;
};

typedef WEIR_VECTOR(struct weir_sid_range) weir_sid_ranges;

/* Which end must have opened the connection. */
enum weir_alert_direction {
    WEIR_ALERT_ANY,
    WEIR_ALERT_INCOMING,
    WEIR_ALERT_OUTGOING,
};

struct weir_alert_choice {
    unsigned jail;
    weir_sid_ranges sids, ignored;
    const struct weir_node *classes, *actions, *metadata, *messages;
    enum weir_alert_direction direction;
    uint32_t severity; /* the least severe to take, or 0 */
    bool handshake, tunnels;
};

struct weir_alert_settings {
    char *run_dir;
    size_t count;
    struct weir_alert_choice choices[WEIR_MAX_JAILS];
};

enum weir_alert_counter {
    WEIR_ALERT_COUNT_CONNECTED,
    WEIR_ALERT_COUNT_ALL,
    WEIR_ALERT_COUNT_CHOSEN,
    WEIR_ALERT_COUNT_NO_OUTSIDE_END,
    WEIR_ALERT_COUNT_NO_HANDSHAKE,
    WEIR_ALERT_COUNT_TUNNELLED,
    WEIR_ALERT_COUNT_OTHER_DIRECTION,
};

extern const struct weir_source_kind weir_suricata_source;
