/* SPDX-License-Identifier: GPL-2.0-only */
/* The link between Suricata and weir's other processes, which does not depend on the offload.
 * Its thread writes their records, passes them alerts, and supervises the daemon. */
#pragma once

#include "core/settings.h"
#include "suricata/link/peers.h"

/* As root. */
int weir_link_open(const struct weir_link_engine *engine, const char *run_dir, bool for_events,
                   struct weir_error *error);

/* As root, in Suricata's final process. Does nothing if a daemon runs. */
void weir_link_start_daemon(const struct weir_settings *settings, const char *config);

/* Once Suricata's outputs are open. Later calls do nothing. */
void weir_link_start(void);

/* Has the daemon reload, once `busy` returns false. */
void weir_link_reload(int (*busy)(void));

/* Ends the daemon and takes its last events. Later calls do nothing. */
void weir_link_stop(void);
