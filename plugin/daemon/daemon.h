/* SPDX-License-Identifier: GPL-2.0-only */
/* `weir run`: starts the parts that the settings ask for, and serves them until it is stopped. */
#pragma once

#include "core/settings.h"

/* Takes over the settings. lifeline is -1, or a pipe: a byte from it asks for a reload, and its
 * end stops the daemon.
 * Fails with EBUSY if another daemon uses the same run-dir. */
int weir_daemon_run(struct weir_settings *settings, int lifeline, struct weir_error *error);

/* Logs the first fault that each part finds in the settings, and returns how many there are. */
int weir_daemon_check(const struct weir_settings *settings);
