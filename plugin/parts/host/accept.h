/* SPDX-License-Identifier: GPL-2.0-only */
/* Takes the facts and pairs of recent alerts into their profiles. */
#pragma once

#include "parts/host/state.h"

struct weir_host_choice {
    const bool *profiles; /* by slot */
    int64_t since, until; /* the Unix times between which the fact was first seen */
    bool dropped;         /* also running a file that was written, or is gone */
    bool pairs;           /* also the alerts about pairs */
    bool *gained;         /* by slot: set for those that accepted one */
};

/* Each adds the alerts that it dealt with to the answer, which may be NULL. */

/* Accepts none if one of the ids is unknown, or cannot be accepted. */
int weir_host_accept_ids(struct weir_host *host, const json_t *ids, json_t *answer,
                         struct weir_error *error);

int weir_host_accept_chosen(struct weir_host *host, const struct weir_host_choice *choice,
                            json_t *answer, struct weir_error *error);
