/* SPDX-License-Identifier: GPL-2.0-only */
/* Takes a log line out of what Docker's json-file, Kubernetes or RFC 5424 has put around it. */
#pragma once

#include "worker/filter/filter.h"

/* A quick look. False means that the line is not wrapped. */
bool weir_may_be_wrapped(const struct weir_filter_line *line);

/* Puts the inner line into the buffer, of WEIR_FILTER_MAX_LINE bytes, and returns the wrapper's
 * time. Returns 0, and leaves the line alone, if it is not wrapped. */
int64_t weir_wrapper_remove(struct weir_filter_line *line, char *buffer);
