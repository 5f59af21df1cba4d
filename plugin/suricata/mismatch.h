/* SPDX-License-Identifier: GPL-2.0-only */
/* What the plugin still does in a Suricata that it was not built for: it starts the daemon. It uses
 * no structure or constant of Suricata's, only functions that it looks up by name. */
#pragma once

#include "core/util.h"

/* Turns the offload off for that reason, and starts the daemon without a link to it. */
void weir_run_mismatched(const struct weir_error *reason);
