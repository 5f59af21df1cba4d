/* SPDX-License-Identifier: GPL-2.0-only */
/* What the parts of the plugin share. */
#pragma once

#include "parts/schema.h"
#include "suricata/offload/attach.h"
#include "suricata/offload/settings.h"

#include <jansson.h>

/* Counted with relaxed atomics by all workers. */
struct weir_tally {
    uint64_t handed_over; /* flows that were armed at least once */
    uint64_t no_room;     /* hand-overs refused by a full map */
    uint64_t given_up;    /* times that a flow was taken back since too little was skipped */
    uint64_t repairs;
    uint64_t would_lose; /* alerts, in an audit */
};

struct weir_plugin {
    struct weir_settings settings;
    struct weir_offload_settings offload;
    struct weir_kernel kernel;
    struct weir_ports ports;
    const void *devices[WEIR_IFACES]; /* Suricata's, one for each port */
    struct weir_tally tally;
    double load_seconds, read_seconds; /* for the BPF programs, and for the latest rules */
    bool offline;
    bool misfit; /* built for another Suricata */
    bool active;
    struct weir_error reason; /* why not */
};

extern struct weir_plugin weir_plugin;

#define WEIR_TALLY(name) __atomic_add_fetch(&weir_plugin.tally.name, 1, __ATOMIC_RELAXED)

static inline bool weir_in_packet_mode(void)
{
    return weir_plugin.offload.mode == WEIR_MODE_PACKET;
}

static inline bool weir_in_audit(void)
{
    return weir_plugin.offload.mode == WEIR_MODE_AUDIT;
}

static inline bool weir_is_paused(void)
{
    return WEIR_READ(weir_plugin.kernel.control->paused);
}

/* entry.c, which is safe in any Suricata. */

/* Says why in the log and, for a live run, in `weir status`. */
void weir_stand_aside(const struct weir_error *reason, bool live);

/* misfit.c, which is safe too. */

/* Stands aside, and starts the daemon without a link to it. */
void weir_run_as_misfit(const struct weir_error *reason);

/* hooks.c */

/* Fails if this Suricata's structures differ from those that the plugin was built with. */
int weir_check_layout(struct weir_error *error);
void weir_register(void);

/* link_hooks.c */

/* The file that Suricata reads without -c. */
extern const char weir_default_config[];

/* The first while plugins load, the second once Suricata's modules exist and it is still root. */
int weir_link_prepare(void);
void weir_link_register(void);

/* section.c */

/* Fails for a fault that turns the offload off. */
int weir_take_settings(struct weir_plugin *plugin, struct weir_error *error);

/* config.c */

bool weir_setting_is_on(const char *name);

/* True if some enabled EVE output has that type. */
bool weir_eve_logs(const char *type);

/* Fails, saying why, if a setting of Suricata needs every packet. */
int weir_check_engine(struct weir_error *error);

/* Lists the capture interfaces, each with any reason to leave it alone. */
int weir_list_ports(struct weir_plugin *plugin, struct weir_error *error);

/* report.c */

json_t *weir_status(void);
void weir_register_counters(void);

/* Takes over the findings about rules, which may be NULL. */
void weir_write_report(json_t *findings);

/* service.c: a thread that tends the ports and answers `weir status`. */

void weir_service_listen(void);
int weir_service_start(struct weir_error *error);
void weir_service_stop(void);
