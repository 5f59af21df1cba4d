/* SPDX-License-Identifier: GPL-2.0-only */
/* What the parts of the plugin share. */
#pragma once

#include "core/settings.h"
#include "offload/attach.h"

#include <jansson.h>

/* Counted with relaxed atomics by all workers. */
struct weir_tally {
    uint64_t handed_over; /* flows that were armed at least once */
    uint64_t no_room;     /* hand-overs refused by a full map */
    uint64_t given_up;    /* times that a flow was taken back since too little was skipped */
    uint64_t repairs;
};

struct weir_plugin {
    struct weir_settings settings;
    struct weir_kernel kernel;
    struct weir_ports ports;
    const void *devices[WEIR_IFACES]; /* Suricata's, one for each port */
    struct weir_tally tally;
    bool offline;
    bool active;
    struct weir_error reason; /* why not */
};

extern struct weir_plugin weir_plugin;

#define WEIR_TALLY(name) __atomic_add_fetch(&weir_plugin.tally.name, 1, __ATOMIC_RELAXED)

/* entry.c, which is safe in any Suricata. */

/* Says why in the log and, for a live run, in `weir status`. */
void weir_stand_aside(const struct weir_error *reason, bool live);

/* hooks.c */

/* Fails if this Suricata's structures differ from those that the plugin was built with. */
int weir_check_layout(struct weir_error *error);
void weir_register(void);

/* config.c */

int weir_read_settings(struct weir_settings *settings, struct weir_error *error);

/* Fails, saying why, if a setting of Suricata needs every packet. */
int weir_check_engine(struct weir_error *error);

/* Lists the capture interfaces, each with any reason to leave it alone. */
int weir_list_ports(struct weir_plugin *plugin, struct weir_error *error);

/* report.c */

json_t *weir_status(void);
void weir_register_counters(void);
void weir_write_report(void);

/* service.c: a thread that tends the ports and answers `weir status`. */

void weir_service_listen(void);
int weir_service_start(struct weir_error *error);
void weir_service_stop(void);
