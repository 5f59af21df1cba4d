/* SPDX-License-Identifier: GPL-2.0-only */
/* `weir jail test` for a jail on Suricata's alerts, which it reads from eve.json. */
#pragma once

#include "core/settings.h"

struct weir_alert_trial {
    const struct weir_settings *settings;
    const struct weir_node *choice; /* the jail's `suricata` */
    const char *path;
    const char *home_net; /* NULL for that of suricata.yaml */
    bool json, quiet, missed;
};

int weir_try_alerts(const struct weir_alert_trial *trial, struct weir_error *error);
