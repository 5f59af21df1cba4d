/* SPDX-License-Identifier: GPL-2.0-only */
/* What the plugin keeps of a flow that it has tried to hand over. The flow's lock guards it. */
#pragma once

#include "suricata/engine/audit.h"
#include "suricata/engine/causes.h"
#include "suricata/engine/flow_profile.h"
#include "suricata/engine/model.h"
#include "suricata/engine/split.h"
#include "suricata/engine/trial.h"

struct followed {
    struct weir_slot slot;
    uint32_t hash;
    uint8_t client_side; /* as of when the slot was opened */
    bool reversed;       /* likewise */
    struct weir_rings rings;
    struct weir_flow_hints hints;
    struct weir_flow_causes causes;
    bool was_armed;
    bool shunned;  /* see shun() */
    bool modelled; /* the slot was opened for a TCP session */

    struct weir_flow_profile profile; /* from which the present config was made */
    struct weir_choice choices[2];

    /* From weir_before_packet() to weir_after_packet(). */
    const Packet *inspected; /* no stray may move the session past it */
    bool probed;
    uint8_t probed_side;
    struct weir_snapshot probe;
    struct weir_audited audited;

    uint32_t rebuilt;       /* packets that Suricata put together since the slot was opened */
    uint32_t rebuilt_ahead; /* that count after the latest that came out of order */
    uint64_t opened_at;     /* see weir_arrival_now() */
    uint64_t clock_offset;  /* from the kernel's time to the packets' */
    bool postponed;
    SCTime_t true_end;

    struct weir_trial trial;
};

/* Suricata turns a flow round when a late packet shows which end is the client. */
static inline bool has_turned(const Flow *flow, const struct followed *followed)
{
    return followed->reversed != ((flow->flags & FLOW_DIR_REVERSED) != 0);
}

static inline struct weir_streams streams_of(const Flow *flow, const struct followed *followed)
{
    struct weir_streams streams = {.flow = flow};
    TcpSession *session = flow->protoctx;
    int client = followed->client_side ^ has_turned(flow, followed);

    if (followed->modelled && session && !FlowIsBypassed(flow)) {
        streams.of[client] = &session->client;
        streams.of[!client] = &session->server;
    }
    return streams;
}
