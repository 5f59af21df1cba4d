/* SPDX-License-Identifier: GPL-2.0-only */
/* The processes that are connected to the plugin: senders of events, and subscribers to alerts.
 * One thread at a time may call these. */
#pragma once

#include "core/util.h"

#include <jansson.h>
#include <poll.h>

#define WEIR_PEERS_MAX 128
#define WEIR_PEERS_FDS (WEIR_PEERS_MAX + 2)

/* What the link needs of Suricata. */
struct weir_link_engine {
    bool (*has_output)(void); /* an EVE output that takes alerts is open */
    bool (*write_record)(json_t *record);
    void (*update_counters)(const json_t *parts);
    void (*send_classes)(int fd);
};

/* As root. Without the socket for events, senders write to their own file. */
int weir_peers_listen(const struct weir_link_engine *engine, const char *run_dir, bool for_events,
                      struct weir_error *error);

/* Fills in what to wait for and returns how many those are, and then serves them. */
size_t weir_peers_watch(struct pollfd fds[WEIR_PEERS_FDS]);
void weir_peers_serve(const struct pollfd fds[WEIR_PEERS_FDS]);

/* Once Suricata's outputs are open: if none takes records, senders write to their own file. */
void weir_peers_check_output(void);

/* Makes further sends fail, and writes every record that was sent before. */
void weir_peers_end(void);

/* For any thread: adds stats.weir.suricata, once anything has happened. */
void weir_peers_count(void);
