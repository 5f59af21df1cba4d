/* SPDX-License-Identifier: GPL-2.0-only */
/* The daemon as Suricata's child. It holds one end of a pipe, and ends when that closes. */
#pragma once

#include "core/util.h"

#include <poll.h>

#define WEIR_CHILD_FDS 2

int weir_child_start(const char *config, struct weir_error *error);
bool weir_child_runs(void);

/* Fills in what to wait for, and then copies its messages to the log and reports its end. */
void weir_child_watch(struct pollfd fds[WEIR_CHILD_FDS]);
void weir_child_serve(const struct pollfd fds[WEIR_CHILD_FDS]);

void weir_child_reload(void);

/* Tells it to end, and does not wait. */
void weir_child_release(void);
