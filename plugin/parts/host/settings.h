/* SPDX-License-Identifier: GPL-2.0-only */
/* The weir.host section. docs/reference/settings.md describes each setting. */
#pragma once

#include "bpf/host/host.h"
#include "core/settings.h"

#include <jansson.h>

/* The nodes live as long as the settings that they came from. */
struct weir_host_settings {
    enum weir_host_scope scope;
    const struct weir_node *cgroups, *exclude_cgroups, *exclude, *protect, *interpreters,
        *responses;
    uint32_t max_profiles;
    struct weir_host_model model;
    int64_t normal_wait, save_interval, fold, fact_wait, fact_repeat, expire; /* milliseconds */
    bool sequence_alerts;
    bool delays; /* some response has one */
};

int weir_host_settings_read(struct weir_host_settings *host, const struct weir_settings *settings,
                            struct weir_error *error);

/* Changes, or lists, the settings that are one number, time or switch. */
int weir_host_settings_set(struct weir_host_settings *host, const char *name, const char *value,
                           struct weir_error *error);
json_t *weir_host_settings_list(const struct weir_host_settings *host);

/* A pattern is a path, or a folder that ends in a slash. This is it with its links followed. */
const char *weir_host_pattern_resolve(const char *pattern, char real[PATH_MAX + 1]);
bool weir_host_patterns_match(const struct weir_node *patterns, const char *path);

/* The response of the longest pattern that fits. False if there is none. */
bool weir_host_response_for(const struct weir_host_settings *host, const char *path,
                            struct weir_host_response *response);

static inline bool weir_host_responds_to_pairs(const struct weir_host_response *response)
{
    return (response->delay_above & response->exec_above & response->kill_above) != WEIR_HOST_NEVER;
}
