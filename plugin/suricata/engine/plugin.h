/* SPDX-License-Identifier: GPL-2.0-only */
/* The plugin's state: its settings, the loaded programs, and whether the offload is on. */
#pragma once

#include "parts/schema.h"
#include "suricata/offload/attach.h"
#include "suricata/offload/settings.h"

/* Counted with relaxed atomics by all workers. */
struct weir_handover_counts {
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
    struct weir_capture_interfaces interfaces;
    const void *devices[WEIR_IFACES]; /* Suricata's, one for each interface */
    struct weir_handover_counts counts;
    double load_seconds, read_seconds; /* for the BPF programs, and for the latest rules */
    bool offline;
    bool queued;     /* packets come from NFQUEUEs, which take the place of interfaces */
    bool steered;    /* a card or a program picks some interface's rings, by rules of its own */
    bool mismatched; /* built for another Suricata */
    bool stale_vlan; /* see weir_notice_third_vlan() */
    bool active;
    struct weir_error reason; /* why not */
    const char *reason_code;  /* the same for programs; NULL stands for "other" */
};

extern struct weir_plugin weir_plugin;

/* weir_fail() for a cause that keeps the offload off and has a reason code. */
#define weir_refuse(error, code, ...)                                                              \
    (weir_plugin.reason_code = (code), weir_fail(error, EINVAL, __VA_ARGS__))

#define WEIR_COUNT_EVENT(name) __atomic_add_fetch(&weir_plugin.counts.name, 1, __ATOMIC_RELAXED)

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
