/* SPDX-License-Identifier: GPL-2.0-only */
/* Reads Suricata's own settings: outputs, interfaces, and whatever rules the offload out. */
#pragma once

#include "suricata/engine/plugin.h"

bool weir_setting_is_on(const char *name);

/* True if some enabled EVE output has that type. */
bool weir_eve_logs(const char *type);
bool weir_output_is_on(const char *name);

/* True if some enabled EVE output writes the stream engine's events as anomalies. */
bool weir_eve_logs_stream_events(void);

/* Fails, saying why, if Suricata is inline in a way that rules the offload out. */
int weir_check_inline(struct weir_error *error);

/* Fails, saying why, if a setting of Suricata needs every packet. */
int weir_check_engine(struct weir_error *error);

/* True if Suricata forwards from some AF_PACKET interface. */
bool weir_has_copy_mode(void);

/* Lists the capture interfaces, each with any reason to leave it alone. */
int weir_list_interfaces(struct weir_plugin *plugin, struct weir_error *error);
