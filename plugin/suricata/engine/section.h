/* SPDX-License-Identifier: GPL-2.0-only */
/* Takes weir's settings from Suricata's configuration and from weir.yaml. */
#pragma once

#include "suricata/engine/plugin.h"

/* The file that Suricata reads without -c. */
extern const char weir_default_config[];

/* Fails for a fault that turns the offload off. */
int weir_take_settings(struct weir_plugin *plugin, struct weir_error *error);
