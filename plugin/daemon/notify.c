// SPDX-License-Identifier: GPL-2.0-only
#include "daemon/notify.h"

#include "core/log.h"
#include "core/util.h"

#include <systemd/sd-daemon.h>

void weir_notify_ready(const char *reload_error)
{
    char status[WEIR_LINE_SIZE];

    snprintf(status, sizeof(status), "running%s%s",
             *reload_error ? "; the last reload failed: " : "", reload_error);
    /* A newline would begin another command. */
    weir_make_printable(status);
    sd_notifyf(false, "READY=1\nSTATUS=%s", status);
}

void weir_notify_reloading(void)
{
    sd_notifyf(false, "RELOADING=1\nMONOTONIC_USEC=%.0f", weir_monotonic_seconds() * 1e6);
}

void weir_notify_stopping(void)
{
    sd_notify(false, "STOPPING=1");
}
