/* SPDX-License-Identifier: GPL-2.0-only */
/* Which of Suricata's alerts a jail chooses, and whom each fails. */
#pragma once

#include "parts/jail/sources/suricata.h"

#include <jansson.h>

struct weir_alert_end {
    const char *ip;
    int home, target;
};

/* As in core/feed_format.h. */
struct weir_rule_alert {
    json_int_t sid, severity;
    const char *class, *action, *message;
    json_t *metadata;
    int handshake, tunnel;
    int client; /* -1 if it is not known */
    struct weir_alert_end ends[2];
};

bool weir_alert_is_chosen(const struct weir_alert_choice *choice,
                          const struct weir_rule_alert *alert);

/* The address that the alert fails. If there is none, NULL, and cause says why. */
const char *weir_alert_offender(const struct weir_alert_choice *choice,
                                const struct weir_rule_alert *alert,
                                enum weir_alert_counter *cause);
