/* SPDX-License-Identifier: GPL-2.0-only */
/* Tells systemd the daemon's state. Without a NOTIFY_SOCKET, these do nothing. */
#pragma once

/* After the start or a reload. reload_error is empty unless that reload failed. */
void weir_notify_ready(const char *reload_error);
void weir_notify_reloading(void);
void weir_notify_stopping(void);
