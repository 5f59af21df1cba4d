/* SPDX-License-Identifier: GPL-2.0-only */
/* Carries alerts from Suricata's workers to subscribers. A worker writes to a pipe and never
 * waits. The link's thread keeps the latest alerts, and each subscriber has its place in them. */
#pragma once

#include "core/util.h"

struct weir_feed_end {
    uint8_t address[16];
    bool home;   /* in HOME_NET */
    bool target; /* by the rule's `target` */
};

struct weir_feed_alert {
    uint32_t sid;
    int severity, family;
    struct weir_feed_end source, destination;
    bool handshake, tunnel, to_client;
    const char *action; /* a literal */
    const char *rule;   /* from feed_rule.h */
};

/* Returns a descriptor that is readable when weir_feed_collect() has work. */
int weir_feed_open(struct weir_error *error);

/* For any thread. */

bool weir_feed_is_read(void);
void weir_feed_put(const struct weir_feed_alert *alert);

/* Alerts that were sent to a subscriber, and those that one has missed. */
void weir_feed_count(uint64_t *sent, uint64_t *lost);

/* For the link's thread. */

/* False if there was nothing. */
bool weir_feed_collect(void);

/* Returns the new subscriber's place. */
uint64_t weir_feed_join(void);
void weir_feed_leave(uint64_t place);

/* Sends what the socket takes without waiting. True if more is due. */
bool weir_feed_send(int fd, uint64_t *place);
