/* SPDX-License-Identifier: GPL-2.0-only */
/* Starts and stops the host detector, for the daemon, `weir host run` and the commands on saved
 * profiles. */
#pragma once

#include "parts/host/commands.h"

/* The loop is NULL for WEIR_HOST_READING and WEIR_HOST_EDITING. */
int weir_host_open(struct weir_host **opened, enum weir_host_mode mode,
                   const struct weir_settings *settings, sd_event *loop, struct weir_eve *eve,
                   struct weir_error *error);
int weir_host_reload(struct weir_host *host, const struct weir_settings *settings,
                     struct weir_error *error);

/* A detector that runs saves its profiles first, and returns whether that worked. */
int weir_host_close(struct weir_host *host, struct weir_error *error);

/* Asks the running detector. Takes over the request. errno is ECONNREFUSED if none runs. */
json_t *weir_host_ask(const struct weir_settings *settings, json_t *request,
                      struct weir_error *error);
