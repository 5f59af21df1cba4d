/* SPDX-License-Identifier: GPL-2.0-only */
/* Reads the weir.fleet section. Its texts and nodes live as long as the settings that they came
 * from. */
#pragma once

#include "core/settings.h"

struct weir_fleet_jails {
    bool all;
    const struct weir_node *names; /* or NULL */
};

struct weir_fleet_settings {
    const char *redis, *user, *password_file;
    bool tls;
    const char *ca_file, *cert_file, *key_file;
    const char *prefix;
    const char *node;
    struct weir_fleet_jails publish, follow;
    uint32_t max_bans, widest_ipv4, widest_ipv6, stream_length;
    char host_name[HOST_NAME_MAX + 1];
};

/* Returns 1 if there is such a section. The result must not be moved. */
int weir_fleet_settings_read(const struct weir_node *section, struct weir_fleet_settings *settings,
                             struct weir_error *error);

bool weir_fleet_jails_have(const struct weir_fleet_jails *jails, const char *name);

static inline bool weir_fleet_publishes(const struct weir_fleet_settings *settings)
{
    return settings->publish.all || weir_node_count(settings->publish.names);
}
