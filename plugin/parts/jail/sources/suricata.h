/* SPDX-License-Identifier: GPL-2.0-only */
/* Which of Suricata's alerts a jail takes: the settings under its key `suricata`. */
#pragma once

#include "core/tree.h"

struct weir_sid_range {
    int64_t first, last;
};

typedef WEIR_VECTOR(struct weir_sid_range) weir_sid_ranges;

struct weir_alert_choice {
    unsigned jail;
    weir_sid_ranges sids, ignored;
    const struct weir_node *classes;
    uint32_t severity; /* the least severe to take, or 0 */
    bool handshake, tunnels;
};

/* The choice must be freed even if this fails. */
int weir_alert_choice_read(struct weir_alert_choice *choice, unsigned jail,
                           const struct weir_node *node, struct weir_error *error);
void weir_alert_choice_free(struct weir_alert_choice *choice);

bool weir_alert_is_chosen(const struct weir_alert_choice *choice, int64_t sid, const char *class,
                          int64_t severity);
