/* SPDX-License-Identifier: GPL-2.0-only */
/* Reads and validates the worker's reports, which root must not trust. */
#pragma once

#include "parts/jail/failure_counter.h"

struct weir_reports {
    struct weir_bytes unread;
    json_t *problems[WEIR_MAX_KINDS]; /* by subject */
    bool started;
    struct weir_error refusal; /* why the worker did not start, if it said so */
};

/* Counts what has arrived, as one round. Fails with EPIPE at the end, or EPROTO or ENOMEM. */
int weir_reports_read(struct weir_reports *reports, int fd, struct weir_failure_counter *counter);

/* Frees the reports, which are then ready for another worker. */
void weir_reports_clear(struct weir_reports *reports);
