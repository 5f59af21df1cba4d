/* SPDX-License-Identifier: GPL-2.0-only */
/* Turns the kernel's events into EVE alerts: one for each new fact, or burst of anomalies. */
#pragma once

#include "core/eve.h"
#include "parts/host/pairs.h"
#include "parts/host/recent.h"

#include <systemd/sd-event.h>

struct weir_host_burst {
    const struct weir_host_profile *profile;
    struct weir_host_event first, worst;
    uint32_t lfc, action, last_pid;
    uint64_t anomalies, processes;
    weir_host_episodes episodes;
};

struct weir_host_alerts {
    struct weir_eve *eve;
    struct weir_host_recent *recent;
    int odd_calls_fd;
    sd_event *loop;
    sd_event_source *timer;
    WEIR_VECTOR(struct weir_host_burst) bursts;
    uint64_t written, lost;
};

/* The alert is written within fold milliseconds. */
void weir_host_alerts_add(struct weir_host_alerts *alerts, const struct weir_host_profile *profile,
                          const struct weir_host_event *event, int64_t fold);

/* Must be called before a profile is reset or removed, as a burst names calls by its ids. */
void weir_host_alerts_flush(struct weir_host_alerts *alerts);

/* The event is NULL if no process brought it about. */
void weir_host_alerts_retraining(struct weir_host_alerts *alerts,
                                 const struct weir_host_profile *profile, const char *reason,
                                 const struct weir_host_event *event);
void weir_host_alerts_full(struct weir_host_alerts *alerts, uint32_t max_profiles);

/* The alert is written at once. */
void weir_host_alerts_fact(struct weir_host_alerts *alerts,
                           const struct weir_host_profiles *profiles,
                           const struct weir_host_event *event);
