/* SPDX-License-Identifier: GPL-2.0-only */
/* Decides whether enough of a followed flow is skipped to repay the kernel's work. */
#pragma once

#include "suricata/offload/slot.h"

/* The kernel's, of both directions. */
struct weir_trial_counts {
    int64_t gain;
    uint32_t hits, wasted;
};

struct weir_trial {
    uint32_t rest;   /* packets for which the flow is left with Suricata */
    uint32_t length; /* in passed packets; 0 for the first trial's */
    uint32_t passed, backlog, skipped;
    struct weir_trial_counts before; /* when this trial began */
    bool armed;                      /* since the slot was opened */
    uint32_t from; /* the kernel's ordinal by then, or when Suricata got the first packet */
};

/* For a new slot. */
void weir_trial_start(struct weir_trial *trial);

void weir_trial_note_armed(struct weir_trial *trial, const struct weir_slot *slot);
void weir_trial_note_skipped(struct weir_trial *trial, uint32_t packets);

/* Counts a passed packet. False if the flow should be taken back. */
bool weir_trial_goes_on(struct weir_trial *trial, const struct weir_slot *slot, bool scans,
                        bool carries_tunnel);
